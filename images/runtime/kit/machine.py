"""Makes the unpacked kit and this process's environment like an image's, with this machine's CUDA."""

import glob
import json
import os
from typing import Dict, Sequence

from .. import manifest, paths
from . import for_bridge, for_theano, search
from .search import Library, Links


def has_bridge() -> bool:
    return "theano" not in manifest.load()["backends"]


def adopt(given: Sequence[str]) -> Dict[str, Library]:
    """Link this machine's files into the kit. Return what was found, by name."""
    find = for_bridge.find if has_bridge() else for_theano.find
    links, found = find(search.roots(given))
    _set_links(links)
    _record(found)
    return found


def _set_links(links: Links) -> None:
    """Change only the links that differ, since another job may be using the rest."""
    for path in {*filter(os.path.islink, glob.glob(glob.escape(paths.CUDA) + "/*/*")), *links}:
        if os.path.islink(path) and os.readlink(path) == links.get(path):
            continue
        if os.path.lexists(path):
            os.remove(path)
        if path in links:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.symlink(links[path], path)


def set_environment() -> None:
    """Set the environment as in the image, with the compile cache inside the kit."""
    for name in ("PYTHONHOME", "PYTHONPATH"):  # They are meant for the machine's own Python.
        os.environ.pop(name, None)
    os.environ["PYTHONNOUSERSITE"] = "1"
    os.environ["PATH"] = ":".join([paths.PREFIX + "/bin", paths.CUDA + "/bin", *search.folders("PATH")])
    os.environ["LD_LIBRARY_PATH"] = ":".join([paths.CUDA + "/lib64", *search.folders("LD_LIBRARY_PATH")])
    os.environ.setdefault("DLSTRATA_CACHE", paths.HOME + "/cache")
    os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")
    if has_bridge():
        os.environ["LD_LIBRARY_PATH"] += ":" + paths.HOME + "/bridge/lib"
        os.environ.setdefault("LANG", "C.UTF-8")  # Python 3.6 would take files and names for ASCII.
        os.environ.setdefault("CUDA_CACHE_MAXSIZE", str(4 << 30))
        flags = "--xla_gpu_cuda_data_dir={} {}".format(paths.CUDA, os.environ.get("XLA_FLAGS", ""))
        os.environ["XLA_FLAGS"] = flags.strip()


def _record(found: Dict[str, Library]) -> None:
    """Write the CUDA version that the driver must serve into the manifest, where the runtime checks it."""
    image = dict(manifest.load())
    image["cuda"] = for_bridge.CUDA if has_bridge() else found["NVRTC"]["version"] or image["cuda"]
    image["cudnn"] = found["cuDNN"]["version"] or image["cudnn"]
    image["driver"] = "for CUDA " + image["cuda"]
    if image != manifest.load():  # Another job may be reading it.
        with open(paths.HOME + "/manifest.json", "w") as stream:
            json.dump(image, stream)
