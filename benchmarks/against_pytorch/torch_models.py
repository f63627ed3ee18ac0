"""The same models in PyTorch, with its own layout and the same first weights."""

from typing import Any, List, Tuple

import torch
from torch import nn

from . import workloads
from .workloads import EPSILON, Array, Convnet, Lstm, Resnet


def build(size: Any) -> nn.Module:
    kind = {Convnet: _convnet, Lstm: _Recurrent, Resnet: _resnet}[type(size)]
    return kind(size, workloads.Weights())


def optimizer(size: Any, weights: List[nn.Parameter]) -> torch.optim.Optimizer:
    if isinstance(size, Convnet):
        return torch.optim.Adadelta(weights, 1.0, 0.95, EPSILON)
    if isinstance(size, Resnet):
        return torch.optim.SGD(weights, workloads.LEARNING_RATE, workloads.MOMENTUM)
    adam = torch.optim.Adam(weights, 0.001, eps=EPSILON)
    for weight in weights:
        moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
        adam.state[weight] = dict(moments, step=torch.tensor(float(workloads.ADAM_STEPS)))
    return adam


def _filled(module: nn.Module, *arrays: Array) -> nn.Module:
    with torch.no_grad():
        for weight, array in zip(module.parameters(), arrays):
            weight.copy_(torch.from_numpy(array).view_as(weight))
    return module


def _dense(weights: workloads.Weights, before: int, after: int) -> nn.Module:
    kernel, bias = weights.linear(before, after)
    return _filled(nn.Linear(before, after), kernel.T, bias)


def _conv(weights: workloads.Weights, before: int, after: int, side: int, *more: int) -> nn.Module:
    kernel, bias = weights.linear(side, side, before, after)
    return _filled(nn.Conv2d(before, after, side, *more), kernel.transpose(3, 2, 0, 1), bias)


def _convnet(size: Convnet, weights: workloads.Weights) -> nn.Module:
    features = [_conv(weights, 1, 32, 3), nn.ReLU(True), _conv(weights, 32, 64, 3), nn.ReLU(True)]
    kernel, bias = weights.linear(12 * 12 * 64, 128)
    kernel = kernel.reshape(12, 12, 64, 128).transpose(3, 2, 0, 1).reshape(128, -1)  # Channels come first.
    hidden = [nn.Flatten(), _filled(nn.Linear(12 * 12 * 64, 128), kernel, bias), nn.ReLU(True)]
    last = _dense(weights, 128, size.classes)
    return nn.Sequential(*features, nn.MaxPool2d(2), nn.Dropout(0.25), *hidden, nn.Dropout(0.5), last)


class _Recurrent(nn.Module):
    def __init__(self, size: Lstm, weights: workloads.Weights) -> None:
        super().__init__()
        self.embedding = _filled(nn.Embedding(size.words, size.units), *weights.embedding(size))
        inward, recurrent, bias = weights.lstm(size)
        lstm = nn.LSTM(size.units, size.units, batch_first=True)
        self.lstm = _filled(lstm, inward.T, recurrent.T, *bias.reshape(size.biases, -1))
        if size.biases == 1:
            lstm.bias_hh_l0.requires_grad_(False).zero_()
        self.dense = _dense(weights, size.units, 1)

    def forward(self, words: torch.Tensor) -> torch.Tensor:
        return self.dense(self.lstm(self.embedding(words))[1][0][0])[:, 0]


def _normed(weights: workloads.Weights, *shape: int, ends_block: bool = False) -> Tuple[nn.Module, ...]:
    before, after, side, stride = shape
    conv = _conv(weights, before, after, side, stride, side // 2)
    return conv, _filled(nn.BatchNorm2d(after, workloads.NORM_EPSILON), *weights.norm(after, ends_block))


class _Block(nn.Module):
    """As in Keras, the first convolution has the stride and each has a bias. Torchvision's differs."""

    def __init__(self, weights: workloads.Weights, before: int, width: int, stride: int, projects: bool):
        super().__init__()
        self.branch = nn.Sequential(
            *_normed(weights, before, width, 1, stride),
            nn.ReLU(True),
            *_normed(weights, width, width, 3, 1),
            nn.ReLU(True),
            *_normed(weights, width, 4 * width, 1, 1, ends_block=True),
        )
        self.shortcut = nn.Sequential(*_normed(weights, before, 4 * width, 1, stride) if projects else ())

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.branch(x).add_(self.shortcut(x)).relu_()


def _resnet(size: Resnet, weights: workloads.Weights) -> nn.Module:
    stack = [*_normed(weights, size.channels, size.width, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)]
    before = size.width
    for width, stride, projects in size.blocks():
        stack.append(_Block(weights, before, width, stride, projects))
        before = 4 * width
    return nn.Sequential(*stack, nn.AdaptiveAvgPool2d(1), nn.Flatten(), _dense(weights, before, size.classes))
