"""`--fast`: what it changes on each device, and the line that says so."""

import os

from .. import MYPY, paths
from ..errors import USAGE, Refusal
from . import cards

if MYPY:
    from typing import List, Mapping, MutableMapping  # noqa: F401

    from ..manifest import Manifest  # noqa: F401
    from .settings import Flags  # noqa: F401

VARIABLE = "DLSTRATA_FAST"
TF32, TIMED, XLA = "TF32", "timed convolutions", "XLA"
_OVERRIDE = "NVIDIA_TF32_OVERRIDE"
_STARTED = "DLSTRATA_FAST_STARTED"
# With time_once, the first batch's algorithm would serve every later shape.
_TIMING = "time_on_shape_change"
_ALGORITHMS = ("dnn.conv.algo_fwd", "dnn.conv.algo_bwd_data", "dnn.conv.algo_bwd_filter")
_EFFECTS = {
    TF32: "allows TF32, which keeps about three digits",
    TIMED: "lets cuDNN time its convolutions, so that runs may not repeat exactly",
    XLA: "lets XLA fuse elementwise ops, which slows the first steps",
}


def is_on(env):
    # type: (Mapping[str, str]) -> bool
    value = env.get(VARIABLE, "").strip()
    if value not in ("", "0", "1"):
        raise Refusal(USAGE, "%s is '%s'. Set it to 1 or 0." % (VARIABLE, value))
    return value == "1"


def start(env):
    # type: (MutableMapping[str, str]) -> None
    """Drop the image's NVIDIA_TF32_OVERRIDE=0, so that a value which the command sets is known as its own."""
    if is_on(env) and _STARTED not in env:
        env[_STARTED] = "1"
        if env.get(_OVERRIDE) == "0":
            del env[_OVERRIDE]


class Changes(object):
    """What --fast does for one framework. `capability` is its card's, and is empty if it has none.

    `own_flags` has the user's settings for Theano, and whether cuDNN is on.
    """

    def __init__(self, backend, capability, manifest, env, own_flags):
        # type: (str, str, Manifest, Mapping[str, str], Flags) -> None
        self.made = []  # type: List[str]
        self.flags = {}  # type: Flags
        self._obstacles = []  # type: List[str]
        if not capability:
            self._obstacles.append("it is only for a CUDA GPU")
        elif own_flags.get("dnn.enabled") == "False":
            self._obstacles.append("it needs cuDNN, as in the mode theano-gpu-dnn")
        else:
            self._allow_tf32(capability, cards.toolkit(backend, manifest), env)
            if backend == "theano":  # TensorFlow and CNTK always time them.
                self._time_convolutions(own_flags)
            elif backend == "tensorflow":
                self._fuse(manifest, env)
        effects = ", and ".join(_EFFECTS[change] for change in self.made) or "changes nothing"
        self.notice = "For %s, --fast %s." % (backend, "; ".join([effects] + self._obstacles))

    def _allow_tf32(self, capability, manifest, env):
        # type: (str, Manifest, Mapping[str, str]) -> None
        if not has_tf32(capability, manifest):
            self._obstacles.append("TF32 needs compute 8.0 and CUDA 11")
        elif _STARTED in env and env.get(_OVERRIDE, "1") != "1":
            self._obstacles.append("your own %s=%s stays" % (_OVERRIDE, env[_OVERRIDE]))
        else:
            self.made.append(TF32)

    def _fuse(self, manifest, env):
        # type: (Manifest, Mapping[str, str]) -> None
        """XLA has been tried with TensorFlow 1's graphs only on this version of the bridge."""
        if not manifest["versions"]["tensorflow"].get("bridge", "").startswith("2.14."):
            return
        if "tf_xla_auto_jit" in env.get("TF_XLA_FLAGS", ""):
            self._obstacles.append("your own tf_xla_auto_jit stays")
        elif not all(os.path.exists(paths.CUDA + part) for part in ("/bin/ptxas", "/nvvm/libdevice")):
            self._obstacles.append("XLA needs ptxas and libdevice")
        else:
            self.made.append(XLA)

    def _time_convolutions(self, own_flags):
        # type: (Flags) -> None
        own = [key for key in _ALGORITHMS if own_flags.get(key, _TIMING) != _TIMING]
        self.flags = {key: _TIMING for key in _ALGORITHMS if key not in own}
        if self.flags:
            self.made.append(TIMED)
        if own:
            self._obstacles.append("your own %s %s" % (" and ".join(own), "stay" if own[1:] else "stays"))


def has_tf32(capability, manifest):
    # type: (str, Manifest) -> bool
    is_new = bool(capability) and cards.numeric(capability) >= (8, 0)
    return is_new and int(manifest["cuda"].split(".")[0]) >= 11


def allows_tf32(env):
    # type: (Mapping[str, str]) -> bool
    return env.get(_OVERRIDE, "0") != "0"


def set_tf32(changes, env):
    # type: (List[str], MutableMapping[str, str]) -> None
    """Set the variable that NVIDIA's libraries read as they start. With none, cuDNN would use TF32."""
    if TF32 in changes:
        env[_OVERRIDE] = "1"
    elif _OVERRIDE not in env:
        env[_OVERRIDE] = "0"
        env.pop(_STARTED, None)  # This 0 is the image's again, and not the user's.
