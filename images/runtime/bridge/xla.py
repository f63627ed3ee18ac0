"""Under --fast, lets TensorFlow 2.14's XLA fuse elementwise ops, so that a step launches fewer kernels.

Products, convolutions and random numbers keep their own kernels. No variable stays set, since TensorFlow 1.15
aborts on a flag that it does not know, in this process or in a child.
"""

import ctypes
import os

from tensorflow.core.protobuf import config_pb2

from .. import MYPY
from .library import FOLDER, api

if MYPY:
    from typing import Any, Callable, List  # noqa: F401

# The hook for TensorFlow adds the function that tells whether to fuse.
IS_WANTED = []  # type: List[Callable[[], bool]]
_prepared = []  # type: List[bool]


def configured(config):
    # type: (Any) -> Any
    """Return a Session's config with XLA on, unless it has a level of its own."""
    if not (IS_WANTED and IS_WANTED[0]()):
        return config
    if not _prepared:
        _prepared.append(True)
        _prepare()
    ours = config_pb2.ConfigProto()
    ours.MergeFrom(config or config_pb2.ConfigProto())
    options = ours.graph_options.optimizer_options
    options.global_jit_level = options.global_jit_level or options.ON_1
    return ours


def _prepare():
    # type: () -> None
    api.Version()  # It loads the library.
    library = ctypes.CDLL(FOLDER + "/liboverrides.so")
    # The first picks the ops, but would also override each Session's own level. The second undoes that part.
    for mode in (b"fusible", b"0"):
        library.TF_SetXlaAutoJitMode(mode)
    # CUDA graphs have never been tried with the bridge. XLA reads its flags once, at this call.
    own = os.environ.get("XLA_FLAGS")
    os.environ["XLA_FLAGS"] = "--xla_gpu_graph_level=0 " + (own or "")
    try:
        library["_ZN3xla24GetDebugOptionsFromFlagsEv"](ctypes.create_string_buffer(1 << 14))
    finally:
        del os.environ["XLA_FLAGS"]
        os.environ.update({} if own is None else {"XLA_FLAGS": own})
