"""Finds the installed packages that were written for a later PyTorch than the project was."""

import glob
import io
import os
import re

from .. import MYPY

if MYPY:
    from typing import Dict, List, Tuple  # noqa: F401

    Release = Tuple[int, ...]

# A line with a marker is an extra or for some other machine, and says nothing sure about the code.
_REQUIREMENT = re.compile(r"^(?:Requires-Dist: *)?(?:py)?torch *\(?([<>=~!][^;\n]*)$", re.MULTILINE)
_LOWER_BOUND = re.compile(r"(?:==|>=|~=|>) *(\d+)(?:\.(\d+))?")
# These are compiled against one release, which conda's builds leave out of the metadata.
_COMPILED = {"torchvision": "_C*.so", "torchaudio": "lib/*torchaudio*.so"}
_floors = {}  # type: Dict[str, Dict[str, Release]]


def needs_later_release(module, path, written_for):
    # type: (str, str, Release) -> bool
    """Tell this of the package of a module whose file is at `path`."""
    folder = os.path.dirname(path)
    for _ in range(module.count(".") + os.path.basename(path).startswith("__init__.")):
        folder = os.path.dirname(folder)
    package = module.partition(".")[0]
    if package in _COMPILED and glob.glob(os.path.join(folder, package, _COMPILED[package])):
        return True
    if folder not in _floors:
        _floors[folder] = _read_floors(folder)
    return _floors[folder].get(package, ()) > written_for


def _read_floors(folder):
    # type: (str) -> Dict[str, Release]
    """Return the earliest release that each package in a folder accepts."""
    floors = {}  # type: Dict[str, Release]
    for record in glob.glob(os.path.join(folder, "*.dist-info")) + _installed_eggs(folder):
        headers = _read(record, "METADATA").partition("\n\n")[0]
        text = headers or _read(record, "requires.txt").partition("[")[0]
        bounds = _LOWER_BOUND.findall(" ".join(_REQUIREMENT.findall(text)))
        if bounds:
            floor = max((int(major), int(minor or 0)) for major, minor in bounds)
            files = [re.split(r"[/.,]", line)[0] for line in _read(record, "RECORD").splitlines()]
            floors.update(dict.fromkeys(_read(record, "top_level.txt").split() or files, floor))
    return floors


def _installed_eggs(folder):
    # type: (str) -> List[str]
    """The project's own folder may have an egg-info too, but its code is old whatever that says."""
    return glob.glob(os.path.join(folder, "*.egg-info")) if folder.endswith("-packages") else []


def _read(folder, name):
    # type: (str, str) -> str
    try:
        with io.open(os.path.join(folder, name), encoding="utf-8", errors="replace") as stream:
            return stream.read()
    except EnvironmentError:
        return ""
