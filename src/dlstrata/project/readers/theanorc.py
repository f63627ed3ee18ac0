"""Keeps what is portable of a .theanorc that was written for another machine."""

import re
from dataclasses import dataclass, field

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
    """Line by line, since configparser refuses a repeated key and takes an indented one for more value."""
    found, section = Portable(), "global"
    for number, raw in enumerate(text.split("\n"), 1):
        line = re.sub(r"(^|\s)[#;].*", "", raw).strip()
        setting = re.fullmatch(r"([A-Za-z_][\w.]*)\s*[=:]\s*(.*)", line, re.ASCII)
        if header := re.fullmatch(r"\[\s*([\w.]+)\s*\]", line, re.ASCII):
            section = header[1].lower()
        elif setting:
            key = (setting[1] if section in ("global", "default") else f"{section}.{setting[1]}").lower()
            _take(found, number, key.replace("floatx", "floatX"), setting[2])
        elif line:
            found.changes.append(f"line {number}: dropped {line[:60]!r}, which is no setting")
    return found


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
