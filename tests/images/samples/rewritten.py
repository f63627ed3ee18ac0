"""Compares the C code that the image rewrites with Theano's own Python versions of the same ops."""

import ctypes
import inspect
import json
import os
import signal

import numpy as np
import theano
import theano.tensor as T
from theano.sandbox import rng_mrg
from theano.tensor import elemwise_cgen

PYTHON = theano.Mode(linker="py", optimizer=None)
random = np.random.RandomState(1)
blas = ctypes.CDLL("/opt/conda/lib/libblas.so")
errors = {}


def compare(name, inputs, outputs, values):
    quick = theano.function(inputs, outputs)
    wanted = theano.function(inputs, outputs, mode=PYTHON)(*values)
    for threads in (1, 3):
        blas.openblas_set_num_threads(threads)
        found = quick(*values)
        assert all(np.array_equal(a, b) for a, b in zip(found, quick(*values))), "it does not repeat"
        assert blas.openblas_get_num_threads() == threads
        worst = max(abs(a - b).max() / abs(b).max() for a, b in zip(found, wanted))
        errors["%s, %d threads" % (name, threads)] = float(worst)
    return lambda: quick(*values)


def convolution(name, images=(7, 8, 31, 29), kernels=(12, 8, 3, 4), dtype="float32", **options):
    x, w = T.tensor4(dtype=dtype), T.TensorType(dtype, [False] * len(kernels))()
    y = T.nnet.conv2d(x, w, **options)
    values = [random.randn(*shape).astype(dtype) for shape in (images, kernels)]
    return compare(name, [x, w], [y] + T.grad((y * y).sum(), [x, w]), values)


again = convolution("valid")
convolution("full", border_mode="full")
convolution("uneven padding", border_mode=((0, 3), (5, 1)))
convolution("strided", images=(16, 8, 41, 40), subsample=(2, 3), border_mode=(2, 4))
convolution("dilated", filter_dilation=(2, 3), border_mode="half")
convolution("padding wider than the image", images=(4, 8, 2, 1), border_mode=(6, 9))
convolution("grouped", kernels=(24, 4, 3, 4), num_groups=2)
convolution("one sample", images=(1, 8, 31, 29))
convolution("unshared", images=(64, 8, 9, 9), kernels=(16, 7, 7, 8, 3, 3), unshared=True)
convolution("float64", dtype="float64")

a, b = T.ftensor4(), T.ftensor4()
cube = random.randn(2, 3, 4, 5).astype("float32")
mixed = [np.asfortranarray(cube), cube.transpose(2, 0, 3, 1).copy().transpose(1, 3, 0, 2)[::-1]]
compare("mixed strides", [a, b], [T.tanh(a) * b], mixed)

edges = np.array([-np.inf, -2, -1e-40, -0.0, 0, 1e-40, 3, np.inf, np.nan], "float32")
np.testing.assert_array_equal(T.sgn(a).eval({a: edges.reshape(1, 1, 1, -1)}).ravel(), np.sign(edges))

for dtype in ("float32", "float64"):
    draws = [
        theano.function(
            [], rng_mrg.MRG_RandomStreams(5).uniform((3000,), dtype=dtype, nstreams=7), mode=mode
        )()
        for mode in (None, PYTHON)
    ]
    np.testing.assert_allclose(draws[0], draws[1], rtol=2e-7 if dtype == "float32" else 0)

# With OpenMP's pool, this child would hang.
if os.fork() == 0:
    signal.alarm(60)
    again()
    os._exit(0)
assert os.wait()[1] == 0

with open(os.path.join(theano.__path__[0], "tensor/nnet/c_code/corr_gemm.c")) as source:
    assert "EACH_SAMPLE(batchSize" in source.read()
assert "std::sort" not in inspect.getsource(elemwise_cgen)
assert "npy_uint32" in inspect.getsource(rng_mrg.mrg_uniform)
assert "isnan" not in inspect.getsource(theano.scalar.Sgn)
print(json.dumps(errors))
