"""Some releases of Keras made a loop give a state in place of its output. Weights that learnt so keep it."""

from __future__ import absolute_import

import re
import sys

from .. import MYPY, journal, notices
from .keras_layers import backend, refuse

if MYPY:
    from typing import Any  # noqa: F401

SWITCH = "_dlstrata_switch"  # A layer's variable that makes its loop give a state in place of its output.
_GIVES_STATE = "_dlstrata_gives_state"


def takes_last_state(keras):
    # type: (str) -> bool
    """Tell whether a release of Keras, as it was published, takes a loop's last state for its output."""
    return [int(part) for part in re.findall(r"\d+", keras)[:3]] >= [2, 2, 3]


def masks_with_first_state(keras):
    # type: (str) -> bool
    """Tell whether a release on TensorFlow gives the first of stacked cells' states at a masked step."""
    return keras in ("2.2.3", "2.2.4")


def gives_state(layer):
    # type: (Any) -> bool
    return bool(vars(layer).get(_GIVES_STATE))


def gave_state(layer, origin, keras):
    # type: (Any, str, str) -> bool
    """Tell whether a layer gave a state in place of its output, in a Keras that was not corrected."""
    if origin == "tensorflow":
        return backend() == origin and SWITCH in vars(layer) and masks_with_first_state(keras)
    if origin != "cntk" or not takes_last_state(keras):
        return False
    if not hasattr(layer, "cell"):
        return backend() == origin and SWITCH in vars(layer)
    return not (type(layer.cell).__name__ in ("SimpleRNNCell", "GRUCell") or layer.unroll)


def set_output(layer, is_state, origin):
    # type: (Any, bool, str) -> None
    if is_state == gives_state(layer):
        return
    vars(layer)[_GIVES_STATE] = is_state
    if is_state and not (origin == backend() and _can_give_state(layer)):
        refuse(origin, "where %s gave a state in place of its output" % layer.name)
    elif SWITCH in vars(layer):
        value = sys.modules["numpy"].asarray(is_state, "float32")
        sys.modules["keras.backend"].set_value(vars(layer)[SWITCH], value)
    if is_state and origin == backend() and _can_give_state(layer):
        message = (
            "These weights were trained while Keras on %s made a recurrent layer give a state in place of "
            "its output. So the layers that got them do the same." % origin
        )
        journal.repair("keras-learnt-state")
        notices.announce([message])


def _can_give_state(layer):
    # type: (Any) -> bool
    if backend() == "tensorflow":  # A layer that has no switch has no mask, and so nothing to switch.
        return masks_with_first_state(sys.modules["keras"].__version__)
    # A layer gets the argument `weights` before its loop is built, and keeps it until then.
    is_building = getattr(layer, "_initial_weights", None) is not None and not layer._inbound_nodes
    return SWITCH in vars(layer) or (
        is_building and gave_state(layer, backend(), sys.modules["keras"].__version__)
    )
