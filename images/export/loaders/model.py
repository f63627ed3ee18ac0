"""What a loader gives, whatever the framework."""

from __future__ import absolute_import

from .. import MYPY, step

if MYPY:
    from typing import Any, Callable, List, Optional, Sequence, Tuple  # noqa: F401

    from .network import Network, Value  # noqa: F401

    Named = List[Tuple[str, Any]]


class Input(object):
    def __init__(self, name, dtype, shape):
        # type: (str, str, Optional[Sequence[Optional[int]]]) -> None
        self.name, self.dtype = name, dtype
        self.shape = None if shape is None else list(shape)  # The batch comes first. None is any size.
        self.tokens = 0  # If it indexes an embedding, that one's number of rows.
        self.one_hot = False
        self.is_mask = False  # If it says which steps of the sequences count.
        self.mask_value = None  # type: Optional[float]


class Framework(object):
    """Computes and writes the graph between any tensors of a model."""

    converter = ""

    def function(self, inputs, outputs):
        # type: (List[Any], List[Any]) -> Callable[[List[Any]], List[Any]]
        raise NotImplementedError

    def gradient(self, inputs, outputs, weights):
        # type: (List[Any], List[Any], List[Any]) -> Callable[[List[Any], List[Any]], List[Any]]
        """Return the function from the inputs and the outputs' gradients to the weights' gradients."""
        raise NotImplementedError

    def value(self, weight):
        # type: (Any) -> Any
        raise NotImplementedError

    def write(self, stem, inputs, outputs, weights=None):
        # type: (str, List[Any], List[Any], Optional[List[Any]]) -> None
        """Write the graph for the converter. With `weights` it is for training, and takes them as inputs."""
        raise NotImplementedError

    def declared(self, tensor):
        # type: (Any) -> Tuple[str, Optional[List[Optional[int]]]]
        """Return a tensor's type and its shape."""
        raise NotImplementedError


class Model(object):
    framework = Framework()
    inputs = []  # type: List[Input]
    input_tensors = []  # type: List[Any]
    outputs = []  # type: Named
    has_averages = False  # Whether its code keeps averages for inference, and may not have used them.
    check = None  # type: Optional[Callable[[List[Any]], None]]  # It may refuse the model, given a batch.
    _function = None  # type: Any

    def run(self, arrays):
        # type: (List[Any]) -> List[Any]
        """Compute the outputs in the framework itself."""
        if self._function is None:
            self._function = self.framework.function(self.input_tensors, self.tensors())
        return list(self._function(arrays))

    def tensors(self):
        # type: () -> List[Any]
        return [tensor for _, tensor in self.outputs]

    def write(self, stem):
        # type: (str) -> str
        """Write the graph for the converter, and return that converter's name."""
        self.framework.write(stem, self.input_tensors, self.tensors())
        return self.framework.converter

    def weights(self):
        # type: () -> List[Any]
        """Return the weights that training changes."""
        raise NotImplementedError

    def describe(self, network, inputs):
        # type: (Network, List[Value]) -> List[Value]
        """Add the model's layers to `network`, and return its outputs."""
        return self.describe_as_one(network, inputs)

    def describe_as_one(self, network, inputs):
        # type: (Network, List[Value]) -> List[Value]
        """Add the whole model as one traced layer."""
        given = list(zip(self.input_tensors, inputs))
        values = network.traced(self, "graph", "Graph", given, self.tensors(), self.weights())
        for (name, tensor), value in zip(self.outputs, values):
            network.watch(name, value, tensor)
        return values


def listed(values):
    # type: (Any) -> List[Any]
    return list(values) if isinstance(values, (list, tuple)) else [values]


def chosen(names, layers):
    # type: (List[str], Named) -> Named
    """Return the layers that --outputs names."""
    found = []
    for name in names:
        alike = [one for one in layers if one[0] == name]
        alike = alike or [one for one in layers if one[0].lower() == name.lower()]
        if not alike:
            known = ", ".join(layer for layer, _ in layers)
            raise step.Refusal("The model has no layer %s. For --outputs, choose from: %s." % (name, known))
        found.append(alike[0])
    return found
