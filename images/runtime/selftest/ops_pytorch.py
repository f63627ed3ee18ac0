"""The checks' computations in PyTorch. Each result names the device that it lies on."""

from __future__ import absolute_import

import os
from importlib import import_module

from .. import MYPY
from ..hooks import guard, on_pytorch
from .backend import Computation, Skip

if MYPY:
    from typing import Any, Callable, List  # noqa: F401

    from .backend import Array  # noqa: F401

# The checks are of the release itself. The old behaviours have a check of their own.
WRITTEN_FOR = os.environ.pop(on_pytorch.WRITTEN_FOR, "")
os.environ.pop("DLSTRATA_PYTORCH_SKIP", None)
torch = import_module("torch")  # type: Any
nn, functional = torch.nn, torch.nn.functional
DEVICE = "cuda" if guard.CHOICES["pytorch"].device == "gpu" else "cpu"


def take_the_gpu():
    # type: () -> None
    torch.zeros(1, device=DEVICE).item()


def _computation(name, function, *arrays):
    # type: (str, Callable[..., Any], *Array) -> Computation
    tensors = [torch.from_numpy(array).to(DEVICE) for array in arrays]

    def results():
        # type: () -> List[Any]
        found = function(*tensors)
        return list(found) if isinstance(found, (list, tuple)) else [found]

    return Computation(
        lambda: [result.detach().cpu().numpy() for result in results()],
        lambda: [(name, result.is_cuda) for result in results()],
        name,
    )


def exp(values):
    # type: (Array) -> Computation
    return _computation("exp", torch.exp, values)


def matmul(left, right):
    # type: (Array, Array) -> Computation
    return _computation("mm", torch.mm, left, right)


def conv2d(images, kernels):
    # type: (Array, Array) -> Computation
    return _computation("conv2d", functional.conv2d, images, kernels)


def max_pool(images):
    # type: (Array) -> Computation
    return _computation("max_pool2d", lambda x: functional.max_pool2d(x, 2), images)


def _recurrent(kind, steps, inward, recurrent, *bias):
    # type: (str, Array, Array, Array, *Array) -> Computation
    layer = getattr(nn, kind)(len(inward), len(recurrent), bias=bool(bias))
    arrays = [inward.T, recurrent.T] + [one * factor for one in bias for factor in (1, 0)]
    for weight, array in zip(layer.parameters(), arrays):
        weight.data.copy_(torch.from_numpy(array.copy()))
    layer.to(DEVICE)
    return _computation(kind, lambda x: layer(x)[0], steps)


def rnn(steps, inward, recurrent):
    # type: (Array, Array, Array) -> Computation
    return _recurrent("RNN", steps, inward, recurrent)


def lstm(steps, inward, recurrent, bias):
    # type: (Array, Array, Array, Array) -> Computation
    return _recurrent("LSTM", steps, inward, recurrent, bias)


def _cost(images, kernels):
    # type: (Any, Any) -> Any
    return torch.tanh(functional.conv2d(images, kernels)).sum()


def gradients(images, kernels):
    # type: (Array, Array) -> Computation
    def compute(*tensors):
        # type: (*Any) -> Any
        leaves = [tensor.clone().requires_grad_() for tensor in tensors]
        return torch.autograd.grad(_cost(*leaves), leaves)

    return _computation("conv2d backward", compute, images, kernels)


def sgd_step(images, kernels):
    # type: (Array, Array) -> Computation
    def compute(x, w):
        # type: (Any, Any) -> Any
        weight = nn.Parameter(w.clone())
        _cost(x, weight).backward()
        torch.optim.SGD([weight], lr=0.5).step()
        return weight

    return _computation("SGD", compute, images, kernels)


def fft(signals):
    # type: (Array) -> Computation
    if torch.version.cuda == "11.7" and guard.CHOICES["pytorch"].capability == "8.9":
        raise Skip("the cuFFT of CUDA 11.7 fails on this card, so `run` gives code that uses it PyTorch 2.8")

    def compute(x):
        # type: (Any) -> Any
        pairs = torch.rfft(x, 1) if hasattr(torch, "rfft") else torch.view_as_real(torch.fft.rfft(x))
        return pairs[..., 0], pairs[..., 1]

    return _computation("rfft", compute, signals)


def cholesky(matrix):
    # type: (Array) -> Computation
    return _computation(
        "cholesky", getattr(getattr(torch, "linalg", torch), "cholesky", torch.cholesky), matrix
    )


class Convnet(object):
    """The convnet of models.py, with the methods of a Keras model that the benchmark calls."""

    def __init__(self):
        # type: () -> None
        torch.manual_seed(0)
        self._maps = nn.Sequential(
            nn.Conv2d(1, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(0.25)
        )
        self._head = nn.Sequential(nn.Linear(9216, 128), nn.ReLU(), nn.Dropout(0.5), nn.Linear(128, 10))
        self._layers = nn.ModuleList([self._maps, self._head]).to(DEVICE)
        self._optimizer = torch.optim.Adadelta(self._layers.parameters(), 1.0, rho=0.95)

    def _scores(self, images):
        # type: (Any) -> Any
        maps = self._maps(images.view(-1, 1, 28, 28))
        return self._head(maps.permute(0, 2, 3, 1).reshape(len(images), -1))

    def train_on_batch(self, images, targets):
        # type: (Array, Array) -> float
        self._layers.train()
        self._optimizer.zero_grad()
        x, labels = (torch.from_numpy(array).to(DEVICE) for array in (images, targets.argmax(axis=1)))
        loss = functional.cross_entropy(self._scores(x), labels)
        loss.backward()
        self._optimizer.step()
        return float(loss.item())

    def prediction(self, images):
        # type: (Array) -> Computation
        self._layers.eval()
        return _computation("convnet", torch.no_grad()(lambda x: self._scores(x).softmax(1)), images)

    def weights(self):
        # type: () -> List[Array]
        """Return the weights in Keras's layout."""
        arrays = [weight.detach().cpu().numpy() for weight in self._layers.parameters()]
        return [array.transpose(2, 3, 1, 0) if array.ndim == 4 else array.T for array in arrays]
