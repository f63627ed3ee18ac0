"""Corrects the sparse accuracy of Keras 2.2.3 and 2.2.4, which flattens the labels of a sequence."""

from __future__ import absolute_import

import functools

from .. import MYPY, journal

if MYPY:
    from typing import Any  # noqa: F401

RELEASES = ("2.2.3", "2.2.4")


def install(metrics, backend):
    # type: (Any, Any) -> None
    original = metrics.sparse_categorical_accuracy

    @functools.wraps(original)
    def accuracy(y_true, y_pred):
        # type: (Any, Any) -> Any
        if (backend.ndim(y_pred) or 0) < 3:
            return original(y_true, y_pred)
        journal.repair("keras-sparse-accuracy")
        labels = backend.max(y_true, axis=-1) if backend.ndim(y_true) == backend.ndim(y_pred) else y_true
        chosen = backend.cast(backend.argmax(y_pred, axis=-1), backend.floatx())
        return backend.cast(backend.equal(labels, chosen), backend.floatx())

    metrics.sparse_categorical_accuracy = accuracy
