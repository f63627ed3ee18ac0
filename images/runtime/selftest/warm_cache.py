"""Makes Theano compile what the checks and the benchmarks use, for the cache that the image ships."""

from __future__ import absolute_import

import gc
import os

import numpy as np

from . import checks, models, warm_families
from .backend import Backend


def _convnet(computes):
    # type: (bool) -> None
    images, labels = np.zeros((128, 28, 28, 1), "float32"), np.eye(128, 10, dtype="float32")
    model = models.convnet()
    model._make_train_function()
    model._make_predict_function()
    # Most scripts also ask for accuracy, which changes the graph.
    model.compile(model.optimizer, "categorical_crossentropy", metrics=["accuracy"])
    model._make_train_function()
    model._make_test_function()
    if computes:  # libgpuarray compiles some kernels only when it needs them, as for large arrays.
        model.train_on_batch(images, labels)
        model.test_on_batch(images, labels)
        model.predict(images)


def _for_the_cpu():
    # type: () -> None
    backend = Backend()
    _convnet(computes=False)
    # Last, since scan imports theano.gpuarray, and from then on Shape_i and DeepCopyOp have other keys.
    for check in (checks.exp, checks.matmul, checks.conv2d, checks.pool, checks.rnn, checks.gradients):
        check(backend)
    for check in (
        checks.fft,
        checks.cholesky,
        checks.fixed_weights,
        checks.train_step,
        checks.lstm,
        checks.gru,
    ):
        check(backend)


if __name__ == "__main__":
    gc.disable()  # Searching the graphs for garbage takes a tenth of Python's time.
    if os.environ["DLSTRATA_MODE"] == "theano-cpu":
        _for_the_cpu()
    else:  # The build's driver can pretend to run kernels, but cuDNN does not run on it.
        _convnet(computes=os.environ["DLSTRATA_MODE"] == "theano-gpu")
        warm_families.warm(computes=os.environ["DLSTRATA_MODE"] == "theano-gpu")
