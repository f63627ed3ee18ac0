"""Checks that the loader can resolve every library and symbol of CUDA and the frameworks."""

import glob
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Dict, List, Mapping, Set, Tuple

from ..common import cards

_SITE = "/opt/conda/lib/python*.*/site-packages/"
_PATTERNS = [
    "/usr/local/cuda*/lib64/*.so*",
    "/opt/conda/lib/libgpuarray.so",
    _SITE + "_cntk_py*.so",
    *(_SITE + package + "/**/*.so" for package in ("pygpu", "tensorflow", "tensorflow_core", "cntk")),
    "/opt/dlstrata/private/*/tensorflow/*.so*",
]
# These expect to be loaded by their framework, which then provides part of what they need.
_PLUGINS = re.compile(
    r"/tensorflow(_core)?/(?!libtensorflow_|python/_pywrap_tensorflow_internal)|libcudnn_|libcufftw"
)


def check(manifest: Mapping[str, Any]) -> Dict[str, Any]:
    paths = sorted(
        {os.path.realpath(p): p for pattern in _PATTERNS for p in glob.glob(pattern, recursive=True)}.values()
    )
    own = {os.path.dirname(path) for path in paths if "/site-packages/" in path or "/private/" in path}
    stubs = [stub for stub in glob.glob("/opt/dlstrata/stubs/*/*") if not _loads(os.path.basename(stub))]
    env = dict(
        os.environ,
        LD_LIBRARY_PATH=":".join(
            [os.environ.get("LD_LIBRARY_PATH", "/usr/local/cuda/lib64"), "/opt/conda/lib", *sorted(own)]
            + [os.path.dirname(stub) for stub in stubs]
        ),
    )
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda path: _unresolved(path, env), paths))

    problems: List[str] = []
    excused: Set[str] = set()
    for path, (sonames, symbols) in zip(paths, results):
        known = {manifest["unresolved"][name] for name in sonames if name in manifest["unresolved"]}
        if known:
            excused |= known
        elif sonames or (symbols and not _PLUGINS.search(path)):
            problems.append("{} lacks {}".format(os.path.basename(path), ", ".join((sonames or symbols)[:3])))
    wanted = sorted({soname for sonames in manifest["loads"].values() for soname in sonames})
    problems += ["{} does not load".format(soname) for soname in wanted if not _loads(soname)]
    if problems:
        return {"status": "failed", "reason": "; ".join(problems[:6])}
    evidence = "{} libraries resolve".format(len(paths)) + "".join("; " + why for why in sorted(excused))
    return {"status": "passed", "evidence": evidence, "device": {"kind": "cpu", "name": cards.cpu_name()}}


def _loads(soname: str) -> bool:
    code = "import ctypes, sys; ctypes.CDLL(sys.argv[1])"
    return (
        subprocess.run(
            ["/opt/conda/bin/python", "-S", "-c", code, soname], stderr=subprocess.DEVNULL
        ).returncode
        == 0
    )


def _unresolved(path: str, env: Mapping[str, str]) -> Tuple[List[str], List[str]]:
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
    return sonames, [
        name for name in re.findall(r"undefined symbol: (\w+)", text) if not re.match("_?Py", name)
    ]
