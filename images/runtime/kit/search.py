"""Finds CUDA's files on this machine, and says which links put them where an image keeps its own."""

import glob
import os
import re
import shutil
import subprocess
import sys
from typing import Dict, Iterator, List, Optional, Sequence

from .. import paths

Library = Dict[str, Optional[str]]  # its path and its version
Links = Dict[str, str]  # the target of each link

_WHEELS = "import sys; print(*sys.path, sep='\\n')"
_VERSIONS = {
    "NVRTC": "a, b = c_int(), c_int(); library.nvrtcVersion(byref(a), byref(b)); print(a.value, b.value)",
    "cuBLAS": "n = c_int(); print(*[library.cublasGetProperty(k, byref(n)) or n.value for k in range(3)])",
    "cuDNN": "n = c_int(); print(*[library.cudnnGetProperty(k, byref(n)) or n.value for k in range(3)])",
    "cuDNN's CUDA": "print(library.cudnnGetCudartVersion() // 1000)",
}


def output(*command: str) -> str:
    """Return what a program prints, or nothing if this machine lacks it."""
    if not shutil.which(command[0]):
        return ""
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return os.fsdecode(subprocess.run(command, **pipes).stdout)  # type: ignore[call-overload]


def roots(given: Sequence[str]) -> List[str]:
    """List where to search: the user's folders, the toolkit, the loader's folders and NVIDIA's wheels."""
    found = [*given, *(os.environ.get(name, "") for name in ("CUDA_HOME", "CUDA_PATH", "CUDNN_HOME"))]
    nvcc = shutil.which("nvcc")
    found += [os.path.realpath(nvcc) + "/../.." if nvcc else "", "/usr/local/cuda"]
    found += [folder + up for folder in folders("LD_LIBRARY_PATH") for up in ("", "/..")]
    found += re.findall(r"lib(?:cu|nvrtc).* => (/.*)/", output("/sbin/ldconfig", "-p"))
    found += ["/usr", *(path + "/nvidia" for path in output("python3", "-c", _WHEELS).splitlines())]
    found += sorted(glob.glob("/usr/local/cuda-*"), reverse=True)
    found = [os.path.abspath(root) for root in found if root]
    return list(dict.fromkeys(path for root in found for path in [root, *_wheels(root)]))


def _wheels(root: str) -> List[str]:
    return sorted(glob.glob(glob.escape(root) + "/*")) if os.path.basename(root) == "nvidia" else []


def folders(variable: str) -> List[str]:
    return [folder for folder in os.environ.get(variable, "").split(":") if folder]


def every(pattern: str, roots: Sequence[str], within: Sequence[str] = ("lib64", "lib", "")) -> Iterator[str]:
    for folder in (os.path.join(root, name) for root in roots for name in within):
        yield from filter(os.path.exists, sorted(glob.glob(os.path.join(glob.escape(folder), pattern))))


def links_in(folder: str, targets: Sequence[str]) -> Links:
    return {os.path.join(paths.CUDA, folder, os.path.basename(target)): target for target in targets}


def library_links(found: str) -> Links:
    """Link a library with its related files, so that they all come from one folder."""
    folder, stem = os.path.dirname(found), os.path.basename(found).partition(".")[0]
    links = links_in("lib64", glob.glob(os.path.join(glob.escape(folder), stem + "*.so.*")))
    links["{}/lib64/{}.so".format(paths.CUDA, stem)] = found  # Wheels lack this name.
    return links


def version(name: str, path: str) -> Optional[str]:
    """Ask a library for its version. That happens in another process, since it may not load."""
    script = "import sys; from ctypes import *; library = CDLL(sys.argv[1]); " + _VERSIONS[name]
    beside = "LD_LIBRARY_PATH=" + ":".join([os.path.dirname(path), *folders("LD_LIBRARY_PATH")])
    return ".".join(output("env", beside, sys.executable, "-I", "-c", script, path).split()) or None


def describe(name: str, path: Optional[str]) -> Library:
    return {"path": path and os.path.realpath(path), "version": path and version(name, path)}
