"""What Theano takes from this machine: its compiler, and any version of NVRTC, cuBLAS and cuDNN."""

import glob
import os
import shutil
from typing import Dict, Sequence, Tuple

from .. import paths
from ..errors import UNAVAILABLE, Refusal
from . import search
from .search import Library, Links

_LIBRARIES = {"NVRTC": "libnvrtc", "cuBLAS": "libcublas", "cuDNN": "libcudnn"}
_HEADERS = {"cudnn.h": "cudnn*.h", "cuda_runtime_api.h": "*.h*", "crt/host_config.h": "crt"}


def find(roots: Sequence[str]) -> Tuple[Links, Dict[str, Library]]:
    compiler = shutil.which("g++")
    if not compiler:
        raise Refusal(
            UNAVAILABLE, "Theano needs g++, and there is none on PATH. Install it, or load its module."
        )
    links = {
        paths.PREFIX + "/bin/g++": os.path.abspath(compiler),
        paths.HOME + "/cudnn/lib/libcudnn.so": paths.CUDA + "/lib64/libcudnn.so",
        # The NVRTC shim asks for the stack's version, and works with any other.
        paths.CUDA + "/lib64/libnvrtc.so.12": paths.CUDA + "/lib64/libnvrtc.so",
    }
    version = search.output(compiler, "-dumpfullversion", "-dumpversion").strip()
    found: Dict[str, Library] = {"g++": {"path": compiler, "version": version}}
    for name, stem in _LIBRARIES.items():
        path = next(search.every(stem + ".so.*", roots), None)
        links.update(search.library_links(path) if path else {})
        found[name] = search.describe(name, path)
    for header, family in _HEADERS.items():
        links = {**_header_links(header, family, roots), **links}
    return links, found


def _header_links(header: str, family: str, roots: Sequence[str]) -> Links:
    found = next(search.every(header, roots, ["include", "include/x86_64-linux-gnu"]), None)
    # The compiler searches /usr/include anyway, and links would put all its headers before its own.
    if not found or found == "/usr/include/" + header:
        return {}
    return search.links_in("include", glob.glob(glob.escape(found[: -len(header)]) + family))
