"""Lets code that was only ever run with Theano's own default, float64, run in float32.

Such code promotes to float64 by accident, as by dividing by an int64. Theano then refuses to put that value
into a float32 state. Only what it would refuse is changed.
"""

from __future__ import absolute_import

import functools
import sys

from .. import MYPY, journal, notices

if MYPY:
    from typing import Any  # noqa: F401


def install(theano):
    # type: (Any) -> None
    if theano.config.floatX == "float32":
        # Old releases of Keras inspect the signature of theano.function, so what that calls is wrapped.
        module = vars(sys.modules["theano.compile.function"])
        module["pfunc"] = _with_rounded_pairs(module["pfunc"])
        theano.scan = _with_rounded_states(theano, theano.scan)
        _round_data(theano.tensor.TensorType, "filter")
        if "theano.gpuarray.type" in sys.modules:
            _round_data(sys.modules["theano.gpuarray.type"].GpuArrayType, "filter_inplace")


def _announce():
    # type: () -> None
    journal.repair("theano-rounded-floats")
    notices.announce(
        [
            "The code puts float64 values into float32 variables, and they are rounded. "
            "To compute in float64, set THEANO_FLAGS=floatX=float64."
        ]
    )


def _round_data(kind, name):
    # type: (Any, str) -> None
    """Let a function's input and `set_value` take float64, unless the code has ruled that out."""
    original = getattr(kind, name)

    @functools.wraps(original)
    def accept(self, data, *more, **options):
        # type: (Any, Any, *Any, **Any) -> Any
        try:
            return original(self, data, *more, **options)
        except TypeError:
            is_open = options.get("allow_downcast") is None and not options.get("strict")
            is_open = is_open and not any(isinstance(one, bool) for one in more)
            if not (is_open and self.dtype == "float32" and getattr(data, "dtype", "") == "float64"):
                raise
        result = original(self, data, *more, **dict(options, allow_downcast=True))
        _announce()
        return result

    setattr(kind, name, accept)


def _is_wider(value, target):
    # type: (Any, Any) -> bool
    is_symbolic = hasattr(value, "owner")
    return is_symbolic and (getattr(value, "dtype", ""), getattr(target, "dtype", "")) == (
        "float64",
        "float32",
    )


def _rounded(value, target):
    # type: (Any, Any) -> Any
    if not _is_wider(value, target):
        return value
    _announce()
    return value.astype("float32")


def _rounded_pairs(given):
    # type: (Any) -> Any
    pairs = list(given.items()) if isinstance(given, dict) else given
    if not isinstance(pairs, (list, tuple)) or not all(isinstance(pair, (list, tuple)) for pair in pairs):
        return given  # Theano says what is wrong with it.
    if not any(len(pair) == 2 and _is_wider(pair[1], pair[0]) for pair in pairs):
        return given
    return [(target, _rounded(value, target)) for target, value in pairs]


def _with_rounded_pairs(original):
    # type: (Any) -> Any
    @functools.wraps(original)
    def pfunc(*arguments, **options):
        # type: (*Any, **Any) -> Any
        for name in set(options) & {"updates", "givens"}:
            options[name] = _rounded_pairs(options[name])
        return original(*arguments, **options)

    return pfunc


def _with_rounded_states(theano, original):
    # type: (Any, Any) -> Any
    @functools.wraps(original)
    def scan(fn, sequences=None, outputs_info=None, *arguments, **options):
        # type: (Any, Any, Any, *Any, **Any) -> Any
        listed = outputs_info if isinstance(outputs_info, (list, tuple)) else [outputs_info]
        states = [one.get("initial") if isinstance(one, dict) else one for one in listed]

        def step(*values):
            # type: (*Any) -> Any
            result = fn(*values)
            condition, outputs, updates = theano.scan_module.scan_utils.get_updates_and_outputs(result)
            if len(outputs) != len(states) or not any(map(_is_wider, outputs, states)):
                return result
            rest = [updates] if updates else []
            rest += [] if condition is None else [theano.scan_module.until(condition)]
            rounded = list(map(_rounded, outputs, states))
            # Two outputs in a list of their own would read as an update.
            return [rounded] + rest if rest else rounded

        return original(step, sequences, outputs_info, *arguments, **options)

    return scan
