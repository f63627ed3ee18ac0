"""Corrects Keras's batch normalisation on Theano, whose moving variance includes the epsilon."""

from __future__ import absolute_import

import functools

from .. import MYPY, journal

if MYPY:
    from typing import Any, Tuple  # noqa: F401


def install(backend):
    # type: (Any) -> None
    original = backend.normalize_batch_in_training

    @functools.wraps(original)
    def normalize_batch_in_training(x, gamma, beta, reduction_axes, epsilon=1e-3):
        # type: (Any, Any, Any, Any, float) -> Tuple[Any, Any, Any]
        normalized, mean, variance = original(x, gamma, beta, reduction_axes, epsilon)
        journal.repair("keras-moving-variance")
        # Inference adds the epsilon again.
        return normalized, mean, backend.maximum(variance - backend.cast(epsilon, variance.dtype), 0)

    backend.normalize_batch_in_training = normalize_batch_in_training
