"""What a loader gives, whatever the framework."""

from __future__ import absolute_import

from .. import MYPY

if MYPY:
    from typing import Any, List, Optional, Sequence  # noqa: F401


class Input(object):
    def __init__(self, name, dtype, shape):
        # type: (str, str, Optional[Sequence[Optional[int]]]) -> None
        self.name, self.dtype = name, dtype
        self.shape = None if shape is None else list(shape)  # The batch comes first. None is any size.
        self.tokens = 0  # If it indexes an embedding, that one's number of rows.
        self.one_hot = False
        self.mask_value = None  # type: Optional[float]


class Model(object):
    inputs = []  # type: List[Input]
    outputs = []  # type: List[str]

    def run(self, arrays):
        # type: (List[Any]) -> List[Any]
        """Compute the outputs in the framework itself."""
        raise NotImplementedError

    def write(self, folder):
        # type: (str) -> str
        """Write the graph for the converter, and return that converter's name."""
        raise NotImplementedError
