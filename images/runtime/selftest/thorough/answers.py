"""The CPU's answers. A worker in the CPU mode runs the same tasks first, and leaves them in a folder."""

from __future__ import absolute_import

import hashlib
import io
import os
import traceback

import numpy as np

from ... import MYPY
from .. import reference
from ..backend import Skip, describe

if MYPY:
    from typing import Any, Callable, List, Optional  # noqa: F401

    from ..backend import (
        Array,  # noqa: F401
        Backend,  # noqa: F401
    )


def _path(backend, label):
    # type: (Backend, str) -> str
    name = hashlib.sha256(("%s %s" % (backend.name, label)).encode()).hexdigest()
    return os.path.join(backend.options["answers"], name)


def record(backend, label, compute):
    # type: (Backend, str, Callable[[], List[Array]]) -> None
    """Keep what the CPU computes, or else why it refuses."""
    try:
        kept = {"%03d" % n: np.asarray(array) for n, array in enumerate(compute())}
    except Exception as error:
        traceback.print_exc()
        kept = {"refusal": np.array(describe(error))}
    with io.open(_path(backend, label) + ".part", "wb") as stream:
        np.savez(stream, **kept)
    os.rename(stream.name, _path(backend, label))


def expected(backend, label):
    # type: (Backend, str) -> List[Array]
    if not os.path.exists(_path(backend, label)):
        raise reference.Wrong("the CPU gave no answer for %s" % label)
    with np.load(_path(backend, label)) as kept:
        if "refusal" in kept.files:
            raise Skip("on the CPU it gives %s" % kept["refusal"])
        return reference.wide([kept[name] for name in sorted(kept.files)])
