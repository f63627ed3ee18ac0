"""Wraps the frameworks' imports, to apply the user's settings and to stop a fall-back to the CPU.

Every Python process in the image loads this file, so it imports the rest only when a framework comes.
"""

import os
import sys

from .. import MYPY

if MYPY:
    from typing import Any, Callable, Optional, Set, Tuple  # noqa: F401

# module -> (file, context manager around its import)
_HOOKS = {
    "theano": ("on_theano", "theano"),
    "theano.configparser": ("on_theano", "configparser"),
    "theano.gpuarray": ("on_theano", "gpuarray"),
    "theano.gpuarray.dnn": ("rnn_headers", "dnn"),
    "theano.gpuarray.type": ("theano_gpu", "types"),
    "theano.tensor.signal": ("on_theano", "signal"),
    "lasagne.layers.dnn": ("theano_old_cuda", "lasagne"),
    "lasagne.layers.corrmm": ("theano_old_cuda", "lasagne"),
    "pygpu": ("theano_gpu", "pygpu"),
    "tensorflow": ("on_tensorflow", "tensorflow"),
    "tensorflow.contrib": ("on_tensorflow", "contrib"),
    "tensorflow.python.keras.backend": ("keras_updates", "tf_keras"),
    "tensorflow.python.keras._impl.keras.backend": ("keras_updates", "tf_keras"),
    "tensorflow.contrib.keras.python.keras.backend": ("keras_updates", "tf_keras"),
    "cntk": ("on_cntk", "cntk"),
    "cntk.cntk_py_init": ("on_cntk", "start_checks"),
    "torch": ("on_pytorch", "torch"),
    "keras": ("on_keras", "keras"),
    "pymc3.sampling": ("on_pymc3", "sampling"),
    "matplotlib": ("no_screen", "matplotlib"),
    "matplotlib.pyplot": ("no_screen", "pyplot"),
    "cv2": ("no_screen", "opencv"),
    "tqdm.notebook": ("no_screen", "progress_bars"),
    "tqdm._tqdm_notebook": ("no_screen", "progress_bars"),
    "pyglet": ("virtual_screen", "pyglet"),
    "pygame": ("virtual_screen", "pygame"),
    "tensorflow.python.training.saver": ("checkpoints", "state_reader"),
    "tensorflow.python.training.checkpoint_management": ("checkpoints", "state_reader"),
    "IPython.core.interactiveshell": ("colab", "ipython"),
}
# module -> (file whose `make` stands in for it, pattern of the line that imports it)
_COLAB = ("colab_module", r"(from|import) +google(\.| +import +)colab\b")
_PLAIDML = ("plaidml_module", r"(from|import) +plaidml\b")
_STAND_INS = {"google": _COLAB, "google.colab": _COLAB, "plaidml": _PLAIDML, "plaidml.keras": _PLAIDML}


def _hook(name):
    # type: (str) -> Optional[Tuple[str, str]]
    """A framework that is only one of a project's packages is no backend, and is left as it is."""
    from .. import manifest

    if name == "torch" and "pytorch" not in manifest.load()["backends"]:
        return None
    if name.partition(".")[0] in ("keras", "tensorflow") and manifest.load()["backends"] == ["pytorch"]:
        return ("tensorflow_helper", "tensorflow") if name == "tensorflow" else None
    return _HOOKS[name]


class _Finder(object):
    def __init__(self):
        # type: () -> None
        self._busy = set()  # type: Set[str]

    def _plainly(self, name, action):
        # type: (str, Callable[[], Any]) -> Any
        self._busy.add(name)
        try:
            return action()
        finally:
            self._busy.discard(name)

    def _hooked(self, name, action):
        # type: (str, Callable[[], Any]) -> None
        from importlib import import_module

        from .guard import stopping

        hook = _hook(name)
        if hook is None:
            action()
            return
        with stopping(), getattr(import_module("." + hook[0], __name__), hook[1])():
            action()

    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> Any
        if name not in _HOOKS or name in self._busy:
            return None
        from importlib.util import find_spec

        if name == "keras" and _hook(name):
            from . import on_keras

            on_keras.put_own_keras_first()
        spec = self._plainly(name, lambda: find_spec(name))
        if spec is not None and spec.origin and spec.origin.endswith(".py"):
            execute = spec.loader.exec_module
            spec.loader.exec_module = lambda module: self._hooked(name, lambda: execute(module))
        return spec

    # Python 2.7's protocol.

    def find_module(self, name, path=None):
        # type: (str, Any) -> Optional[_Finder]
        if name not in _HOOKS or name in self._busy:
            return None
        import pkgutil

        return self if self._plainly(name, lambda: pkgutil.find_loader(name)) else None

    def load_module(self, name):
        # type: (str) -> Any
        self._hooked(name, lambda: self._plainly(name, lambda: __import__(name)))
        return sys.modules[name]


class _StandInFinder(object):
    """It comes last, so it serves only what nothing else has."""

    def find_module(self, name, path=None):
        # type: (str, Any) -> Optional[_StandInFinder]
        if name not in _STAND_INS:
            return None
        from .colab import is_unconditional

        return self if is_unconditional(_STAND_INS[name][1]) else None

    def load_module(self, name):
        # type: (str) -> Any
        from importlib import import_module

        return sys.modules.setdefault(name, import_module("." + _STAND_INS[name][0], __name__).make(name))


def install():
    # type: () -> None
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
        sys.meta_path.append(_StandInFinder())  # type: ignore[arg-type]
        _put_home_last()
        if os.getuid():
            from . import user_name

            user_name.install()
        _act_as_on_windows()
        _keep_to_the_job()
        if os.environ.get("DLSTRATA_PYTORCH_AS"):
            from . import on_pytorch

            on_pytorch.at_start()


def _keep_to_the_job():
    # type: () -> None
    # Without the entrypoint's mark, the image was started by hand, or a script has emptied the environment.
    if "DLSTRATA_CARDS" in os.environ or (
        "DLSTRATA_PID" not in os.environ and os.path.isdir("/.singularity.d/libs")
    ):
        from . import job_cards

        job_cards.install()


def _act_as_on_windows():
    # type: () -> None
    paths, encoding = (
        os.environ.get("DLSTRATA_WINDOWS_PATHS", "0") or "0",
        os.environ.get("DLSTRATA_ENCODING"),
    )
    if paths == "0" and not encoding:
        return
    from . import as_on_windows, guard

    with guard.stopping():
        if encoding:
            as_on_windows.default_encoding(encoding)
        if paths != "0":
            as_on_windows.paths_and_listings(paths == "backslashes")


def _put_home_last():
    # type: () -> None
    """Keep the packages in a mounted home, as under Apptainer, from hiding the image's."""
    site = vars(sys.modules.get("site", sys))
    home = site.get("USER_SITE")
    if not home or home not in sys.path:
        return
    # Python adds the image's site-packages just before it runs this, so all in between came from the home.
    start, end = sys.path.index(home), len(sys.path)
    end = next((i for i in range(start, end) if sys.path[i].startswith((sys.prefix, "/opt/dlstrata"))), end)
    sys.path[start:] = sys.path[end:] + sys.path[start:end]
    # A .pth file there may have set up a namespace, such as `google`, that points to it alone.
    for name, module in list(sys.modules.items()):
        if any(path.startswith(home) for path in getattr(module, "__path__", ())):
            del sys.modules[name]
