"""TensorFlow 1's interface in every version, and a way to build the graph that a GPU would get."""

from contextlib import contextmanager

import tensorflow
from dlstrata_runtime.hooks import tensorflow_ops

tf = getattr(tensorflow.compat, "v1", tensorflow)
VERSION = tuple(int(part) for part in tensorflow.__version__.split(".")[:2])


@contextmanager
def as_on_a_gpu():
    rule, tensorflow_ops.rule = tensorflow_ops.rule, lambda *asked: None
    yield
    tensorflow_ops.rule = rule
