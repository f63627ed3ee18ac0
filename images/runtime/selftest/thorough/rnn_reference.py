"""cuDNN's RNNs in float64 NumPy, from NVIDIA's equations, and the inputs that they are checked with."""

from __future__ import absolute_import, division

import numpy as np

from ... import MYPY
from .. import reference

if MYPY:
    from typing import Any, List, Optional, Sequence  # noqa: F401

    from ..backend import Array  # noqa: F401

# No two sizes are equal, so that an exchange of two axes cannot pass.
STEPS, BATCH, FEATURES, UNITS = 4, 2, 5, 3
_GATES = {"lstm": 4, "gru": 3, "tanh": 1, "relu": 1}


class Network(object):
    """A network with its inputs. A cell is one direction of one layer, and the forward one comes first.

    `matrices` and `biases` go cell by cell. Each has every gate's for the input, and then for the state.
    The gates are input, forget, new and output in an LSTM, and reset, update and new in a GRU.
    """

    def __init__(self, kind, layers, directions, lengths=None):
        # type: (str, int, int, Optional[List[int]]) -> None
        self.kind, self.layers, self.directions, self.lengths = kind, layers, directions, lengths
        self.mode = kind if kind in ("lstm", "gru") else "rnn_" + kind
        self.direction = "bidirectional" if directions == 2 else "unidirectional"
        self.gates, self.cells = _GATES[kind], layers * directions
        self._random = np.random.RandomState(5)
        widths = []  # type: List[int]
        for cell in range(self.cells):
            widths += [FEATURES if cell < directions else directions * UNITS] * self.gates
            widths += [UNITS] * self.gates
        self.matrices = [self._draw(UNITS, width) for width in widths]
        self.biases = [self._draw(UNITS) + (0.25 if kind == "relu" else 0) for _ in widths]
        self.inputs = self._draw(STEPS, BATCH, FEATURES)
        self.states = [self._draw(self.cells, BATCH, UNITS) for _ in range(2 if kind == "lstm" else 1)]
        # These are the gradients that arrive at the outputs and at the last states.
        self.slopes = [self._draw(STEPS, BATCH, directions * UNITS)]
        self.slopes += [self._draw(self.cells, BATCH, UNITS) for _ in self.states]

    def _draw(self, *shape):
        # type: (*int) -> Array
        return self._random.uniform(-0.6, 0.6, shape).astype("float32")

    def __str__(self):
        # type: () -> str
        return "%d %s layers%s" % (self.layers, self.direction, " of unequal lengths" if self.lengths else "")

    def packed(self):
        # type: () -> Array
        return packed(self.matrices + self.biases)

    def outputs(self):
        # type: () -> List[Array]
        """Return every step's output, and the last states."""
        return self._run(*reference.wide([self.packed(), self.inputs] + self.states))

    def gradients(self):
        # type: () -> List[Array]
        """Return the gradients for the packed weights, the inputs and the first states."""

        def cost(*arrays):
            # type: (*Array) -> Any
            return sum((result * slope).sum() for result, slope in zip(self._run(*arrays), self.slopes))

        return reference.gradients(cost, reference.wide([self.packed(), self.inputs] + self.states))

    def _run(self, weights, values, *states):
        # type: (Array, Array, *Array) -> List[Array]
        sizes = [self.gates * part.size for part in (self.matrices + self.biases)[:: self.gates]]
        parts = [part.reshape(self.gates * UNITS, -1).T for part in np.split(weights, np.cumsum(sizes)[:-1])]
        matrices, biases = parts[: 2 * self.cells], parts[2 * self.cells :]
        within = np.arange(STEPS)[:, None, None] < np.reshape(self.lengths or [STEPS] * BATCH, (-1, 1))
        last = [np.empty_like(state) for state in states]
        for layer in range(self.layers):
            halves = np.zeros((self.directions, STEPS, BATCH, UNITS))
            for backwards in range(self.directions):
                cell = layer * self.directions + backwards
                now = [state[cell] for state in states]
                from_inputs = values.dot(matrices[2 * cell]) + biases[2 * cell]
                for t in reversed(range(STEPS)) if backwards else range(STEPS):
                    from_state = now[0].dot(matrices[2 * cell + 1]) + biases[2 * cell + 1]
                    new = _step(self.kind, from_inputs[t], from_state, now)
                    now = [np.where(within[t], after, before) for after, before in zip(new, now)]
                    halves[backwards, t] = now[0] * within[t]
                for kept, state in zip(last, now):
                    kept[cell] = state
            values = np.concatenate(halves, axis=2)
        return [values] + last


def packed(parts):
    # type: (Sequence[Array]) -> Array
    return np.concatenate([np.ravel(part) for part in parts])


def _step(kind, from_input, from_state, states):
    # type: (str, Array, Array, List[Array]) -> List[Array]
    total = from_input + from_state
    if kind in ("tanh", "relu"):
        return [np.tanh(total) if kind == "tanh" else np.maximum(total, 0)]
    gates = reference.sigmoid(total)
    first, second, third, fourth = (slice(n * UNITS, (n + 1) * UNITS) for n in range(4))
    if kind == "gru":
        new = np.tanh(from_input[:, third] + gates[:, first] * from_state[:, third])
        return [(1 - gates[:, second]) * new + gates[:, second] * states[0]]
    memory = gates[:, second] * states[1] + gates[:, first] * np.tanh(total[:, third])
    return [gates[:, fourth] * np.tanh(memory), memory]
