"""Makes Theano compile what the checks and the benchmarks use, for the cache that the image ships."""

from __future__ import absolute_import

import numpy as np

from . import checks, models
from .backend import Backend


def main():
    # type: () -> None
    backend = Backend()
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
