"""Makes Theano compile what the checks and the benchmarks use, for the cache that the image ships."""

from __future__ import absolute_import

import os
import subprocess
import sysconfig
import tempfile

import numpy as np

from ..common import MYPY
from . import checks, models
from .backend import Backend

if MYPY:
    from typing import Any  # noqa: F401


_COMMON_HEADERS = (
    "Python.h iostream theano_mod_helper.h math.h numpy/arrayobject.h numpy/arrayscalars.h vector"
)


def _precompile_headers(theano):
    # type: (Any) -> None
    """Saves two fifths of each module's time. The image does not get it: it is six times the cache's size."""
    compiler = theano.gof.cmodule
    flags = [
        "-O3",
        "-fno-math-errno",
        "-m64",
        "-fPIC",
        "-fvisibility=hidden",
    ] + compiler.GCC_compiler.compile_args()
    flags += ["-I" + folder for folder in compiler.std_include_dirs()]
    with tempfile.NamedTemporaryFile("w", suffix=".h") as header:
        header.write("".join("#include <%s>\n" % name for name in _COMMON_HEADERS.split()))
        header.flush()
        # g++ takes it in place of Python.h, with which every module begins.
        target = os.path.join(sysconfig.get_path("include"), "Python.h.gch")
        subprocess.check_call(["g++", "-x", "c++-header", header.name, "-o", target] + flags)


def main():
    # type: () -> None
    backend = Backend()
    _precompile_headers(backend.ops.theano)
    images, labels = np.zeros((2, 28, 28, 1), "float32"), np.eye(2, 10, dtype="float32")
    model = models.convnet()
    model.train_on_batch(images, labels)
    model.predict(images)
    # Most scripts also ask for accuracy, which changes the graph.
    model.compile(model.optimizer, "categorical_crossentropy", metrics=["accuracy"])
    model.train_on_batch(images, labels)
    model.test_on_batch(images, labels)
    # Last, since scan imports theano.gpuarray, and from then on Shape_i and DeepCopyOp have other keys.
    for check in (checks.exp, checks.matmul, checks.conv2d, checks.pool, checks.rnn, checks.gradients):
        check(backend)
    for check in (checks.fft, checks.cholesky, checks.fixed_weights, checks.train_step):
        check(backend)


if __name__ == "__main__":
    main()
