"""Finds this machine's compiler and CUDA libraries, and links them where an image keeps its own."""

import glob
import json
import os
import re
import shutil
import subprocess
import sys
from typing import Dict, List, Optional, Sequence

from .. import manifest, paths
from ..errors import UNAVAILABLE, Refusal

# Each library is taken, with its related files, from the first folder that has it.
_LIBRARIES = {"NVRTC": "libnvrtc", "cuBLAS": "libcublas", "cuDNN": "libcudnn"}
_HEADERS = {"cudnn.h": "cudnn*.h", "cuda_runtime_api.h": "*.h*", "crt/host_config.h": "crt"}
_WHEELS = "import sys; print(*sys.path, sep='\\n')"
_VERSIONS = {
    "NVRTC": "a, b = c_int(), c_int(); library.nvrtcVersion(byref(a), byref(b)); print(a.value, b.value)",
    "cuBLAS": "n = c_int(); print(*[library.cublasGetProperty(k, byref(n)) or n.value for k in range(3)])",
    "cuDNN": "n = c_int(); print(*[library.cudnnGetProperty(k, byref(n)) or n.value for k in range(3)])",
}

Library = Dict[str, Optional[str]]  # its path and its version
Links = Dict[str, str]  # the target of each link


def adopt(given: Sequence[str]) -> Dict[str, Library]:
    """Prepares the kit and this process's environment. Returns what was found, by name."""
    roots = _roots(given)
    compiler = _compiler()
    libraries = {
        name: _first(stem + ".so.*", roots, ["lib64", "lib", ""]) for name, stem in _LIBRARIES.items()
    }
    links = {
        paths.PREFIX + "/bin/g++": os.path.abspath(compiler),
        paths.HOME + "/cudnn/lib/libcudnn.so": paths.CUDA + "/lib64/libcudnn.so",
        # The NVRTC shim asks for the stack's version, and works with any other.
        paths.CUDA + "/lib64/libnvrtc.so.12": paths.CUDA + "/lib64/libnvrtc.so",
    }
    for name, path in libraries.items():
        links.update(_library_links(_LIBRARIES[name], path) if path else {})
    for header, family in _HEADERS.items():
        links = {**_header_links(header, family, roots), **links}
    _set_links(links)
    _set_environment()
    version = _output(compiler, "-dumpfullversion", "-dumpversion").strip()
    found: Dict[str, Library] = {"g++": {"path": compiler, "version": version}}
    found.update((name, _describe(name, path)) for name, path in libraries.items())
    _record(found)
    return found


def _output(*command: str) -> str:
    """Return what a program prints, or nothing if this machine lacks it."""
    if not shutil.which(command[0]):
        return ""
    return subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL).stdout


def _roots(given: Sequence[str]) -> List[str]:
    """List where to search: the user's folders, the toolkit, the loader's folders and NVIDIA's wheels."""
    roots = [*given, *(os.environ.get(name, "") for name in ("CUDA_HOME", "CUDA_PATH", "CUDNN_HOME"))]
    nvcc = shutil.which("nvcc")
    roots += [os.path.realpath(nvcc) + "/../.." if nvcc else "", "/usr/local/cuda"]
    roots += [folder + up for folder in _folders("LD_LIBRARY_PATH") for up in ("", "/..")]
    roots += re.findall(r"lib(?:cu|nvrtc).* => (/.*)/", _output("/sbin/ldconfig", "-p"))
    roots += ["/usr", *(path + "/nvidia" for path in _output("python3", "-c", _WHEELS).splitlines())]
    roots = [os.path.abspath(root) for root in roots if root]
    return [path for root in roots for path in [root, *_wheels(root)]]


def _wheels(root: str) -> List[str]:
    return sorted(glob.glob(glob.escape(root) + "/*")) if os.path.basename(root) == "nvidia" else []


def _folders(variable: str) -> List[str]:
    return [folder for folder in os.environ.get(variable, "").split(":") if folder]


def _first(pattern: str, roots: Sequence[str], within: Sequence[str]) -> Optional[str]:
    folders = [glob.escape(os.path.join(root, name)) for root in roots for name in within]
    matches = (sorted(glob.glob(os.path.join(folder, pattern))) for folder in folders)
    return next((path for match in matches for path in match if os.path.exists(path)), None)


def _compiler() -> str:
    compiler = shutil.which("g++")
    if not compiler:
        raise Refusal(
            UNAVAILABLE, "Theano needs g++, and there is none on PATH. Install it, or load its module."
        )
    return compiler


def _links_in(folder: str, targets: Sequence[str]) -> Links:
    return {os.path.join(paths.CUDA, folder, os.path.basename(target)): target for target in targets}


def _library_links(stem: str, found: str) -> Links:
    links = _links_in("lib64", glob.glob(os.path.join(glob.escape(os.path.dirname(found)), stem + "*.so.*")))
    links["{}/lib64/{}.so".format(paths.CUDA, stem)] = found  # Wheels lack this name.
    return links


def _header_links(header: str, family: str, roots: Sequence[str]) -> Links:
    found = _first(header, roots, ["include", "include/x86_64-linux-gnu"])
    # The compiler searches /usr/include anyway, and links would put all its headers before its own.
    if not found or found == "/usr/include/" + header:
        return {}
    return _links_in("include", glob.glob(glob.escape(found[: -len(header)]) + family))


def _set_links(links: Links) -> None:
    """Change only the links that differ, since another job may be using the rest."""
    for path in {*glob.glob(glob.escape(paths.CUDA) + "/*/*"), *links}:
        if os.path.islink(path) and os.readlink(path) == links.get(path):
            continue
        if os.path.lexists(path):
            os.remove(path)
        if path in links:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.symlink(links[path], path)


def _set_environment() -> None:
    """Set the environment as in the image, with the compile cache inside the kit."""
    for name in ("PYTHONHOME", "PYTHONPATH"):  # They are meant for the machine's own Python.
        os.environ.pop(name, None)
    os.environ["PYTHONNOUSERSITE"] = "1"
    os.environ["PATH"] = ":".join([paths.PREFIX + "/bin", *_folders("PATH")])
    os.environ["LD_LIBRARY_PATH"] = ":".join([paths.CUDA + "/lib64", *_folders("LD_LIBRARY_PATH")])
    os.environ.setdefault("DLSTRATA_CACHE", paths.HOME + "/cache")
    os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")


def _describe(name: str, path: Optional[str]) -> Library:
    """Ask a library for its version. That happens in another process, since it may not load."""
    script = "import sys; from ctypes import *; library = CDLL(sys.argv[1]); " + _VERSIONS[name]
    version = _output(sys.executable, "-c", script, path) if path else ""
    return {"path": path and os.path.realpath(path), "version": ".".join(version.split()) or None}


def _record(found: Dict[str, Library]) -> None:
    """Write this machine's CUDA version into the manifest, which the runtime compares with the driver."""
    image = dict(manifest.load())
    image["cuda"] = found["NVRTC"]["version"] or image["cuda"]
    image["cudnn"] = found["cuDNN"]["version"] or image["cudnn"]
    image["driver"] = "for CUDA " + image["cuda"]
    if image != manifest.load():  # Another job may be reading it.
        with open(paths.HOME + "/manifest.json", "w") as stream:
            json.dump(image, stream)
