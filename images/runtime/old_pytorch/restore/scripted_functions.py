"""Functions under torch.jit.script, whose compiled code would pass by every hook."""

from __future__ import absolute_import

import types

import torch

from ... import MYPY
from ..wrapping import for_old_code

if MYPY:
    from typing import Any  # noqa: F401

    from ..table import Release  # noqa: F401


def scripted_functions(written_for):
    # type: (Release) -> None
    def script(inner, obj, *args, **kwargs):
        # type: (Any, Any, *Any, **Any) -> Any
        if isinstance(obj, types.FunctionType):
            return obj
        if isinstance(obj, type):  # PyTorch looks up a class's names in its caller's frame.
            kwargs.setdefault("_frames_up", 2)
        return inner(obj, *args, **kwargs)

    for_old_code(torch.jit, "script", script)
