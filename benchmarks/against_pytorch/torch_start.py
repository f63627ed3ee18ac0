"""Starts PyTorch's side, or answers that this Python has no PyTorch."""

import sys

from .side import Side, Skip, serve


def _make() -> Side:
    try:
        from .torch_side import TorchSide
    except ImportError as error:
        raise Skip(f"{sys.executable} cannot run PyTorch ({error}). Name another with --pytorch") from None
    return TorchSide()


def main() -> None:
    serve(_make)
