"""Theano: our defaults under the user's settings, a warm cache, and no quiet fall-back."""

import logging
import os
import sys
import tempfile
import warnings
from contextlib import contextmanager

from .. import MYPY, journal, manifest, paths
from ..devices import settings
from ..process import cache
from . import (
    guard,
    parallel_compile,
    theano_cudnn,
    theano_floats,
    theano_gpu,
    theano_journal,
    theano_old_cuda,
    theano_pooling,
    theano_thunks,
)

if MYPY:
    from typing import Iterator, List  # noqa: F401

_DEFAULTS = {
    # It is set explicitly, since Theano's search for a BLAS fails silently where TMPDIR is noexec.
    "blas.ldflags": "-L%s/lib -lblas" % paths.PREFIX,
    # With -march=native the shipped cache would miss on other CPUs, and a kept one could crash on them.
    "gcc.cxxflags": "-march=nehalem -mtune=haswell -g0",
    # Theano drops cache entries by access time, and an image's files are dated 2000.
    "cmodule.age_thresh_use": "10000000000",
    "cuda.root": paths.CUDA,
    "dnn.include_path": paths.HOME + "/cudnn/include",
    "dnn.library_path": paths.HOME + "/cudnn/lib",
    "dnn.bin_path": paths.HOME + "/cudnn/lib",
}
# Only the old GPU back end knew these, and Theano 1.0 raises on some of them.
_RETIRED = ("lib.cnmem", "nvcc.", "dnn.conv.workmem", "pycuda.")

_file_settings = {}  # type: settings.Flags


class _Failures(logging.Filter):
    """Catches the error that Theano would only log before it falls back to the CPU."""

    def __init__(self):
        # type: () -> None
        logging.Filter.__init__(self)
        self.seen = []  # type: List[object]

    def filter(self, record):
        # type: (logging.LogRecord) -> bool
        if record.levelno < logging.ERROR:
            return True
        self.seen.append(
            record.exc_info[1] if record.exc_info and record.exc_info[1] else record.getMessage()
        )
        return False


@contextmanager
def theano():
    # type: () -> Iterator[None]
    chosen = guard.choose("theano")
    flags = {key: value for key, value in chosen.flags.items() if not key.startswith(_RETIRED)}
    own = settings.theanorc(os.environ)
    _file_settings.update(_DEFAULTS)
    _file_settings.update((key, value) for key, value in own.items() if not key.startswith(_RETIRED))
    retired = sorted(key for key in set(own) | set(chosen.flags) if key.startswith(_RETIRED))
    if retired:
        journal.repair("theano-retired-flags", ", ".join(retired))
    own.update(flags)
    if "compiledir" not in own and "compiledir_format" not in own:
        root = os.path.expanduser(own.get("base_compiledir", ""))
        # Theano itself expands %(USER)s and the like in a base_compiledir.
        if "%(" not in root:
            _file_settings["compiledir"] = _claim_compiledir(root or cache.require(os.environ), chosen.device)
    _leave_noexec_tmp()
    _restore_numpy_names()
    if chosen.device == "opencl":  # PoCL also needs a folder from which it can load compiled code.
        os.environ.setdefault("POCL_CACHE_DIR", os.path.join(cache.require(os.environ), "pocl"))
    # Theano 1.0.5 warns about every cuDNN from 7.2 on. `verify` checks each pair instead.
    warnings.filterwarnings("ignore", "Your cuDNN version is more recent than Theano")

    # Theano refuses the GPU to every child of a process that has one, although only a forked one must fail.
    os.environ.pop("THEANO_GPU_IS_ALREADY_ACTIVE", None)
    if chosen.device == "gpu":
        guard.driver_starts()

    failures, logger = _Failures(), logging.getLogger("theano.gpuarray")
    logger.addFilter(failures)
    try:
        with guard.environment(THEANO_FLAGS=settings.format_flags(flags), THEANORC=os.devnull):
            yield
    finally:
        logger.removeFilter(failures)
    if sys.modules["theano"].__version__.startswith("1.0."):
        parallel_compile.install(sys.modules["theano"])
        theano_old_cuda.install()
        theano_floats.install(sys.modules["theano"])
    if journal.is_kept():
        theano_journal.install(sys.modules["theano"])
    _restore_scipy_names()
    __import__("theano.ifelse")  # Theano imported this itself up to 0.9, and Keras 1 relies on that.
    if chosen.device != "cpu" and (failures.seen or not sys.modules["theano.gpuarray"].pygpu_activated):
        raise guard.failed(chosen, failures.seen[0] if failures.seen else "pygpu did not start")
    if sys.modules["theano"].__version__.startswith("1.0.") and theano_thunks.is_wanted():
        theano_thunks.install(sys.modules["theano"], on_cuda=chosen.device == "gpu")


def _claim_compiledir(root, device):
    # type: (str, str) -> str
    """Start from the shipped modules, unless NumPy has moved to a series that cannot load them."""
    image = manifest.load()
    if image.get("other_numpy"):
        own = os.path.join(root, "python%(python)s-numpy%(other_numpy)s" % image)
        return cache.claim_theano_slot(own, shipped=os.devnull)
    if device == "gpu" and os.path.isdir(cache.SHIPPED_FOR_GPU):
        return cache.claim_theano_slot(root, cache.SHIPPED_FOR_GPU)
    return cache.claim_theano_slot(root)


@contextmanager
def gpuarray():
    # type: () -> Iterator[None]
    yield
    if hasattr(sys.modules["theano.gpuarray"], "use"):  # It came with Theano 0.9.
        from . import theano_convop  # It imports Theano.

        theano_gpu.install(sys.modules["theano.gpuarray"])
        theano_convop.install(sys.modules["theano.gpuarray"])
        theano_pooling.install(sys.modules["theano.gpuarray"])
    if hasattr(getattr(sys.modules["theano.gpuarray"], "dnn", None), "dnn_spatialtf"):  # It came with 1.0.
        theano_cudnn.install(sys.modules["theano.gpuarray"])


def _restore_numpy_names():
    # type: () -> None
    """Restore the names that NumPy 1.23 and 1.24 dropped, which Theano, Keras 2.3, PyMC3 and old code use."""
    import numpy

    for kind in (bool, int, float, complex, object, str):
        vars(numpy).setdefault(kind.__name__, kind)
    vars(numpy).setdefault("asscalar", lambda array: array.item())


def _restore_scipy_names():
    # type: () -> None
    """Restore the names that SciPy 1.8 moved.

    Theano's convolution needs them in FAST_COMPILE and DebugMode.
    """
    tools = sys.modules.get("scipy.signal._signaltools")
    for name in ("theano.tensor.nnet.conv", "theano.tensor.nnet.abstract_conv"):
        if tools and name in sys.modules:
            vars(sys.modules[name]).update(
                {key: getattr(tools, key) for key in ("convolve", "_valfrommode", "_bvalfromboundary")},
                _convolve2d=tools._sigtools._convolve2d,
                imported_scipy_signal=True,
            )


def _leave_noexec_tmp():
    # type: () -> None
    """Avoid a noexec temporary folder, where Theano's test programs fail and it turns OpenMP off."""
    folder = cache.find(os.environ)
    usable = cache.runs_code(os.environ.get("TMPDIR") or "/tmp")
    if not usable and folder and cache.runs_code(os.path.join(folder, "tmp")):
        tempfile.tempdir = os.path.join(folder, "tmp")


@contextmanager
def configparser():
    # type: () -> Iterator[None]
    """Fills in what Theano would have read from .theanorc."""
    yield
    module = sys.modules["theano.configparser"]
    for key, value in _file_settings.items():
        section, _, option = key.rpartition(".")
        for parser in (module.theano_cfg, module.theano_raw_cfg):
            if not parser.has_section(section or "global"):
                parser.add_section(section or "global")
            # This skips the check for a stray %, as reading a file does.
            module.ConfigParser.RawConfigParser.set(parser, section or "global", option, value)


@contextmanager
def signal():
    # type: () -> Iterator[None]
    """Code from 2015 imports `downsample`, which Theano 0.9 renamed."""
    yield
    from . import theano_downsample

    sys.modules["theano.tensor.signal.downsample"] = theano_downsample
    vars(sys.modules["theano.tensor.signal"])["downsample"] = theano_downsample
