"""Lets a project's code build its model, and stops it before it trains that or loads other weights."""

from __future__ import absolute_import

import functools
import sys
from contextlib import contextmanager

from ... import MYPY
from . import statements
from .script import Built

if MYPY:
    from typing import Any, Iterator, List, Tuple  # noqa: F401

    Change = Tuple[Any, str, Any]


unloaded = []  # type: List[Any]  # The Keras models that the code wanted to give other weights.
_OPTIMISERS = ("SGD", "RMSprop", "Adagrad", "Adadelta", "Adam", "Adamax", "Nadam")


def _nothing(*arguments, **options):
    # type: (*Any, **Any) -> None
    pass


def _skip_loading(model, *arguments, **options):
    # type: (Any, *Any, **Any) -> None
    unloaded.append(model)


def _stop(model, *arguments, **options):
    # type: (Any, *Any, **Any) -> None
    raise Built(model)


def _of_keras(keras, may_load):
    # type: (Any, bool) -> Iterator[Change]
    # TensorFlow 2 gives a model its base classes for graphs only as it makes one.
    made = type(keras.models.Sequential()).__mro__
    for kind in {base for name in ("Model", "Graph") for base in made + _bases(keras.models, name)}:
        for name in vars(kind):
            if statements.USES.match(name):
                yield kind, name, _stop
            elif name == "compile" or (name == "load_weights" and not may_load):
                yield kind, name, _nothing if name == "compile" else _skip_loading
    # TensorFlow 2's optimisers cannot be made in a graph, and each release has its own keywords for them.
    owners = [keras, getattr(sys.modules.get("tensorflow"), "keras", keras)]
    for kind in {getattr(one.optimizers, name, object) for one in owners for name in _OPTIMISERS} - {object}:
        if "__init__" in vars(kind):
            yield kind, "__init__", _nothing
    if hasattr(keras.layers, "LeakyReLU"):
        yield keras.layers.LeakyReLU, "__init__", _with_slope(vars(keras.layers.LeakyReLU)["__init__"])
    # An application, such as VGG16, would download the weights that the user's then replace.
    for name, module in list(sys.modules.items()):
        if name.startswith(("keras", "tensorflow.python.keras")) and "get_file" in vars(module or sys):
            yield module, "get_file", _without_weights(module.get_file, may_load)


def _with_slope(original):
    # type: (Any) -> Any
    """Authors who keep their code running have given `alpha` its name of Keras 3."""

    @functools.wraps(original)
    def initialise(self, *arguments, **options):
        # type: (Any, *Any, **Any) -> None
        slope = [options.pop("negative_slope")] if "negative_slope" in options else []
        original(self, *(slope or arguments), **options)

    return initialise


def _bases(module, name):
    # type: (Any, str) -> Any
    return getattr(module, name, object).__mro__


def _without_weights(get_file, may_load):
    # type: (Any, bool) -> Any
    def get(fname, *arguments, **options):
        # type: (str, *Any, **Any) -> Any
        return fname if fname.endswith(".h5") and not may_load else get_file(fname, *arguments, **options)

    return get


def _of_theano(theano):
    # type: (Any) -> Iterator[Change]
    original = theano.function

    def function(inputs, outputs=None, mode=None, updates=None, *arguments, **options):
        # type: (Any, Any, Any, Any, *Any, **Any) -> Any
        """Compiling a training function takes minutes, and only its graph is needed."""
        return original(inputs, outputs, theano.Mode("py", None), updates, *arguments, **options)

    yield theano, "function", function


def _of_tensorflow(tf):
    # type: (Any) -> Iterator[Change]
    session = tf.Session.__mro__[1]
    original = session.run

    def run(self, fetches, feed_dict=None, *arguments, **options):
        # type: (Any, Any, Any, *Any, **Any) -> Any
        if feed_dict:
            raise Built(self.graph)
        return original(self, fetches, feed_dict, *arguments, **options)

    yield session, "run", run
    yield tf.train.Saver, "restore", _nothing


@contextmanager
def patched(kerases, backend, may_load):
    # type: (List[Any], str, bool) -> Iterator[None]
    """With `may_load`, the code loads the weights itself."""
    changes = [change for keras in kerases for change in _of_keras(keras, may_load)]
    if backend == "theano":
        changes += _of_theano(sys.modules["theano"])
    elif backend == "tensorflow" and not (kerases or may_load):
        from ..frozen_graph import tf

        changes += _of_tensorflow(tf)
    before = [(owner, name, vars(owner)[name]) for owner, name, _ in changes]
    for change in changes:
        setattr(*change)
    try:
        yield
    finally:
        for change in reversed(before):
            setattr(*change)
