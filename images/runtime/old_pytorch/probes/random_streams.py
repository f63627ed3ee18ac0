import torch
from torch.nn import functional

from ... import MYPY
from .layer_values import numbers

if MYPY:
    from typing import Any  # noqa: F401


def _seeded(*shape):
    # type: (*Any) -> Any
    torch.manual_seed(0)
    return torch.ones(shape, device="cpu")


def _is_constant(tensor):
    # type: (Any) -> Any
    return len(set(numbers(tensor))) == 1


def channel_dropout():
    # type: () -> Any
    return _is_constant(functional.dropout3d(_seeded(1, 64, 1, 1), 0.5, True))


def unbatched_dropout():
    # type: () -> Any
    return _is_constant(functional.dropout2d(_seeded(1, 64, 1), 0.5, True))


def dropout_order():
    # type: () -> Any
    plain = functional.dropout(_seeded(8, 8), 0.5, True)
    return numbers(plain) == numbers(functional.dropout(_seeded(8, 8).t(), 0.5, True))


def random_like_order():
    # type: () -> Any
    return numbers(torch.randn_like(_seeded(5, 5).t()))[:3]


def gumbel_noise():
    # type: () -> Any
    return numbers(functional.gumbel_softmax(_seeded(1, 3)))


def multinomial_stream():
    # type: () -> Any
    return _seeded(9).multinomial(4).tolist()


def categorical_stream():
    # type: () -> Any
    return torch.distributions.Categorical(_seeded(4, 9)).sample().tolist()


def unchecked_distributions():
    # type: () -> Any
    return numbers(torch.distributions.Bernoulli(torch.tensor([0.5])).log_prob(torch.tensor([0.3])))


def random_bounds():
    # type: () -> Any
    return torch.zeros(1, dtype=torch.uint8).random_(-2, -1).tolist()
