"""TensorFlow as an ordinary package beside PyTorch, for which it writes summaries or reads data."""

from __future__ import absolute_import

import os
import sys
from contextlib import contextmanager
from importlib import import_module

from .. import MYPY, journal
from . import guard

if MYPY:
    from typing import Any, Iterator  # noqa: F401


@contextmanager
def tensorflow():
    # type: () -> Iterator[None]
    with guard.environment(TF_CPP_MIN_LOG_LEVEL=os.environ.get("TF_CPP_MIN_LOG_LEVEL", "2")):
        yield
    if os.environ.get("DLSTRATA_TENSORFLOW_AS") == "1":
        first = import_module("tensorflow.compat.v1")  # type: Any
        first.disable_v2_behavior()
        # TensorFlow's own modules keep the module that they imported, and later code gets this one.
        first.compat.v1 = first
        sys.modules["tensorflow"] = first
        journal.repair("tensorflow-compat-v1")
