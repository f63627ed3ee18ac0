"""The modes that the manifest lists. Each is a backend on one kind of device."""

from collections import OrderedDict

from .. import MYPY
from ..errors import USAGE, Refusal

if MYPY:
    from typing import Dict, List, Optional  # noqa: F401

    from ..manifest import Manifest  # noqa: F401

# Theano's flags with no Theano mode. On a GPU they take cuDNN where it works, and reserve no memory.
PLAIN_THEANO_FLAGS = {
    "cpu": "floatX=float32,device=cpu",
    "gpu": "floatX=float32,device=cuda0",
    "opencl": "floatX=float32,device=opencl0:0,dnn.enabled=False",
}


class Mode(object):
    def __init__(self, name, theano_flags, extra):
        # type: (str, str, Optional[str]) -> None
        self.name = str(name)  # Python 2's json gives unicode.
        self.backend, self.device = self.name.split("-")[:2]  # The device is cpu, gpu or opencl.
        self.theano_flags = str(theano_flags)
        self.extra = extra

    def is_in(self, manifest):
        # type: (Manifest) -> bool
        return self.backend in manifest["backends"] and (not self.extra or self.extra in manifest["extras"])


def known(manifest):
    # type: (Manifest) -> Dict[str, Mode]
    """Return every mode by its name, including those that this image was built without."""
    return OrderedDict((row["name"], Mode(**row)) for row in manifest["modes"])


def available(manifest):
    # type: (Manifest) -> List[Mode]
    return [mode for mode in known(manifest).values() if mode.is_in(manifest)]


def named(name, manifest):
    # type: (str, Manifest) -> Mode
    mode = known(manifest).get(name.strip().lower())
    if mode is None:
        cause = "There is no mode '%s'." % name
    elif mode.is_in(manifest):
        return mode
    elif mode.backend in manifest["backends"]:
        cause = "%s needs an image built with --extras %s." % (mode.name, mode.extra)
    else:
        cause = "This image was built without %s." % mode.backend
    here = ", ".join(mode.name for mode in available(manifest))
    raise Refusal(USAGE, "%s Its modes are: %s." % (cause, here))
