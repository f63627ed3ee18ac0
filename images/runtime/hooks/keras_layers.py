"""What the checks of Keras's weights share: finding layers, following Keras's functions, and refusing."""

from __future__ import absolute_import

import functools
import os
import sys

from .. import MYPY, journal
from ..errors import USAGE, Refusal
from . import guard

if MYPY:
    from typing import Any, Dict, Iterator, Optional  # noqa: F401

_ALLOW = "DLSTRATA_ALLOW_OTHER_BACKEND"


def backend():
    # type: () -> str
    module = sys.modules["keras.backend"]
    return str(getattr(module, "_BACKEND", None) or module.backend())


def calling_layer():
    # type: () -> Any
    kind, frame = sys.modules["keras.layers"].Layer, sys._getframe()  # type: Any, Any
    while frame and not isinstance(frame.f_locals.get("self"), kind):
        frame = frame.f_back
    return frame.f_locals["self"] if frame else None


def inner_layers(layer):
    # type: (Any) -> Iterator[Any]
    yield layer
    wrapped = ["forward_layer", "backward_layer"] if hasattr(layer, "forward_layer") else ["layer"]
    inner = getattr(layer, "layers", None) or [getattr(layer, n) for n in wrapped if hasattr(layer, n)]
    for one in inner if isinstance(inner, list) else ():
        if hasattr(one, "get_weights") and type(one).__name__ != "InputLayer":
            for found in inner_layers(one):
                yield found


def follow(owner, actions):
    # type: (Any, Dict[str, Any]) -> None
    """Have each of the owner's functions end with an action, which gets its result and its arguments."""
    for name, action in actions.items():
        if hasattr(owner, name):
            setattr(owner, name, _followed_by(getattr(owner, name), action))


def _followed_by(original, action):
    # type: (Any, Any) -> Any
    @functools.wraps(original)
    def both(*arguments, **options):
        # type: (*Any, **Any) -> Any
        result = original(*arguments, **options)
        with guard.stopping():
            action(result, *arguments, **options)
        return result

    return both


def refuse(origin, how, mode=None):
    # type: (str, str, Optional[str]) -> None
    if os.environ.get(_ALLOW) != "1":
        mode, release = mode or origin, " and Keras 2.2.4" if origin == backend() and not mode else ""
        raise Refusal(
            USAGE,
            "These weights come from %s, %s. They would give other numbers here. Use the mode %s-cpu or "
            "%s-gpu%s. If they suit this backend, or are only a start for more training, set %s=1."
            % (origin, how, mode, mode, release, _ALLOW),
        )
    journal.repair("keras-other-backend", origin, how)
