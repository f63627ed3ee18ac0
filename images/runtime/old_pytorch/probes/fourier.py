"""Fourier transforms of pairs of real numbers."""

from __future__ import absolute_import, division

import torch

from ... import MYPY
from .tensor_tools import rounded

if MYPY:
    from typing import Any  # noqa: F401


def fft_functions():
    # type: () -> Any
    spectrum = torch.rfft(torch.Tensor([1, 2, 3, 4]), 1)
    return rounded(spectrum, torch.irfft(spectrum, 1, signal_sizes=(4,)), torch.fft(spectrum, 1)[0])


def real_stft():
    # type: () -> Any
    return rounded(torch.stft(torch.Tensor([1, 2, 3, 4]), 4, center=False))
