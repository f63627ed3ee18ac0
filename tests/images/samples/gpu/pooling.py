"""Prints the cases in which Theano's pooling or one of its derivatives differs from NumPy's, and the ops."""

import itertools
import json

import numpy as np
import theano
import theano.tensor as T
from theano.tensor.signal import pool

MODES = ("max", "sum", "average_inc_pad", "average_exc_pad")
# Each has the windows, strides and padding of three axes.
WINDOWS = [((2, 2, 2), (2, 2, 2), (0, 0, 0)), ((3, 2, 3), (1, 3, 2), (0, 0, 0))]
PADDED = [((3, 3, 3), (1, 1, 1), (1, 1, 1)), ((2, 4, 3), (2, 1, 2), (1, 2, 0))]
random = np.random.RandomState(0)


def jacobian(mode, x, shape, window, stride, pad):
    """Pooling is linear while the maxima stay in their places."""
    rows = np.zeros(shape + x.shape)
    for place in np.ndindex(*shape):
        starts = [i * step - before for i, step, before in zip(place[2:], stride, pad)]
        region = place[:2] + tuple(slice(max(start, 0), start + n) for start, n in zip(starts, window))
        values = x[region]
        with_padding = np.prod(
            [min(n, size + p - s) for n, size, p, s in zip(window, x.shape[2:], pad, starts)]
        )
        shares = [values == values.max(), 1.0, 1.0 / with_padding, 1.0 / values.size]
        rows[place][region] = shares[MODES.index(mode)]
    return rows.reshape(-1, x.size)


wrong, ops = [], set()
for axes, mode, ignores_border in itertools.product((2, 3), MODES, (True, False)):
    images = random.randn(*(2, 3, 5, 6, 7)[: axes + 2]).astype("float32")
    x, direction = theano.shared(images), theano.shared(random.randn(*images.shape).astype("float32"))
    slope, sizes = theano.shared(images.copy()), [T.lvector() for _ in range(3)]
    pooled = pool.Pool(ignores_border, mode, axes)(x, *sizes)
    gradient = T.Lop(pooled, x, slope)
    results = [pooled, gradient, T.Lop(gradient, slope, direction), T.Rop(pooled, x, direction)]
    function = theano.function(sizes, results)
    ops.update(type(node.op).__name__ for node in function.maker.fgraph.toposort())
    for case in WINDOWS + (PADDED if ignores_border else []):
        window, stride, pad = [numbers[:axes] for numbers in case]
        shape = tuple(map(int, pool.Pool.out_shape(images.shape, window, ignores_border, stride, pad, axes)))
        slope.set_value(random.randn(*shape).astype("float32"))
        matrix = jacobian(mode, images, shape, window, stride, pad)
        along = matrix.dot(direction.get_value().ravel())
        expected = [matrix.dot(images.ravel()), slope.get_value().ravel().dot(matrix), along, along]
        for name, got, right in zip(
            ("value", "gradient", "second", "R"), function(window, stride, pad), expected
        ):
            if not np.allclose(np.asarray(got).ravel(), right, atol=1e-5):
                wrong.append([mode, name, ignores_border, window, stride, pad])
print(json.dumps({"wrong": wrong, "ops": sorted(name for name in ops if "Pool" in name or "Down" in name)}))
