"""The shipped stacks, and how --cuda, --cudnn, --stack and --all pick among them."""

import os
import re
from functools import cache
from pathlib import Path

from dlstrata.errors import BadInput
from dlstrata.stacks import loader
from dlstrata.stacks.inheritance import SHIPPED
from dlstrata.stacks.loader import StackFile
from dlstrata.stacks.schema import Stack
from dlstrata.versions import numeric


@cache
def shipped() -> tuple[StackFile, ...]:
    found = (loader.load(path) for path in SHIPPED.glob("*.toml"))
    return tuple(sorted(found, key=_place))


def _place(file: StackFile) -> tuple[bool, tuple[int, ...], str]:
    """The stacks with Keras come first, by their CUDA."""
    return "keras" not in file.stack.layers, numeric(file.stack.cuda), file.stack.name


def select(cuda: str | None, cudnn: str | None, stack: str | None, everything: bool) -> list[StackFile]:
    if (cuda is not None) + (stack is not None) + everything != 1 or (cudnn is not None and cuda is None):
        raise BadInput(
            f"Choose one of --cuda X [--cudnn Y], --stack NAME|FILE and --all. The pairs are: {_pairs()}."
        )
    if cuda is not None:
        return [by_version(cuda, cudnn)]
    if stack is not None:
        return [by_name(stack)]
    return [file for file in shipped() if not file.stack.needs_base]


def by_name(name: str) -> StackFile:
    known = {file.stack.name: file for file in shipped()}
    if name.lower() in known:
        return known[name.lower()]
    if not os.path.isfile(name):  # noqa: PTH113 - It never raises.
        raise BadInput(f"{name!r} is neither a stack nor a file. The stacks are: {', '.join(known)}.")
    file = loader.load(Path(name))
    if not file.shipped and file.stack.name.lower() in known:
        raise BadInput(f"{name} has the name of a shipped stack, and would take its tag. Rename the file.")
    return file


def by_version(cuda: str, cudnn: str | None) -> StackFile:
    wanted, wanted_cudnn = _cuda_version(cuda), _version(cudnn or "", "(?:cudnn)?")
    matches = [
        file
        for file in shipped()
        if "keras" in file.stack.layers
        and _starts(file.stack.cuda, wanted)
        and (cudnn is None or _starts(file.stack.cudnn, wanted_cudnn))
    ]
    matches = [file for file in matches if file.stack.default] or matches
    if not matches:
        asked = f"CUDA {cuda}" + (f" with cuDNN {cudnn}" if cudnn is not None else "")
        raise BadInput(f"There is no stack for {asked}. The pairs are: {_pairs()}.")
    if len(matches) > 1:
        choices = ", ".join(file.short_option for file in matches)
        raise BadInput(f"--cuda {cuda} fits several stacks. Choose one of: {choices}.")
    return matches[0]


def unbridged(stack: Stack) -> StackFile:
    """Return the newest stack with this one's Python in which TensorFlow 1 itself computes."""
    fitting = [file for file in shipped() if file.stack.has_tensorflow_1 and not file.stack.bridged]
    return max(reversed(fitting), key=lambda file: file.stack.python[0] == stack.python[0])


def difference(stack: Stack, other: Stack, backend: str) -> tuple[bool, ...]:
    """Return a key that sorts first the stacks that best run the backend's code for `stack`."""
    other_major = backend == "tensorflow" and other.has_tensorflow_1 != stack.has_tensorflow_1
    return other_major, other.python[0] != stack.python[0]


def _cuda_version(text: str) -> tuple[int, ...]:
    # Wheel tags run the digits together: cu92, cu118.
    squeezed = re.fullmatch(r"(?:cuda|cu)?(\d{2}|[7-9])(\d)", text.strip().lower())
    return (int(squeezed[1]), int(squeezed[2])) if squeezed else _version(text, "(?:cuda|cu)?")


def _version(text: str, prefix: str) -> tuple[int, ...]:
    found = re.fullmatch(prefix + r"[ -]?v?(\d{1,4}(?:\.\d{1,4})*)(?:\.x)?", text.strip().lower(), re.ASCII)
    return numeric(found[1])[:2] if found else ()


def _starts(version: str, wanted: tuple[int, ...]) -> bool:
    return bool(wanted) and numeric(version)[: len(wanted)] == wanted


def _pairs() -> str:
    return ", ".join(f"{f.stack.cuda} (cuDNN {f.stack.cudnn_major})" for f in shipped() if f.stack.default)
