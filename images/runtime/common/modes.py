"""The modes: a backend and a kind of device each."""

from collections import OrderedDict

from . import MYPY
from .errors import USAGE, Refusal

if MYPY:
    from typing import List  # noqa: F401

    from .manifest import Manifest  # noqa: F401


class Mode(object):
    def __init__(self, name, theano_flags=""):
        # type: (str, str) -> None
        self.name = name
        self.backend, self.device = name.split("-")[:2]  # the device is cpu, gpu or opencl
        self.theano_flags = theano_flags


# With no Theano mode. On a GPU they take cuDNN where it works, and reserve no memory.
PLAIN_THEANO_FLAGS = {
    "cpu": "floatX=float32,device=cpu",
    "gpu": "floatX=float32,device=cuda0",
    "opencl": "floatX=float32,device=opencl0:0,dnn.enabled=False",
}
_GPU = ",dnn.enabled=False,gpuarray.preallocate=0.8"
_GPU_DNN = (
    ",dnn.enabled=True,optimizer_including=cudnn,gpuarray.preallocate=0.7"
    ",dnn.conv.algo_bwd_filter=deterministic,dnn.conv.algo_bwd_data=deterministic"
)

MODES = OrderedDict(
    (mode.name, mode)
    for mode in [
        Mode("theano-cpu", PLAIN_THEANO_FLAGS["cpu"]),
        Mode("theano-gpu", PLAIN_THEANO_FLAGS["gpu"] + _GPU),
        Mode("theano-gpu-dnn", PLAIN_THEANO_FLAGS["gpu"] + _GPU_DNN),
        Mode("theano-opencl", PLAIN_THEANO_FLAGS["opencl"]),
        Mode("tensorflow-cpu"),
        Mode("tensorflow-gpu"),
        Mode("cntk-cpu"),
        Mode("cntk-gpu"),
    ]
)


def available(manifest):
    # type: (Manifest) -> List[Mode]
    return [
        mode
        for mode in MODES.values()
        if mode.backend in manifest["backends"]
        and (mode.device != "opencl" or "opencl" in manifest["extras"])
    ]


def named(name, manifest):
    # type: (str, Manifest) -> Mode
    mode, here = MODES.get(name.strip().lower()), available(manifest)
    if mode is not None and mode in here:
        return mode
    if mode is None:
        cause = "There is no mode '%s'." % name
    elif mode.backend in manifest["backends"]:
        cause = "%s needs an image built with --extras opencl." % mode.name
    else:
        cause = "This image was built without %s." % mode.backend
    raise Refusal(USAGE, "%s Its modes are: %s." % (cause, ", ".join(mode.name for mode in here)))
