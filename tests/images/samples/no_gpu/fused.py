"""The fused convolutions of optimize_for_inference, on a batch. Each case returns its distance from NumPy."""

from __future__ import division

import itertools

import forks
import numpy as np
import references as ref
import tensorflow
from graphs import VERSION, as_on_a_gpu, tf
from tensorflow.python.ops import gen_nn_ops

PADS, SIZE = [[0, 0], [1, 2], [2, 0], [0, 0]], [9, 4]
# The mirror, the padding, the stride, and whether a resizing aligns the corners. With None there is none.
FORMS = list(itertools.product(["REFLECT", "SYMMETRIC"], ["VALID", "SAME"], [1, 2], [None, False, True]))
X, KERNEL = ref.random(3, 5, 6, 2), ref.random(3, 2, 2, 4)


def resized(x, axis, size, aligns):
    old = x.shape[axis]
    places = np.arange(size) * ((old - 1) / (size - 1) if aligns else old / size)
    return np.apply_along_axis(lambda row: np.interp(places, np.arange(old), row), axis, x)


def expected(mode, padding, stride, aligns):
    x = X.astype("float64")
    if aligns is not None:
        x = resized(resized(x, 1, SIZE[0], aligns), 2, SIZE[1], aligns)
    x = np.pad(x, PADS, mode.lower()).transpose(0, 3, 1, 2)
    return ref.convolution(x, KERNEL, [stride] * 2, padding).transpose(0, 2, 3, 1)


def fused(x):
    kernel, made = tf.constant(KERNEL.astype(x.dtype.as_numpy_dtype)), []
    for number, (mode, padding, stride, aligns) in enumerate(FORMS):
        rest, name = (PADS, kernel, mode, [1, stride, stride, 1], padding), "y%d" % number
        if aligns is None:
            made.append(gen_nn_ops.fused_pad_conv2d(x, *rest, name=name))
        else:
            options = {"name": name, "resize_align_corners": aligns} if aligns else {"name": name}
            made.append(gen_nn_ops.fused_resize_and_pad_conv2d(x, SIZE, *rest, **options))
    return made


def distance(found):
    return ref.distance([np.array(one) for one in found], [expected(*form) for form in FORMS])


def frozen(kind="float32"):
    with tf.Graph().as_default() as graph, as_on_a_gpu():
        x = tf.placeholder(kind, name="x")
        with tf.control_dependencies([tf.no_op()]):
            assert all(one.op.type.startswith("Fused") for one in fused(x))
    return graph.as_graph_def()


def imported(graph_def, kind="float32"):
    before = str(graph_def)
    with tf.Graph().as_default(), tf.Session() as session:
        names = ["y%d:0" % number for number in range(len(FORMS))]
        found = session.run(tf.import_graph_def(graph_def, {"x:0": tf.constant(X.astype(kind))}, names))
    assert str(graph_def) == before and found[-1].dtype == kind
    return distance(found)


def called():
    with tf.Graph().as_default(), tf.Session() as session:
        return distance(session.run(fused(tf.constant(X))))


def in_a_frozen_graph():
    return imported(frozen())


def in_a_part_of_a_graph():
    graph_def = frozen()
    del graph_def.node[0]
    return imported(graph_def)


def in_float64():
    return imported(frozen("float64"), "float64")


def in_eager_execution():
    if VERSION < (2,):
        tf.enable_eager_execution()
    return distance(fused(tf.constant(X)))


def in_a_saved_function():
    module = tensorflow.Module()
    module.go = tensorflow.function(lambda x: fused(x), [tf.TensorSpec(X.shape)], autograph=False)
    with as_on_a_gpu():
        tensorflow.saved_model.save(module, "saved")
    return distance(tensorflow.saved_model.load("saved").go(X))


SINCE = {
    called: (0, 12),
    in_a_frozen_graph: (0, 12),
    in_a_part_of_a_graph: (0, 12),
    in_float64: (1, 12),
    in_eager_execution: (1, 8),
    in_a_saved_function: (2, 0),
}
forks.main({case.__name__: case for case, since in SINCE.items() if since <= VERSION})
