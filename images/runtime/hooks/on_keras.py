"""Keras: the chosen backend, and the user's keras.json even where Keras would not read it."""

import json
import os
import sys
from contextlib import contextmanager
from importlib import import_module

from .. import MYPY, journal, paths, versions
from ..devices import settings
from . import guard

if MYPY:
    from typing import Any, Iterator  # noqa: F401

_PRIVATE = paths.HOME + "/private"


def _under_tensorflow():
    # type: () -> bool
    """Tell whether TensorFlow 2 is importing its own Keras, which it does whatever the chosen backend."""
    frame = sys._getframe()  # type: Any
    while frame and not frame.f_globals.get("__name__", "").startswith("tensorflow."):
        frame = frame.f_back
    return bool(frame)


def put_own_keras_first():
    # type: () -> None
    """Put the backend's private Keras on the path, in stacks where no single Keras supports every backend."""
    if os.path.isdir(_PRIVATE) and not _under_tensorflow():
        with guard.stopping():
            folder = os.path.join(_PRIVATE, guard.choose().backend)
        if os.path.isdir(folder) and folder not in sys.path:
            # It goes after the script's folder and PYTHONPATH, as an installed package would.
            site = next(
                (i for i, path in enumerate(sys.path) if path.endswith("site-packages")), len(sys.path)
            )
            sys.path.insert(site, folder)


def _correct(module, backend):
    # type: (Any, str) -> None
    # Earlier releases run only on Theano here, and later ones are TensorFlow's own.
    if (1, 0) <= versions.series("keras") < (2, 4):
        from . import keras_kernels

        keras_kernels.install()
    # The stacks with TensorFlow 1 add this argument.
    is_edited = backend == "tensorflow" and (1, 1) <= versions.series("keras") < (2, 4)
    if is_edited and "gate_gradients" in str(module.gradients.__code__.co_consts):
        journal.repair("keras-gate-gradients")
    if is_edited:
        from . import keras_updates

        keras_updates.install(sys.modules["keras.backend.tensorflow_backend"])
    if backend == "tensorflow" and (2, 0) <= versions.series("keras") < (2, 4):
        from . import on_tensorflow, tensorflow_pins

        tensorflow_pins.serve_multi_gpu_model("keras", sys.modules["keras.utils"], on_tensorflow.ON_CPU[0])
    if (2, 0) <= versions.series("keras") < (2, 4):
        from . import keras_files, keras_metrics, keras_states

        keras_files.install()
        if sys.modules["keras"].__version__ in keras_metrics.RELEASES:
            keras_metrics.install(sys.modules["keras.metrics"], module)
        if backend == "cntk":
            from . import keras_on_cntk

            keras_on_cntk.install(module)
        elif backend == "theano":
            from . import keras_on_theano

            keras_on_theano.install(module)
        elif backend == "tensorflow" and keras_states.masks_with_first_state(
            sys.modules["keras"].__version__
        ):
            from . import keras_on_tensorflow

            keras_on_tensorflow.install(module)


@contextmanager
def keras():
    # type: () -> Iterator[None]
    if _under_tensorflow():
        yield
        return
    backend = guard.choose().backend
    config = dict(settings.keras_json(os.environ), backend=backend)
    path = settings.keras_own_path(os.environ)
    existed, load = os.path.exists(path), json.load

    def load_cleanly(stream, *arguments, **options):
        # type: (Any, *Any, **Any) -> Any
        is_config = str(getattr(stream, "name", "")).endswith("keras.json")
        return config if is_config else load(stream, *arguments, **options)

    vars(json)["load"] = load_cleanly
    try:
        with guard.environment(KERAS_BACKEND=backend):
            yield
            module = import_module("keras.backend")  # Keras 0.3 would import it only later.
    finally:
        vars(json)["load"] = load
    for key in ("floatx", "epsilon", "image_dim_ordering", "image_data_format"):
        if key in config and hasattr(module, "set_" + key):
            getattr(module, "set_" + key)(config[key])
    _correct(module, backend)
    # Keras would save its defaults, with TensorFlow as the backend, and they would look like the user's
    # choice.
    if not existed and os.path.exists(path):
        try:
            os.remove(path)
        except OSError:  # A parallel job has already made it.
            pass
