"""Corrects the masked loops of Keras 2.2.4 on TensorFlow, which repeat a state in place of the output."""

from __future__ import absolute_import

import functools
import sys

from .. import MYPY, journal
from . import keras_arrays, keras_layers, keras_states

if MYPY:
    from typing import Any, List, Sequence, Tuple  # noqa: F401

_OUTPUT_IS_FIRST_STATE = ("SimpleRNNCell", "GRUCell", "LSTMCell", "ConvLSTM2DCell")


def install(backend):
    # type: (Any) -> None
    original = backend.rnn

    @functools.wraps(original)
    def rnn(step_function, inputs, initial_states, go_backwards=False, mask=None, *more, **options):
        # type: (Any, Any, Sequence[Any], bool, Any, *Any, **Any) -> Any
        layer = keras_layers.calling_layer() if mask is not None else None
        cell = getattr(layer, "cell", None)
        if layer is None or cell is None or layer.unroll or type(cell).__name__ in _OUTPUT_IS_FIRST_STATE:
            return original(step_function, inputs, initial_states, go_backwards, mask, *more, **options)
        journal.repair("keras-masked-output")
        first = initial_states[0]
        size = getattr(cell, "output_size", None)
        if isinstance(size, int) and backend.int_shape(first)[-1] not in (size, None):
            switch, start = None, backend.tile(backend.zeros_like(first[:, :1]), (1, size))
        else:
            # Weights are loaded after the graph is built, and only they tell which output was learnt.
            if keras_states.SWITCH not in vars(layer):
                variable = sys.modules["tensorflow"].Variable
                vars(layer)[keras_states.SWITCH] = variable(
                    keras_states.gives_state(layer) * 1.0, False, dtype=first.dtype.base_dtype
                )
            switch = vars(layer)[keras_states.SWITCH]
            start = switch * first

        def step(values, states):
            # type: (Any, Sequence[Any]) -> Tuple[Any, List[Any]]
            output, new = step_function(values, states[1:])
            if switch is not None and output is not new[0]:
                keras_arrays.install()  # Few programs get here, and the others should not pay for it.
            return output, [output if switch is None else switch * new[0] + (1 - switch) * output] + list(new)

        states = [start] + list(initial_states)
        last, outputs, states = original(step, inputs, states, go_backwards, mask, *more, **options)
        return last, outputs, states[1:]

    backend.rnn = rnn
