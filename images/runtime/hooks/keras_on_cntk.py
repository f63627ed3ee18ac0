"""Corrects the parts of Keras's CNTK backend that give other numbers than Theano and TensorFlow."""

from __future__ import absolute_import, division

import functools
import sys

import cntk
import numpy as np

from .. import MYPY, journal
from . import keras_arrays, keras_layers, keras_padding, keras_states

if MYPY:
    from typing import Any, List, Sequence, Tuple  # noqa: F401


def install(backend):
    # type: (Any) -> None
    own = sys.modules["keras.backend.cntk_backend"]  # type: Any
    corrections = {
        "rnn": _rnn,
        "normalize_batch_in_training": _normalize_batch,
        "pool2d": _pool,
        "pool3d": _pool,
        "depthwise_conv2d": _without_dilation,
        "separable_conv2d": _without_dilation,
    }  # type: Any
    for name, correction in corrections.items():
        original = getattr(own, name)
        corrected = functools.wraps(original)(functools.partial(correction, own, original))
        setattr(own, name, corrected)
        setattr(backend, name, corrected)
    own.Function = _in_one_pass(own.Function)
    if keras_states.takes_last_state(sys.modules["keras"].__version__):
        keras_arrays.install()


def _rnn(
    own,  # type: Any
    original,  # type: Any
    step_function,  # type: Any
    inputs,  # type: Any
    initial_states,  # type: Sequence[Any]
    go_backwards=False,  # type: bool
    mask=None,  # type: Any
    constants=None,  # type: Any
    unroll=False,  # type: bool
    input_length=None,  # type: Any
):
    # type: (...) -> Any
    """Keras takes one of a loop's states for its output. So the real output is made that state."""
    options = (go_backwards, mask, constants, unroll, input_length)
    if unroll or not initial_states or own._get_dynamic_axis_num(inputs) == 0:
        return original(step_function, inputs, initial_states, *options)
    journal.repair("keras-loop-output")
    layer, count = keras_layers.calling_layer(), len(initial_states)
    takes_last = keras_states.takes_last_state(sys.modules["keras"].__version__)
    start, switch = own.zeros_like(initial_states[0]), None
    size = getattr(getattr(layer, "cell", None), "output_size", None)
    if isinstance(size, int) and start.shape[-1] != size:
        start = cntk.reduce_sum(start, axis=-1) + cntk.constant(0, (size,))
    if takes_last and layer is not None and start.shape == initial_states[-1].shape:
        keras_arrays.install()
        # Weights are loaded after the graph is built, and only they tell which output was learnt.
        switch = vars(layer).setdefault(keras_states.SWITCH, cntk.constant(0, (), np.float32))
        switch.value = np.asarray(keras_states.gives_state(layer), np.float32)
        start = switch * initial_states[-1]

    def with_output(states, output):
        # type: (Sequence[Any], Any) -> List[Any]
        return list(states) + [output] if takes_last else [output] + list(states)

    def without_output(states):
        # type: (Sequence[Any]) -> List[Any]
        return list(states[:count] if takes_last else states[1 : count + 1])

    def step(values, states):
        # type: (Any, Sequence[Any]) -> Tuple[Any, List[Any]]
        output, new = step_function(values, tuple(without_output(states)) + tuple(states[count + 1 :]))
        given = output if switch is None else switch * new[-1] + (1 - switch) * output
        # Keras closes the loop of each state, and fails on one that the step does not read.
        previous = states[count if takes_last else 0]
        return output, with_output(new[:count], given + 0 * cntk.reduce_mean(previous))

    last, outputs, states = original(step, inputs, with_output(initial_states, start), *options)
    return last, outputs, without_output(states)


def _normalize_batch(own, original, x, gamma, beta, reduction_axes, epsilon=1e-3):
    # type: (Any, Any, Any, Any, Any, List[int], float) -> Tuple[Any, Any, Any]
    """Keras drops the epsilon here, and does not correct the variance for the size of the sample."""
    journal.repair("keras-batch-norm")
    normalize = own.batch_normalization
    own.batch_normalization = lambda *arguments, **_: normalize(*arguments[:5], epsilon=epsilon)
    try:
        normalized, mean, variance = original(x, gamma, beta, reduction_axes, epsilon)
    finally:
        own.batch_normalization = normalize
    if type(keras_layers.calling_layer()).__module__.startswith("keras."):
        size = cntk.reshape(own.mean(own.sum(own.ones_like(x), list(reduction_axes))), ())
        variance = variance * size / (size - (1 + epsilon))
    return normalized, mean, variance


def _pool(own, original, x, pool_size, strides=None, padding="valid", data_format=None, pool_mode="max"):
    # type: (Any, Any, Any, Sequence[int], Any, str, Any, str) -> Any
    """With a wide padding, CNTK reads and writes outside the array. So the padding is added beforehand."""
    strides = strides or (1,) * len(pool_size)
    if padding != "same" or max(pool_size) < 4:
        return original(x, pool_size, strides, padding, data_format, pool_mode)
    journal.repair("keras-pool-padding")
    is_first = (data_format or sys.modules["keras.backend"].image_data_format()) == "channels_first"
    pattern, shares = [], np.ones(())
    for size, window, stride in zip(x.shape[1:] if is_first else x.shape[:-1], pool_size, strides):
        if size < 0:
            raise ValueError("On CNTK, a padded pooling window of 4 or more needs an input of fixed size.")
        before = keras_padding.padding_before("cntk", True, size, window, stride)
        pattern.append((before, max(window - 1 - (size - 1) % stride - before, 0)))
        starts = np.arange(0, size, stride) - before
        shares = np.multiply.outer(
            shares, (np.minimum(starts + window, size) - np.maximum(starts, 0)) / window
        )
    pattern = [(0, 0)] + pattern if is_first else pattern + [(0, 0)]
    filler = float(np.finfo(np.float32).min) if pool_mode == "max" else 0
    padded = cntk.pad(x, pattern, constant_value=filler)
    pooled = original(padded, pool_size, strides, "valid", data_format, pool_mode)
    shares = shares[None] if is_first else shares[..., None]
    return pooled if pool_mode == "max" else pooled / cntk.constant(shares.astype(x.dtype))


def _without_dilation(own, original, *arguments, **options):
    # type: (Any, Any, *Any, **Any) -> Any
    import inspect

    if tuple(inspect.getcallargs(original, *arguments, **options)["dilation_rate"]) != (1, 1):
        raise ValueError(
            "Keras on CNTK takes the dilation of a depthwise or separable convolution for its stride. "
            "Use the TensorFlow or the Theano backend."
        )
    return original(*arguments, **options)


def _in_one_pass(base):
    # type: (Any) -> Any
    class Function(base):  # type: ignore[misc]
        """Keras computed most metrics, moving averages and kept states only after the weights had moved."""

        def __init__(self, inputs, outputs, updates=(), **options):
            # type: (List[Any], List[Any], Sequence[Any], **Any) -> None
            base.__init__(self, inputs, outputs, updates, **options)
            self._count, self._targets = len(outputs), []  # type: int, List[Any]
            if self.trainer is None or not (self.metrics_func or self.unrelated_updates):  # type: ignore[has-type]
                return
            unrelated = self.unrelated_updates  # type: ignore[has-type]
            assignments = [one.owner for one in unrelated.outputs] if unrelated else []
            if any(one.op_name != "Assign" for one in assignments):
                return
            journal.repair("keras-one-pass")
            self._targets = [one.inputs[0] for one in assignments]
            more = [cntk.alias(one).output for one in list(outputs[2:]) + [a.inputs[1] for a in assignments]]
            model, learners = cntk.combine([outputs[0].output] + more), self.trainer.parameter_learners  # type: ignore[has-type]
            self.trainer = cntk.Trainer(model, tuple(outputs[:2]), list(learners))
            self.trainer_output += tuple(more)
            self.loss = cntk.combine(list(self.trainer_output))
            self.metrics_func = self.unrelated_updates = None

        def __call__(self, inputs):
            # type: (List[Any]) -> List[Any]
            results = base.__call__(self, inputs)  # type: List[Any]
            for target, value in zip(self._targets, results[self._count :]):
                variable = target.as_parameter() if target.is_parameter else target.as_constant()
                variable.value = np.reshape(value, target.shape)
            return results[: self._count]

    return Function
