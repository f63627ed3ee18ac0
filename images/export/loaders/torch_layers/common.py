"""The layers that Keras and Lasagne have in common, in PyTorch's terms."""

from __future__ import absolute_import

import numpy as np

from ... import MYPY
from ..network import Entry, filled, require

if MYPY:
    from typing import Any, Callable, Dict, List, Optional, Sequence, Tuple  # noqa: F401

    from ..network import Network, Value  # noqa: F401

    # For each axis, the padding before and after it. Where that depends on the size, there is a pair for each
    # remainder of the size by the stride.
    Padding = List[List[Tuple[int, int]]]


def compact(sizes):
    # type: (Sequence[Any]) -> Any
    return int(sizes[0]) if len(set(sizes)) == 1 else [int(one) for one in sizes]


def activated(net, value, name):
    # type: (Network, Value, str) -> Value
    if name == "softmax":
        return net.apply(name, value, dim=1 if value.is_moved else -1)
    return value if name == "linear" else net.apply(name, value)


def linear(net, value, kernel, bias):
    # type: (Network, Value, Any, Any) -> Value
    size_in, size_out = net.framework.value(kernel).shape
    state = {"weight": Entry([kernel], np.transpose)}
    return _with_bias(
        net, "Linear", net.plain(value), state, bias, in_features=size_in, out_features=size_out
    )


def _with_bias(net, kind, value, state, vector, part="", **settings):
    # type: (Network, str, Value, Dict[str, Entry], Any, str, **Any) -> Value
    if vector is None:
        return net.call(kind, [value], state, part, bias=False, **settings)
    return net.call(kind, [value], dict(state, bias=Entry([vector], np.ravel)), part, **settings)


def pad(net, value, pairs, filler=0.0):
    # type: (Network, Value, Sequence[Sequence[int]], Any) -> Value
    """Pad the last axes. A negative amount cuts."""
    amounts = [int(amount) for pair in reversed(pairs) for amount in pair]
    settings = {"value": filler} if filler else {}
    return net.apply("pad", value, pad=amounts, **settings) if any(amounts) else value


def _padded(net, value, padding, limits, filler):
    # type: (Network, Value, Padding, Sequence[float], Any) -> Tuple[Value, Dict[str, Any]]
    """Return the value and the layer's settings. The layer pads by itself if both sides get the same."""
    if any(len(set(pairs)) > 1 for pairs in padding):
        return net.apply("pad_by_size", value, pads=padding, **({"value": filler} if filler else {})), {}
    firsts = [pairs[0] for pairs in padding]
    if all(before == after <= limit for (before, after), limit in zip(firsts, limits)):
        return value, {"padding": compact([pair[0] for pair in firsts])} if np.any(firsts) else {}
    return pad(net, value, firsts, filler), {}


def convolution(net, value, kernel, bias, padding, strides, dilations, groups=1, part=""):
    # type: (Network, Value, Entry, Any, Padding, Sequence[int], Sequence[int], int, str) -> Value
    """The value has its channels first, and `kernel` makes PyTorch's kernel."""
    shape = kernel.make(*map(net.framework.value, kernel.sources)).shape
    value, settings = _padded(net, value, padding, [np.inf] * len(padding), 0)
    if max(shape[2:]) == 1 < max(strides):  # On a CPU, its gradient crashes PyTorch if the channels lie last.
        value = net.apply("contiguous", value)
    settings.update(in_channels=shape[1] * groups, out_channels=shape[0], kernel_size=compact(shape[2:]))
    usual = {"stride": compact(strides), "dilation": compact(dilations), "groups": groups}
    settings.update((name, one) for name, one in usual.items() if one != 1)
    return _with_bias(net, "Conv%dd" % len(padding), value, {"weight": kernel}, bias, part, **settings)


def transposed_convolution(net, value, kernel, bias, cuts, strides):
    # type: (Network, Value, Entry, Any, Sequence[Sequence[int]], Sequence[int]) -> Value
    """`cuts` has how much of the full result goes before and after each axis. A negative one extends it."""
    shape = kernel.make(*map(net.framework.value, kernel.sources)).shape
    settings = {"in_channels": shape[0], "out_channels": shape[1], "kernel_size": compact(shape[2:])}
    extra = [max(before - after, 0) for before, after in cuts]
    require(all(more < stride for more, stride in zip(extra, strides)))
    usual = {"padding": compact([before for before, _ in cuts]), "output_padding": compact(extra)}
    settings.update({name: one for name, one in usual.items() if one}, stride=compact(strides))
    made = _with_bias(net, "ConvTranspose%dd" % len(cuts), value, {"weight": kernel}, bias, **settings)
    return pad(net, made, [(0, min(before - after, 0)) for before, after in cuts])


def flipped(kernel, flips):
    # type: (Any, bool) -> Any
    """Theano convolves. PyTorch correlates, which is the same with the kernel reversed."""
    return kernel[(slice(None),) * 2 + (slice(None, None, -1),) * (kernel.ndim - 2)] if flips else kernel


def pooling(net, value, mode, window, strides, padding, keeps_rest=False):
    # type: (Network, Value, str, Sequence[int], Sequence[int], Padding, bool) -> Value
    """The modes are Theano's. With `keeps_rest`, a last window may be incomplete."""
    require(mode in ("max", "average_inc_pad", "average_exc_pad"))
    before = value
    value, settings = _padded(net, value, padding, [n // 2 for n in window], "-inf" if mode == "max" else 0)
    require(value is before or mode != "average_exc_pad")
    if mode == "average_exc_pad" and settings:
        settings["count_include_pad"] = False
    if keeps_rest:
        settings["ceil_mode"] = True
    if list(strides) != list(window):
        settings["stride"] = compact(strides)
    kind = "%sPool%dd" % ("Max" if mode == "max" else "Avg", len(window))
    return net.call(kind, [value], kernel_size=compact(window), **settings)


def batch_norm(net, value, axis, size, weights, statistics, **settings):
    # type: (Network, Value, int, int, Sequence[Any], Dict[str, Entry], **Any) -> Value
    """`weights` are the scale and the offset, either of which may be None."""
    rank = len(value.shape)
    require(2 <= rank <= 5 and axis % rank)
    value = net.channels_first(value, rank > 2 and axis % rank == rank - 1)
    place = net.axis(value, axis)
    state = dict(statistics)
    for name, weight, usual in zip(("weight", "bias"), weights, (1, 0)):
        state[name] = filled(size, usual) if weight is None else Entry([weight], np.ravel)
    value = value if place == 1 else net.apply("swap", value, dim=place)
    made = net.call("BatchNorm%dd" % max(rank - 2, 1), [value], state, num_features=size, **settings)
    return made if place == 1 else net.apply("swap", made, dim=place)


def embedding(net, value, table):
    # type: (Network, Value, Any) -> Value
    rows, size = net.framework.value(table).shape
    tokens = net.apply("long", net.plain(value))
    return net.call(
        "Embedding", [tokens], {"weight": Entry([table])}, num_embeddings=rows, embedding_dim=size
    )


def recurrent(net, kind, value, mask, initial, state, part="", **settings):
    # type: (Network, str, Value, Optional[Value], List[Value], Dict[str, Entry], str, **Any) -> Any
    """Return the outputs of all steps, and the last states. `state` has PyTorch's names and order of gates.

    The settings are those of the writer's Recurrent layers, and the ones that are usual may be given too.
    """
    usual = {"activation": "tanh", "gate_activation": "sigmoid", "reset_after": True}  # type: Dict[str, Any]
    settings = {name: one for name, one in settings.items() if one != usual.get(name, 0)}
    shape = state["weight_ih_l0"].make(*map(net.framework.value, state["weight_ih_l0"].sources)).shape
    for name in ("bias_ih_l0", "bias_hh_l0"):
        state.setdefault(name, filled(shape[0], 0))
    if kind == "RNN" and settings == {"activation": "relu"} and mask is None:
        settings = {"nonlinearity": "relu", "batch_first": True}
    elif mask is None and not settings:
        settings = {"batch_first": True}
    inputs = [value, net.apply("states", *initial) if initial else None, mask]
    while inputs[-1] is None:
        inputs.pop()
    settings.update(input_size=shape[1], hidden_size=shape[0] // {"LSTM": 4, "GRU": 3, "RNN": 1}[kind])
    made = net.call(kind if "batch_first" in settings else "Stepwise" + kind, inputs, state, part, **settings)
    last = net.apply("item", made, index=1)
    states = [net.apply("item", last, index=n) for n in (0, 1)] if kind == "LSTM" else [last]
    return net.apply("item", made, index=0), [net.apply("item", one, index=0) for one in states]


def stacked(*gates):
    # type: (*Any) -> Any
    """Join the kernels or the biases of gates as PyTorch does."""
    return np.concatenate([one.T for one in gates])
