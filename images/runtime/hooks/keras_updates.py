"""Makes the updates of a Keras function on TensorFlow read the old values, as they do on Theano."""

from __future__ import absolute_import

import sys
from contextlib import contextmanager

from .. import MYPY, journal

if MYPY:
    from typing import Any, Iterator, List  # noqa: F401

# TensorFlow's own Keras, from 1.9, from 1.4 and from 1.1.
_TF_KERAS = (
    "tensorflow.python.keras.backend",
    "tensorflow.python.keras._impl.keras.backend",
    "tensorflow.contrib.keras.python.keras.backend",
)


@contextmanager
def tf_keras():
    # type: () -> Iterator[None]
    yield
    for name in _TF_KERAS:
        install(sys.modules.get(name))


def install(backend):
    # type: (Any) -> None
    kind = getattr(backend, "GraphExecutionFunction", None) or getattr(backend, "Function", None)
    if kind is not None:
        # Keras inspects the constructor's signature, so that is not wrapped.
        kind.updates_op = property(_ordered_update, _set_update)
    kind = getattr(backend, "EagerExecutionFunction", None)
    if kind is not None and not hasattr(kind, "_create"):
        kind._create, kind.__init__ = vars(kind)["__init__"], _create_eagerly


def _create_eagerly(function, inputs, outputs, updates=None, name=None):
    # type: (Any, Any, Any, Any, Any) -> None
    """Under eager execution, the constructor copies the updates to a graph of their own, and runs that."""
    from tensorflow.python.ops import control_flow_ops, state_ops
    from tensorflow.python.util import nest

    wanted = [x for x in nest.flatten(outputs) if hasattr(x, "graph")]
    if wanted and updates and isinstance(updates, (list, tuple)):
        with wanted[0].graph.as_default() as graph:
            with graph.control_dependencies([getattr(x, "op", x) for x in wanted]):
                ops = [state_ops.assign(*x) if isinstance(x, tuple) else x for x in updates]
            ops = [getattr(x, "op", x) for x in ops]
            update = control_flow_ops.group(*[op for op in ops if hasattr(op, "graph")])
        ordered = _order(update, wanted, nest.flatten(inputs))
        updates = updates if ordered is update else [ordered]
    function._create(inputs, outputs, updates, name)


def _set_update(function, update):
    # type: (Any, Any) -> None
    function._update, function._orders = update, {}
    _ordered_update(function)  # The program may finalize the graph before its first call.


def _ordered_update(function):
    # type: (Any) -> Any
    """Return the op that runs the updates.

    It depends on the fetches and feeds, which callbacks change: a fetch that needs a replaced write would
    make it happen twice.
    """
    wanted = [x for x in list(function.outputs) + list(getattr(function, "fetches", ())) if x is not None]
    feeds = list(getattr(function, "feed_dict", None) or ())
    key = tuple(map(id, wanted + feeds))
    if key not in function._orders:
        # While the tensors are kept, no other object gets their ids.
        function._orders[key] = _order(function._update, wanted, feeds + list(function.inputs)), wanted, feeds
    return function._orders[key][0]


def _order(update, wanted, feeds):
    # type: (Any, List[Any], List[Any]) -> Any
    from . import tensorflow_order

    graph = getattr(update, "graph", None)  # Eager execution has none.
    if graph is None or graph.finalized:
        return update
    elements = [graph.as_graph_element(getattr(x, "values", x)) for x in wanted]  # It may be sparse.
    results = [getattr(x, "op", x) for x in elements]
    if set(update.control_inputs) <= set(results):
        return update
    with graph.as_default():
        ordered = tensorflow_order.ordered(update, results, {str(getattr(x, "name", x)) for x in feeds})
    if ordered is not update:
        journal.repair("keras-ordered-updates")
    return ordered
