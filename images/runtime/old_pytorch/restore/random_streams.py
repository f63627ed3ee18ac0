"""Which random numbers an operation draws, and where it puts them. A GPU's streams cannot be restored."""

from __future__ import absolute_import, division

import torch
from torch.nn import functional

from ... import MYPY
from ..wrapping import for_old_code
from .layer_calls import for_old_layers

if MYPY:
    from typing import Any  # noqa: F401

    from ..table import Release  # noqa: F401


def _by_channel(inner, input, p=0.5, training=True, inplace=False):
    # type: (Any, Any, Any, Any, Any) -> Any
    if not 0 <= p <= 1:
        return inner(input, p, training, inplace)
    return (torch.feature_dropout_ if inplace else torch.feature_dropout)(input, p, training)


def channel_dropout(written_for):
    # type: (Release) -> None
    for name in ("dropout2d", "dropout3d"):
        for_old_layers(functional, name, _by_channel)


def _as_one_image(inner, input, *args, **kwargs):
    # type: (Any, Any, *Any, **Any) -> Any
    return (
        inner(input.unsqueeze(0), *args, **kwargs).squeeze(0)
        if input.dim() == 3
        else inner(input, *args, **kwargs)
    )


def unbatched_dropout(written_for):
    # type: (Release) -> None
    for_old_layers(functional, "dropout2d", _as_one_image)


def _in_index_order(inner, input, p=0.5, training=True, inplace=False):
    # type: (Any, Any, Any, Any, Any) -> Any
    if not training or input.is_cuda or input.is_contiguous() or not 0 < p < 1:
        return inner(input, p, training, inplace)
    mask = inner(input.new_ones(input.shape), p, True, False)
    return input.mul_(mask) if inplace else mask * input


def dropout_order(written_for):
    # type: (Release) -> None
    for_old_layers(functional, "dropout", _in_index_order)


def _contiguous(inner, input, *args, **kwargs):
    # type: (Any, Any, *Any, **Any) -> Any
    kwargs.setdefault("memory_format", torch.contiguous_format)
    return inner(input, *args, **kwargs)


def random_like_order(written_for):
    # type: (Release) -> None
    for name in ("rand_like", "randn_like", "randint_like"):
        for_old_code(torch, name, _contiguous)


def _gumbel_softmax(inner, logits, tau=1.0, hard=False, eps=1e-10, *args, **kwargs):
    # type: (Any, Any, Any, Any, Any, *Any, **Any) -> Any
    if args or kwargs or logits.dim() != 2:
        return inner(logits, tau, hard, eps, *args, **kwargs)
    uniform = logits.new_empty(logits.shape).uniform_()
    soft = ((logits - (eps - (uniform + eps).log()).log()) / tau).softmax(1)
    if not hard:
        return soft
    return torch.zeros_like(soft).scatter_(1, soft.max(1, True)[1], 1.0) - soft.detach() + soft


def gumbel_noise(written_for):
    # type: (Release) -> None
    for_old_layers(functional, "gumbel_softmax", _gumbel_softmax)


def _draw(inner, input, count, generator):
    # type: (Any, Any, Any, Any) -> Any
    """Draw without replacement, each time by one uniform number and the cumulative weights."""
    weights = input.detach().reshape(-1, input.size(-1)).double().clone()
    source = {} if generator is None else {"generator": generator}
    uniform = weights.new_empty((len(weights), count)).uniform_(**source)
    drawn = []
    for turn in range(count):
        sums = weights.cumsum(1)
        drawn.append((sums < uniform[:, turn, None] * sums[:, -1:]).sum(1, keepdim=True))
        weights.scatter_(1, drawn[-1], 0)
    return torch.cat(drawn, 1).reshape(input.shape[:-1] + (count,))


def _can_draw(input, count):
    # type: (Any, Any) -> Any
    """Leave the GPU, and every case that is an error, to PyTorch."""
    if (
        input.is_cuda
        or input.dim() not in (1, 2)
        or not input.numel()
        or not input.is_floating_point()
        or count < 1
    ):
        return False
    return (
        0 <= input.min().item() <= input.max().item() < float("inf")
        and (input > 0).sum(-1).min().item() >= count
    )


def _sample_by_sums(applies):
    # type: (Any) -> None
    def multinomial(inner, input, num_samples, replacement=False, **kwargs):
        # type: (Any, Any, Any, Any, **Any) -> Any
        if applies(num_samples, replacement) and "out" not in kwargs and _can_draw(input, num_samples):
            return _draw(inner, input, num_samples, kwargs.get("generator"))
        return inner(input, num_samples, replacement, **kwargs)

    for owner in (torch, torch.Tensor):
        for_old_layers(owner, "multinomial", multinomial)


def multinomial_stream(written_for):
    # type: (Release) -> None
    _sample_by_sums(lambda count, replacement: not replacement)


def categorical_stream(written_for):
    # type: (Release) -> None
    _sample_by_sums(lambda count, replacement: replacement and count == 1)


def unchecked_distributions(written_for):
    # type: (Release) -> None
    torch.distributions.Distribution.set_default_validate_args(False)


def _wrapping_around(inner, self, *args, **kwargs):
    # type: (Any, Any, *Any, **Any) -> Any
    try:
        return inner(self, *args, **kwargs)
    except RuntimeError:
        if not args or self.is_floating_point():
            raise
    return self.copy_(inner(self.new_empty(self.shape, dtype=torch.int64), *args, **kwargs))


def random_bounds(written_for):
    # type: (Release) -> None
    for_old_code(torch.Tensor, "random_", _wrapping_around)
