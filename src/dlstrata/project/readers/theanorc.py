"""Keeps what is portable of a .theanorc that was written for another machine."""

import re
import runpy
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from dlstrata import paths
from dlstrata.project.facts import Facts
from dlstrata.project.readers.base import Reader

_RENAMED = {"lib.cnmem": "gpuarray.preallocate"}
_OLD_BACK_END = ("nvcc.", "pycuda.", "dnn.conv.workmem", "gpu.local_elemwise_fusion")
_OF_ITS_MACHINE = re.compile(r"(base_)?compiledir|cxx|blas\.ldflags|gcc\.cxxflags|cuda\.\w+|\w+\.\w+_path")
_PATH = re.compile(r"\b[A-Za-z]:[\\/]|\\\\|(^|\s|-[IL])~?/")


@dataclass
class Portable:
    settings: dict[str, str] = field(default_factory=dict)
    changes: list[str] = field(default_factory=list)

    def text(self) -> str:
        return "".join(f"{key} = {value}\n" for key, value in self.settings.items())


def read(text: str) -> Portable:
    found = Portable()
    for number, key, value in _image_parser()["parse"](text):
        if key:
            _take(found, number, key.replace("floatx", "floatX"), value)
        else:
            found.changes.append(f"line {number}: dropped {value[:60]!r}, which is not a setting")
    return found


@cache
def _image_parser() -> dict[str, Any]:
    """Load the image's own parser, so that `invoke run` and `docker run` read a file alike."""
    return runpy.run_path(str(paths.IMAGES / "runtime/devices/theanorc.py"))


def _take(found: Portable, number: int, key: str, value: str) -> None:
    if key.startswith(_OLD_BACK_END):
        found.changes.append(f"line {number}: dropped {key}, a setting of the old GPU back end")
    elif _OF_ITS_MACHINE.fullmatch(key) or _PATH.search(value):
        found.changes.append(f"line {number}: dropped {key}, which the image sets for itself")
    else:
        new_key = _RENAMED.get(key, key)
        is_device = key in ("device", "init_gpu_device")
        new_value = re.sub(r"(?i)^gpu", "cuda", value.strip("'\"")) if is_device else value
        if key in _RENAMED:
            new_value = {"true": "1", "false": "0"}.get(value.lower(), value)
        if (new_key, new_value) != (key, value):
            found.changes.append(f"line {number}: {key} = {value} is now {new_key} = {new_value}")
        found.settings[new_key] = new_value


def _read(path: str, text: str, facts: Facts) -> None:
    if not facts.theanorc:
        facts.theanorc, facts.theanorc_text = path, text


READER = Reader("theanorc", r"\.?theanorc(\.txt)?", _read)
