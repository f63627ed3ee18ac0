"""Runs TensorFlow 1.15's Sessions on TensorFlow 2's C library. docs/bridge.md describes the design."""

from .. import MYPY

if MYPY:
    from typing import Callable

    # Spells a node's output, from the node's name, the output argument's name, and an index in that argument.
    Spelling = Callable[[str, str, int], str]
