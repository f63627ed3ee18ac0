"""Finds a TensorFlow checkpoint beside its `checkpoint` file, which may name a folder of another machine."""

from __future__ import absolute_import

import functools
import os
import re
import sys
from contextlib import contextmanager

from .. import MYPY, journal, notices

if MYPY:
    from typing import Any, Iterator  # noqa: F401

# TensorFlow 1.10 moved the function to the second.
_MODULES = ("tensorflow.python.training.saver", "tensorflow.python.training.checkpoint_management")


@contextmanager
def state_reader():
    # type: () -> Iterator[None]
    yield
    for name in _MODULES:
        names = vars(sys.modules.get(name) or sys)
        original = names.get("get_checkpoint_state")
        if original and not hasattr(original, "looks_beside"):
            names["get_checkpoint_state"] = _looking_beside(original)


def _looking_beside(original):
    # type: (Any) -> Any
    @functools.wraps(original)
    def get_checkpoint_state(checkpoint_dir, latest_filename=None):
        # type: (Any, Any) -> Any
        state = original(checkpoint_dir, latest_filename)
        if state and not _exists(state.model_checkpoint_path):
            written = state.model_checkpoint_path
            state.model_checkpoint_path = _beside(checkpoint_dir, written)
            earlier = state.all_model_checkpoint_paths
            earlier[:] = [_beside(checkpoint_dir, path) for path in earlier]
            if state.model_checkpoint_path != written:
                journal.repair("checkpoint-beside")
                found = state.model_checkpoint_path
                notices.announce(
                    ["The file `checkpoint` names a missing %r, so %r is used." % (written, found)]
                )
        return state

    vars(get_checkpoint_state)["looks_beside"] = True
    return get_checkpoint_state


def _exists(prefix):
    # type: (str) -> bool
    return "://" in prefix or os.path.exists(prefix + ".index") or os.path.isfile(prefix)


def _beside(folder, written):
    # type: (Any, str) -> str
    path = os.path.join(folder, re.split(r"[\\/]", written)[-1])  # type: str
    return path if _exists(path) and not _exists(written) else written
