import numpy
import torch
from torch import nn
from torch.nn.utils import rnn

from ... import MYPY
from .layer_values import numbers, ramp

if MYPY:
    from typing import Any  # noqa: F401


def lengths_on_gpu():
    # type: () -> Any
    """It differs only where tensors are made on a GPU."""
    return numbers(rnn.pack_padded_sequence(ramp(2, 2), torch.tensor([2, 1])).data)


def packed_pairs():
    # type: () -> Any
    data, batch_sizes = rnn.pack_padded_sequence(ramp(2, 2), [2, 1])
    return numbers(rnn.pad_packed_sequence(rnn.PackedSequence(data, batch_sizes))[0])


def replaced_rnn_weights():
    # type: () -> Any
    layer = nn.RNN(1, 1, bias=False)
    layer._parameters["weight_ih_l0"] = torch.ones(1, 1)
    return numbers(layer.forward(torch.ones(1, 1, 1))[0])


def rnn_arguments():
    # type: () -> Any
    return len(list(nn.RNN(1, numpy.int64(2), 1, False).parameters()))
