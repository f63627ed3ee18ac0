"""What PyTorch lacks of the old frameworks' layers. Each written model gets a copy of those that it uses."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def hard_sigmoid(x: Tensor) -> Tensor:
    """Keras's is steeper than PyTorch's."""
    return (0.2 * x + 0.5).clamp(0, 1)


def pad_by_size(x: Tensor, pads: Any, value: float = 0.0) -> Tensor:
    """Pad as "same" did. For each axis, `pads` has a pair for each remainder of its size by the stride."""
    pairs = [table[size % len(table)] for size, table in zip(x.shape[2:], pads)]
    return F.pad(x, [amount for pair in reversed(pairs) for amount in pair], value=value)


def relu_as_theano(x: Tensor) -> Tensor:
    """Its gradient at 0 is a half."""
    return 0.5 * (x + x.abs())


def max_as_theano(x: Tensor, dim: Any) -> Tensor:
    """Every value that ties for the maximum gets the whole gradient."""
    top = x.detach().amax(dim, keepdim=True)
    return (top + torch.where(x == top, x - top, 0).sum(dim, keepdim=True)).squeeze(dim)


def max_pool_as_theano(
    x: Tensor, kernel_size: Any, stride: Any = None, padding: Any = 0, ceil_mode: bool = False
) -> Tensor:
    rank = x.dim() - 2
    settings = (kernel_size, stride or kernel_size, padding)
    for dim, (size, hop, pad) in enumerate(
        zip(*([n] * rank if isinstance(n, int) else n for n in settings)), 2
    ):
        more = max((size - x.shape[dim] - 2 * pad) % hop, size - x.shape[dim]) if ceil_mode else 0
        x = (
            F.pad(x.movedim(dim, -1), (pad, pad + more), value=-torch.inf)
            .movedim(-1, dim)
            .unfold(dim, size, hop)
        )
    return max_as_theano(x, tuple(range(-rank, 0)))


def clip_gradient(x: Tensor, low: float, high: float) -> Tensor:
    x = x.clone()
    if x.requires_grad:
        x.register_hook(lambda gradient: gradient.clamp(low, high))
    return x


def shape_of(x: Tensor) -> Tensor:
    return torch.tensor(x.shape, dtype=torch.int64, device=x.device)


def divide(a: Tensor, b: Any) -> Tensor:
    return a / b if a.is_floating_point() else torch.div(a, b, rounding_mode="trunc")


def reshape(x: Tensor, shape: Any) -> Tensor:
    """A size of 0 stays what it was."""
    return x.reshape([size or x.shape[dim] for dim, size in enumerate(shape)])


def expand(x: Tensor, shape: Any) -> Tensor:
    return x.expand(torch.broadcast_shapes(x.shape, tuple(shape)))


def gather(x: Tensor, indices: Tensor, dim: int) -> Tensor:
    return x[(slice(None),) * (dim % x.dim()) + (indices.long(),)]


def unsqueeze(x: Tensor, dims: Any) -> Tensor:
    for dim in sorted(one % (x.dim() + len(dims)) for one in dims):
        x = x.unsqueeze(dim)
    return x


def cut(x: Tensor, starts: Any, stops: Any, dims: Any = None, steps: Any = None) -> Tensor:
    """Slice the axes `dims`, also backwards."""
    for start, stop, dim, step in zip(starts, stops, dims or range(len(starts)), steps or [1] * len(starts)):
        places = range(x.shape[dim])[start:stop:step]
        x = x.index_select(dim, torch.tensor(places, dtype=torch.int64, device=x.device))
    return x


def pad_all(x: Tensor, pads: Any, mode: str = "constant", value: float = 0.0) -> Tensor:
    """`pads` has the amount before each axis, and then that after each."""
    pairs = list(zip(pads[: x.dim()], pads[x.dim() :]))
    if mode == "constant":
        return F.pad(x, [amount for pair in reversed(pairs) for amount in pair], value=value)
    for dim, (before, after) in enumerate(pairs):
        last = x.shape[dim] - 1
        places = torch.arange(-before, last + after + 1, device=x.device)
        x = x.index_select(
            dim, places.clamp(0, last) if mode == "edge" else last - (last - places.abs()).abs()
        )
    return x


def pad_same(x: Tensor, spans: Any, strides: Any, value: float = 0.0) -> Tensor:
    """Pad as TensorFlow's "SAME" does."""
    totals = [max(span - 1 - (size - 1) % hop, 0) for size, span, hop in zip(x.shape[2:], spans, strides)]
    return F.pad(x, [amount for n in reversed(totals) for amount in (n // 2, n - n // 2)], value=value)


def normalise(x: Tensor, scale: Tensor, offset: Tensor, mean: Tensor, variance: Tensor, eps: float) -> Tensor:
    """Unlike F.batch_norm, it also passes the gradient to statistics that were computed from x."""
    shape = [-1] + [1] * (x.dim() - 2)
    return (x - mean.view(shape)) * (scale / (variance + eps).sqrt()).view(shape) + offset.view(shape)


def depth_to_space(x: Tensor, size: int, channels_vary_fastest: bool) -> Tensor:
    x = x.unflatten(1, (size * size, -1)).transpose(1, 2).flatten(1, 2) if channels_vary_fastest else x
    return F.pixel_shuffle(x, size)


def space_to_depth(x: Tensor, size: int) -> Tensor:
    return F.pixel_unshuffle(x, size).unflatten(1, (-1, size * size)).transpose(1, 2).flatten(1, 2)


def cut_to(x: Tensor, sizes: Any) -> Tensor:
    """Cut a transposed convolution's result as TensorFlow's "SAME" does."""
    totals = [size - wanted for size, wanted in zip(x.shape[2:], sizes)]
    return F.pad(x, [amount for n in reversed(totals) for amount in (-max(n // 2, 0), max(n // 2, 0) - n)])


def resize(x: Tensor, sizes: Any, is_linear: bool, places: str) -> Tensor:
    """Resize as TensorFlow does. By default, its first release aligns neither the corners nor the centres."""
    for dim, (old, new) in enumerate(zip(x.shape, map(int, sizes))):
        at = torch.arange(new, device=x.device)
        if places == "align_corners":
            at = at * ((old - 1) / max(new - 1, 1))
        else:
            at = at * (old / new) if places == "asymmetric" else ((at + 0.5) * (old / new) - 0.5).clamp(min=0)
        low = (at if is_linear or places == "asymmetric" else at + 0.5).long().clamp(max=old - 1)
        share = ((at - low) * is_linear).view([-1] + [1] * (x.dim() - dim - 1))
        if old != new:
            x = torch.lerp(x.index_select(dim, low), x.index_select(dim, (low + 1).clamp(max=old - 1)), share)
    return x


class GaussianNoise(nn.Module):  # type: ignore[misc]
    def __init__(self, std: float) -> None:
        super().__init__()
        self.std = std

    def forward(self, x: Tensor) -> Tensor:
        return x + self.std * torch.randn_like(x) if self.training else x


class GaussianDropout(nn.Module):  # type: ignore[misc]
    def __init__(self, p: float) -> None:
        super().__init__()
        self.std = (p / (1 - p)) ** 0.5

    def forward(self, x: Tensor) -> Tensor:
        return x * (1 + self.std * torch.randn_like(x)) if self.training else x


class SharedDropout(nn.Module):  # type: ignore[misc]
    """It drops the same values all along the axes `dims`."""

    def __init__(self, p: float, dims: Any, rescale: bool = True) -> None:
        super().__init__()
        self.p, self.dims, self.rescale = p, dims, rescale

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        kept = F.dropout(x.new_ones([1 if dim in self.dims else n for dim, n in enumerate(x.shape)]), self.p)
        return x * (kept if self.rescale else kept * (1 - self.p))


class ElementwisePReLU(nn.Module):  # type: ignore[misc]
    def __init__(self, shape: Any) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(shape))

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(x) - self.weight * F.relu(-x)


class InitialState(nn.Module):  # type: ignore[misc]
    """It gives a recurrent layer's first state, for each sequence of a batch."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(1, size))

    def forward(self, x: Tensor) -> Tensor:
        return self.weight.repeat(len(x), 1)


ACTIVATIONS = {
    "linear": lambda x: x,
    "exponential": torch.exp,
    "hard_sigmoid": hard_sigmoid,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    **{name: getattr(F, name) for name in ("relu", "elu", "selu", "softplus", "softsign")},
}


class Stepwise(nn.Module):  # type: ignore[misc]
    """A recurrent layer with the settings that PyTorch's lack. It has their weights, inputs and outputs.

    A step whose mask is false repeats the one before. Dropout drops the same values at every step, and `clip`
    limits the gates' gradients.
    """

    gates = states = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        activation: str = "tanh",
        gate_activation: str = "sigmoid",
        input_dropout: float = 0.0,
        state_dropout: float = 0.0,
        clip: float = 0.0,
    ) -> None:
        super().__init__()
        self.hidden_size, self.clip = hidden_size, clip
        self.activation, self.gate_activation = activation, gate_activation
        self.input_dropout, self.state_dropout = input_dropout, state_dropout
        self.weight_ih_l0 = nn.Parameter(torch.zeros(self.gates * hidden_size, input_size))
        self.weight_hh_l0 = nn.Parameter(torch.zeros(self.gates * hidden_size, hidden_size))
        self.bias_ih_l0 = nn.Parameter(torch.zeros(self.gates * hidden_size))
        self.bias_hh_l0 = nn.Parameter(torch.zeros(self.gates * hidden_size))

    def forward(self, x: Tensor, state: Any = None, mask: Any = None) -> Any:
        zeros = x.new_zeros(len(x), self.hidden_size)
        given = [state] if isinstance(state, Tensor) else state
        states = [one[0] for one in given] if given else [zeros] * self.states
        x = x * F.dropout(torch.ones_like(x[:, :1]), self.input_dropout, self.training)
        kept, outputs = F.dropout(torch.ones_like(zeros), self.state_dropout, self.training), []
        for time, fed in enumerate(F.linear(x, self.weight_ih_l0, self.bias_ih_l0).unbind(1)):
            new = self.step(fed, states[0] * kept, *states)
            if mask is not None:
                new = [torch.where(mask[:, time].bool().view(-1, 1), a, b) for a, b in zip(new, states)]
            states = new
            outputs.append(states[0])
        last = tuple(one[None] for one in states)
        return torch.stack(outputs, 1), last if self.states > 1 else last[0]

    def clipped(self, x: Tensor) -> Tensor:
        return clip_gradient(x, -self.clip, self.clip) if self.clip else x


class StepwiseRNN(Stepwise):
    def step(self, fed: Tensor, dropped: Tensor, hidden: Tensor) -> Any:
        total = self.clipped(fed + F.linear(dropped, self.weight_hh_l0, self.bias_hh_l0))
        return [ACTIVATIONS[self.activation](total)]


class StepwiseGRU(Stepwise):
    """Without `reset_after`, the reset gate comes before the product with the weights."""

    gates = 3

    def __init__(self, *arguments: Any, reset_after: bool = True, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.reset_after = reset_after

    def step(self, fed: Tensor, dropped: Tensor, hidden: Tensor) -> Any:
        gate, size = ACTIVATIONS[self.gate_activation], self.hidden_size
        fed_reset, fed_keep, fed_new = self.clipped(fed).chunk(3, 1)
        own = self.clipped(F.linear(dropped, self.weight_hh_l0, self.bias_hh_l0)).chunk(3, 1)
        reset, keep = gate(fed_reset + own[0]), gate(fed_keep + own[1])
        inner = (
            reset * own[2] if self.reset_after else F.linear(reset * dropped, self.weight_hh_l0[2 * size :])
        )
        return [keep * hidden + (1 - keep) * ACTIVATIONS[self.activation](self.clipped(fed_new + inner))]


class StepwiseLSTM(Stepwise):
    """With `peepholes="late"`, the output gate's is added after its activation, as in Lasagne 0.1."""

    gates, states = 4, 2

    def __init__(self, *arguments: Any, peepholes: Any = False, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.peephole = nn.Parameter(torch.zeros(3, self.hidden_size)) if peepholes else None
        self.is_late = peepholes == "late"

    def step(self, fed: Tensor, dropped: Tensor, hidden: Tensor, cell: Tensor) -> Any:
        gate, activation = ACTIVATIONS[self.gate_activation], ACTIVATIONS[self.activation]
        peep = (0, 0, 0) if self.peephole is None else self.peephole
        i, f, new, o = self.clipped(fed + F.linear(dropped, self.weight_hh_l0, self.bias_hh_l0)).chunk(4, 1)
        cell = gate(f + cell * peep[1]) * cell + gate(i + cell * peep[0]) * activation(new)
        o = gate(o) + cell * peep[2] if self.is_late else gate(o + cell * peep[2])
        return [o * activation(cell), cell]
