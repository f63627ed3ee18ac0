"""The checks of one mode. Each returns its row's fields, or raises."""

from __future__ import absolute_import, division

import json
import os
import platform
import re
import subprocess
import sys
import uuid
from importlib import import_module

import numpy as np

from .. import MYPY, manifest
from . import reference
from .reference import Wrong

if MYPY:
    from typing import Any, Callable, Dict, List, Sequence, Tuple  # noqa: F401

    from .backend import (
        Array,  # noqa: F401
        Backend,  # noqa: F401
        Computation,  # noqa: F401
    )

    Row = Dict[str, Any]


def _random(*shapes):
    # type: (*Tuple[int, ...]) -> List[Array]
    random = np.random.RandomState(1)
    return [random.uniform(-0.5, 0.5, shape).astype("float32") for shape in shapes]


def _row(backend, got, expected, computation):
    # type: (Backend, Sequence[Array], Sequence[Array], Computation) -> Row
    error = reference.compare([np.asarray(array) for array in got], expected, backend.tolerance)
    return {"error": error, "evidence": "%s; error %.0e" % (backend.prove(computation), error)}


def _against(backend, name, arrays, truth):
    # type: (Backend, str, List[Array], Callable[..., List[Array]]) -> Row
    computation = getattr(backend.ops, name)(*arrays)
    return _row(backend, computation.run(), truth(*reference.wide(arrays)), computation)


def versions(backend):
    # type: (Backend) -> Row
    image = manifest.load()
    found = ["Python " + platform.python_version()]
    if not platform.python_version().startswith(image["python"] + "."):
        raise Wrong("%s, but the stack has %s" % (found[0], image["python"]))
    names = [backend.name, "numpy"]
    if backend.name in image["keras_backends"]:
        from . import models

        if backend.name != models.BACKEND:
            raise Wrong("Keras runs on %s" % models.BACKEND)
        names = [backend.name, "keras", "numpy", "h5py"]
    for name in names:
        # PyTorch adds its CUDA to its version, and some builds their number.
        module = import_module("torch" if name == "pytorch" else name)
        version = re.split(r"\+|\.post", module.__version__.strip())[0]
        locked = image["versions"][backend.name].get(name)
        if locked and version != locked:
            raise Wrong("%s is %s, but the lock has %s" % (name, version, locked))
        found.append("%s %s" % (name, version))
    if backend.name == "tensorflow" and image.get("bridge"):
        found.append(_bridge_version(image["versions"]["tensorflow"]["bridge"]))
    return {"evidence": ", ".join(found)}


def _bridge_version(locked):
    # type: (str) -> str
    from ..bridge import library, sessions

    with import_module("tensorflow").Session() as session:
        if not isinstance(session._session, sessions.Session):
            raise Wrong("Sessions do not run through the bridge; unset DLSTRATA_BRIDGE")
    version = str(library.api.Version().decode())
    if version != locked:
        raise Wrong("the bridge's TensorFlow is %s, but the lock has %s" % (version, locked))
    return "on the kernels of TensorFlow " + version


def exp_input():
    # type: () -> Array
    return np.random.RandomState(22).rand(10 * 30 * 768).astype("float32")


def exp(backend):
    # type: (Backend) -> Row
    return _against(backend, "exp", [exp_input()], lambda x: [np.exp(x)])


def matmul(backend):
    # type: (Backend) -> Row
    """Multiply a small pair of matrices, and then a pair large enough for the library's real kernels."""
    numbers = np.arange(1, 7, dtype="float32")
    _against(backend, "matmul", [numbers.reshape(2, 3), numbers.reshape(3, 2)], lambda a, b: [a.dot(b)])
    # The reference uses einsum, since dot would rely on the BLAS that is being checked.
    return _against(
        backend, "matmul", _random((192, 256), (256, 160)), lambda a, b: [np.einsum("ij,jk", a, b)]
    )


def conv2d(backend):
    # type: (Backend) -> Row
    return _against(
        backend, "conv2d", _random((4, 3, 14, 12), (8, 3, 3, 3)), lambda x, w: [reference.conv2d(x, w)]
    )


def pool(backend):
    # type: (Backend) -> Row
    return _against(backend, "max_pool", _random((4, 3, 12, 10)), lambda x: [reference.max_pool(x)])


def rnn(backend):
    # type: (Backend) -> Row
    return _against(
        backend, "rnn", _random((6, 4, 5), (5, 7), (7, 7)), lambda *arrays: [reference.rnn(*arrays)]
    )


def gradients(backend):
    # type: (Backend) -> Row
    return _against(backend, "gradients", _random((2, 2, 6, 7), (3, 2, 3, 3)), _true_gradients)


def _true_gradients(*arrays):
    # type: (*Array) -> List[Array]
    return reference.gradients(lambda x, w: np.tanh(reference.conv2d(x, w)).sum(), list(arrays))


def sgd_step(backend):
    # type: (Backend) -> Row
    arrays = _random((2, 2, 6, 7), (3, 2, 3, 3))
    return _against(backend, "sgd_step", arrays, lambda x, w: [w - 0.5 * _true_gradients(x, w)[1]])


def fused_lstm(backend):
    # type: (Backend) -> Row
    arrays = _random((4, 3, 6), (6, 20), (5, 20), (20,))
    return _against(backend, "lstm", arrays, lambda *wide: [reference.lstm(*wide)])


def old_behaviours(backend):
    # type: (Backend) -> Row
    """Run the probes of the release that the image imitates, or else those of 0.4."""
    release = backend.ops.WRITTEN_FOR or "0.4"
    command = [sys.executable, "-m", "dlstrata_runtime.old_pytorch", "--json"]
    output = subprocess.Popen(command + [release], stdout=subprocess.PIPE).communicate()[0]
    probes = json.loads(output.decode())["probes"]
    wrong = [probe["name"] for probe in probes if not probe["passed"]]
    if wrong:
        raise Wrong("these differ from PyTorch %s: %s" % (release, ", ".join(wrong)))
    return {"evidence": "%d probes behave as on PyTorch %s" % (len(probes), release)}


def fft(backend):
    # type: (Backend) -> Row
    return _against(backend, "fft", _random((4, 64)), lambda x: [np.fft.rfft(x).real, np.fft.rfft(x).imag])


def cholesky(backend):
    # type: (Backend) -> Row
    (root,) = _random((24, 24))
    matrix = root.dot(root.T) + np.eye(24, dtype="float32")
    return _against(backend, "cholesky", [matrix], lambda a: [np.linalg.cholesky(a)])


def _predicts(backend, model, weights):
    # type: (Backend, Any, List[Array]) -> Row
    from . import models

    (images,) = _random((6, 8, 8, 2))
    output = np.reshape(model.predict_on_batch(images), (len(images), -1))  # Keras 0.3 puts it in a list.
    expected = models.small_in_numpy(*reference.wide([images] + models.portable(weights)))
    row = _row(backend, [output], [expected], backend.ops.of_keras(model, images))
    return dict(row, output=np.asarray(output)[0].tolist())


def fixed_weights(backend):
    # type: (Backend) -> Row
    from . import models

    model = models.small()
    return _predicts(backend, model, model.get_weights())


def train_step(backend):
    # type: (Backend) -> Row
    """One step of plain SGD must move each weight by its gradient."""
    import keras

    from . import models

    (images,), labels = _random((6, 8, 8, 2)), np.eye(4, dtype="float32")[[0, 1, 2, 3, 0, 0]]

    def loss(*weights):
        # type: (*Array) -> Any
        return -np.log(
            (models.small_in_numpy(images.astype("float64"), *weights) * labels).sum(axis=1)
        ).mean()

    model = models.small()
    model.compile(keras.optimizers.SGD(1.0), "categorical_crossentropy")
    before = reference.wide(models.portable(model.get_weights()))
    reported = np.ravel(model.train_on_batch(images, labels))[0]
    moves = [old - new for old, new in zip(before, models.portable(model.get_weights()))]
    expected = [loss(*before)] + reference.gradients(loss, before)
    return _row(backend, [reported] + moves, expected, backend.ops.of_keras(model, images))


def save_load(backend):
    # type: (Backend) -> Row
    from . import models

    model = models.small()
    loaded = models.reloaded(model, "model.h5")
    os.remove("model.h5")
    return {k: v for k, v in _predicts(backend, loaded, model.get_weights()).items() if k != "output"}


def lstm(backend):
    # type: (Backend) -> Row
    return _gated(backend, "LSTM", 4, reference.lstm)


def gru(backend):
    # type: (Backend) -> Row
    return _gated(backend, "GRU", 3, reference.gru)


def _gated(backend, kind, gates, truth):
    # type: (Backend, str, int, Callable[..., Array]) -> Row
    from . import models

    arrays = _random((3, 4, 6), (6, 5 * gates), (5, 5 * gates), (5 * gates,))
    model = models.gated(kind, arrays[1:], unroll=backend.mode.device == "opencl")  # OpenCL has no scan.
    output = np.reshape(model.predict_on_batch(arrays[0]), (3, 4, 5))
    expected = truth(*reference.wide([arrays[0].swapaxes(0, 1)] + arrays[1:])).swapaxes(0, 1)
    return _row(backend, [output], [expected], backend.ops.of_recurrent(model, arrays[0]))


def blas(backend):
    # type: (Backend) -> Row
    """Compiles a module that no cache can hold, so that the compiler and the link to BLAS are really used."""
    theano = backend.ops.theano
    if not theano.config.blas.ldflags:
        raise Wrong("blas.ldflags is empty, so Theano would use NumPy's C API")
    code = "/* %s */" % uuid.uuid4().hex

    class FreshDot(theano.tensor.blas.Dot22):  # type: ignore[name-defined, misc]
        def c_code(self, *arguments):
            # type: (*Any) -> str
            return code + str(theano.tensor.blas.Dot22.c_code(self, *arguments))

        def c_code_cache_version(self):
            # type: () -> Tuple[()]
            return ()

    left, right = _random((8, 9), (9, 7))
    x, y = theano.tensor.fmatrices("x", "y")
    function = theano.function([x, y], FreshDot()(x, y), mode=theano.Mode("c", None))
    reference.compare(
        [function(left, right)], [np.einsum("ij,jk", *reference.wide([left, right]))], backend.tolerance
    )
    return {"evidence": "g++ built Dot22 with %s" % theano.config.blas.ldflags}


def glm(backend):
    # type: (Backend) -> Row
    from . import bayes

    return {"evidence": bayes.Regression(backend).sample()}
