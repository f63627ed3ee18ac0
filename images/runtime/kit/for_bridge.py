"""What the bridge takes from this machine. TensorFlow 2.20 was built for CUDA 12.5 and cuDNN 9.3."""

import os
import re
from typing import Dict, List, Optional, Sequence, Tuple

from .. import paths
from ..devices.cards import numeric
from ..errors import UNAVAILABLE, Refusal
from . import search
from .search import Library, Links

CUDA, _CUDNN = "12.5", "9.3"
_MAJOR = CUDA.partition(".")[0]
# name -> its file, and the wheel that holds it
_NEEDED = {
    "CUDA runtime": ("libcudart.so.12", "cuda-runtime"),
    "cuBLAS": ("libcublas.so.12", "cublas"),
    "cuDNN": ("libcudnn.so.9", "cudnn"),
    "cuFFT": ("libcufft.so.11", "cufft"),
    "cuSOLVER": ("libcusolver.so.11", "cusolver"),
    "cuSPARSE": ("libcusparse.so.12", "cusparse"),
    "nvJitLink": ("libnvJitLink.so.12", "nvjitlink"),
    "NVRTC": ("libnvrtc.so.12", "cuda-nvrtc"),
    "ptxas": ("ptxas", "cuda-nvcc"),
    "libdevice": ("libdevice.10.bc", "cuda-nvcc"),
}
_OPTIONAL = ("libcupti.so.12", "libnccl.so.2")  # for traces, and for several cards
_FOLDERS = {"ptxas": "bin", "libdevice": "nvvm/libdevice"}


def find(roots: Sequence[str]) -> Tuple[Links, Dict[str, Library]]:
    """Take the first fitting copy of each file, or raise an error that says what the machine has instead."""
    links: Links = {}
    found: Dict[str, Library] = {}
    faults: Dict[str, List[str]] = {}
    for name, (file, _) in _NEEDED.items():
        faults[name] = []
        within = [_FOLDERS[name]] if name in _FOLDERS else ["lib64", "lib", ""]
        for path in search.every(re.sub(r"\.so\.\d+", ".so.*", file), roots, within):
            version, fault = _judge(name, path)
            if not fault:
                links.update(
                    search.links_in(within[0], [path]) if name in _FOLDERS else search.library_links(path)
                )
                found[name] = {"path": os.path.realpath(path), "version": version}
                break
            faults[name].append("{} {}".format(path, fault))
        if name == "ptxas" and name in found:  # Its own libdevice comes first.
            roots = [os.path.dirname(os.path.dirname(links[paths.CUDA + "/bin/ptxas"])), *roots]
    if len(found) < len(_NEEDED):
        raise _refusal({name: faults[name] for name in _NEEDED if name not in found})
    for file in _OPTIONAL:
        path = next(search.every(file, roots, ["lib64", "lib", "", "extras/CUPTI/lib64"]), "")
        links.update(search.library_links(path) if path else {})
    return links, found


def _judge(name: str, path: str) -> Tuple[Optional[str], str]:
    """Return the file's version, and why it will not do, if it will not."""
    file = _NEEDED[name][0]
    if os.path.basename(path) != file:
        return None, "is not " + file
    if name == "ptxas":
        version = "".join(re.findall(r"release [\d.]+, V([\d.]+)", search.output(path, "--version")))
    elif name in ("cuBLAS", "cuDNN", "NVRTC"):
        version = search.version(name, path) or ""
    else:
        return ".".join(re.findall(r"\d+", os.path.basename(os.path.realpath(path)))), ""
    least = numeric(_CUDNN if name == "cuDNN" else CUDA)
    if not version:
        return None, "does not load"
    if not least <= numeric(version) < (least[0] + 1,):
        return version, "is version " + version
    built_for = search.version("cuDNN's CUDA", path) if name == "cuDNN" else _MAJOR
    return version, "" if built_for == _MAJOR else "is for CUDA {}".format(built_for)


def _refusal(faults: Dict[str, List[str]]) -> Refusal:
    lines = [
        "This kit needs CUDA {} from {} on, with cuDNN 9 from {} on. No other CUDA can stand in.".format(
            _MAJOR, CUDA, _CUDNN
        )
    ]
    lines += ["  {}: {}".format(name, next(iter(seen), "none was found")) for name, seen in faults.items()]
    wheels = sorted({"nvidia-{}-cu{}".format(_NEEDED[name][1], _MAJOR) for name in faults})
    lines.append("Load that CUDA's module, or name its folders with --cuda. With no root, these commands do:")
    lines += ["  pip install --target cuda12 " + " ".join(wheels), "  sh bridge-kit.run --cuda cuda12/nvidia"]
    return Refusal(UNAVAILABLE, "\n".join(lines))
