"""Checks that the loader can resolve every library and symbol of CUDA and the frameworks."""

import glob
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Dict, List, Mapping, Set, Tuple

from .. import paths
from ..devices import cards
from .jobs import PYTHON

_SITE = paths.PREFIX + "/lib/python*.*/site-packages/"
# A base also holds libraries that no framework loads, and some of those need drivers for other hardware.
_CUDA = (
    "cublas",
    "cudart",
    "cudnn",
    "cufft",
    "cupti",
    "curand",
    "cusolver",
    "cusparse",
    "nccl",
    "nvJitLink",
    "nvrtc",
)
# Libraries to check -> those that are always loaded before them, and provide some of their symbols.
_GROUPS = {
    **{
        "{}*/lib64/lib{}*.so*".format(paths.CUDA, name): paths.CUDA + "/lib64/libcudnn*.so.?"
        for name in _CUDA
    },
    paths.PREFIX + "/lib/libgpuarray.so": "",
    _SITE + "pygpu/*.so": "",
    _SITE + "tensorflow*/**/*.so*": _SITE + "tensorflow*/python/_pywrap_tensorflow_internal.so",
    paths.HOME + "/bridge/lib/liboverrides.so": "",
    paths.HOME + "/bridge/lib/libtensorflow_*": "",
    _SITE + "torch/_C*.so": "",
    _SITE + "_cntk_py*.so": "",
    _SITE + "cntk/libs/*.so*": _SITE + "_cntk_py*.so",
}


def check(manifest: Mapping[str, Any]) -> Dict[str, Any]:
    # A framework that was built for the CPU has no GPU path to check.
    skipped = tuple(_SITE + name for name in manifest.get("cpu_only", ()))
    groups = {pattern: host for pattern, host in _GROUPS.items() if not pattern.startswith(skipped)}
    hosts = {path: host for pattern, host in groups.items() for path in _find(pattern)}
    stubs = [s for s in glob.glob(paths.HOME + "/stubs/*/*") if not _loads(os.path.basename(s))]
    # Imitate a process that has imported the framework: search Python's folder, and load the driver stubs.
    folders = [os.environ.get("LD_LIBRARY_PATH", ""), paths.PREFIX + "/lib", *map(os.path.dirname, stubs)]
    env = dict(os.environ, LD_LIBRARY_PATH=":".join(filter(None, folders)))

    def unresolved(path: str) -> Tuple[List[str], List[str]]:
        found = _trace(path, env)
        if any(found) and hosts[path]:
            beside = ":".join(
                [env["LD_LIBRARY_PATH"], os.path.dirname(path), *glob.glob(_SITE + "tensorflow")]
            )
            found = _trace(path, dict(env, LD_PRELOAD=":".join(_find(hosts[path])), LD_LIBRARY_PATH=beside))
        return found

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(unresolved, hosts))

    wanted = sorted({soname for sonames in manifest["loads"].values() for soname in sonames})
    problems = ["{} does not load".format(soname) for soname in wanted if not _loads(soname)]
    excused: Set[str] = set()
    for path, (sonames, symbols) in zip(hosts, results):
        names = [os.path.basename(path), *sonames]
        known = {why for name, why in manifest["unresolved"].items() if name in names}
        excused |= known
        if (sonames or symbols) and not known:
            problems.append("{} lacks {}".format(os.path.basename(path), ", ".join((sonames or symbols)[:3])))
    if problems:
        return {"status": "failed", "reason": "; ".join(problems[:6])}
    evidence = "{} libraries".format(len(hosts)) + "".join("; " + why for why in sorted(excused))
    return {"status": "passed", "evidence": evidence, "device": {"kind": "cpu", "name": cards.cpu_name()}}


def _find(pattern: str) -> List[str]:
    """Return the matching libraries. A file with several names is listed once."""
    found = [path for path in glob.glob(pattern, recursive=True) if re.search(r"\.so(\.\d+)*$", path)]
    return sorted({os.path.realpath(path): path for path in found}.values())


def _loads(soname: str) -> bool:
    command = [PYTHON, "-S", "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", soname]
    return subprocess.run(command, stderr=subprocess.DEVNULL).returncode == 0


def _trace(path: str, env: Mapping[str, str]) -> Tuple[List[str], List[str]]:
    """Return the libraries and symbols that `path` lacks. Like `ldd -r`, this runs none of its code."""
    done = subprocess.run(
        ["/lib64/ld-linux-x86-64.so.2", path],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=dict(env, LD_TRACE_LOADED_OBJECTS="1", LD_BIND_NOW="1", LD_WARN="1"),
    )
    text = done.stdout.decode(errors="replace")
    sonames = [os.path.basename(name) for name in re.findall(r"(\S+) => not found", text)]
    sonames += re.findall(r"version `(\S+)' not found", text)
    if done.returncode and not sonames:
        sonames = ["a valid ELF file ({})".format(text.strip()[-100:])]
    # Python's own symbols come from the interpreter.
    symbols = [name for name in re.findall(r"undefined symbol: (\w+)", text) if not re.match("_?Py", name)]
    # PyTorch's releases leave some symbols to libraries that they load later, such as NVRTC.
    return sonames, [] if "/torch/" in path else symbols
