"""Theano code that counted on its author's back end or precision."""

import pytest
from support.projects import write
from support.shards import each

UNUSED = """
import pickle, theano
from theano.sandbox.cuda import GpuOp, CudaNdarray
from theano.sandbox.cuda.basic_ops import gpu_alloc
from theano.sandbox.cuda.fftconv import conv2d_fft
class Layer(GpuOp):
    pass
try:
    import fast
except ImportError:
    print("its own way")
try:
    pickle.loads(b"ctheano.sandbox.cuda.type\\nCudaNdarray_unpickler\\n.")
except ImportError:
    print(isinstance(1, CudaNdarray))
conv2d_fft(1, 2)
"""
MIXED = """
import json, numpy, theano, theano.tensor as T
count, total = T.lscalar(), theano.shared(numpy.float32(1))
step = lambda state: ([state + 1.0 / count, state * count], theano.scan_module.until(state > 1.4))
(states, products), _ = theano.scan(step, None, [total, None], n_steps=9)
(_, quarters), _ = theano.scan(lambda a, b: (a / count, b / count), None, [total, total], n_steps=1)
run = theano.function([count], [states, products, quarters], updates={total: total / count})
x = T.vector()
total.set_value(numpy.float64(1))
assert theano.function([x], x.sum())(numpy.array([0.1, 0.2])) == numpy.float32(0.1) + numpy.float32(0.2)
try:
    theano.function([x], x, allow_input_downcast=False)(numpy.array([0.1]))
except TypeError:
    found = run(4)
print(json.dumps([[one.tolist(), one.dtype.name] for one in found + [total.get_value()]]))
"""
# Old releases of Keras pass on only the options that these signatures name.
INSPECTED = """
import inspect, numpy, theano, theano.tensor as T
assert {"name", "mode", "on_unused_input"} <= set(inspect.getargspec(theano.function).args)
assert "filter_dilation" in inspect.getargspec(T.nnet.conv2d).args
count, total = T.lscalar(), theano.shared(numpy.float32(1))
theano.function([count], [], None, [(total, total / count)])(2)
_, updates = theano.scan(lambda by: {total: total / by}, non_sequences=count, n_steps=2)
theano.function([count], [], updates=updates)(2)
print(total.get_value())
"""


def check(containers, image, folder):
    files = {
        "unused.py": UNUSED,
        "fast.py": "from theano.sandbox.cuda.blas import GpuCorrMM",
        "mixed.py": MIXED,
        "inspected.py": INSPECTED,
    }
    mounts = {"/work": write(folder, files)}
    done = containers.run(image, "theano-cpu", "python", "unused.py", mounts=mounts)
    assert done.expect(1, "conv2d_fft is part of the old GPU back end").out == "its own way\nFalse\n"
    done = containers.run(image, "theano-cpu", "python", "mixed.py", mounts=mounts).expect(0)
    values, kinds = zip(*done.json, strict=True)
    assert values == ([1.25, 1.5, 1.75], [4, 5, 6], [0.25], 0.25)
    assert kinds == ("float32", "float64", "float32", "float32")
    assert done.err.count("they are rounded") == 1
    assert (
        containers.run(image, "theano-cpu", "python", "inspected.py", mounts=mounts).expect(0).json == 0.125
    )


def test_unused_imports_pass_and_states_are_rounded(containers, image, tmp_path):
    check(containers, image, tmp_path)


@pytest.mark.parametrize("name", each(["cuda10.0-cudnn7-py27", "cuda11.8-cudnn8"]))
def test_the_same_on_other_pythons(containers, build, name, tmp_path):
    check(containers, build("--stack", name), tmp_path)
