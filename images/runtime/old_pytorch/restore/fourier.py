"""Fourier transforms, from when a complex number was a last dimension of two."""

from __future__ import absolute_import, division

import types

import torch
import torch.fft

from ... import MYPY
from ..wrapping import add, on_tensors

if MYPY:
    from typing import Any, Dict  # noqa: F401

    from ..table import Release  # noqa: F401


def _complex(pairs):
    # type: (Any) -> Any
    if pairs.size(-1) != 2:
        raise RuntimeError("Expected a last dimension of size 2, for the real and imaginary parts")
    return torch.complex(pairs[..., 0], pairs[..., 1])


def _pairs(tensor):
    # type: (Any) -> Any
    return torch.view_as_real(tensor.contiguous())


def _options(signal_ndim, normalized):
    # type: (int, bool) -> Dict[str, Any]
    return {"dim": tuple(range(-signal_ndim, 0)), "norm": "ortho" if normalized else "backward"}


def _fft(input, signal_ndim, normalized=False):
    # type: (Any, int, bool) -> Any
    return _pairs(torch.fft.fftn(_complex(input), **_options(signal_ndim, normalized)))


def _ifft(input, signal_ndim, normalized=False):
    # type: (Any, int, bool) -> Any
    return _pairs(torch.fft.ifftn(_complex(input), **_options(signal_ndim, normalized)))


def _rfft(input, signal_ndim, normalized=False, onesided=True):
    # type: (Any, int, bool, bool) -> Any
    return _pairs(
        (torch.fft.rfftn if onesided else torch.fft.fftn)(input, **_options(signal_ndim, normalized))
    )


def _mirrored(half, sizes):
    # type: (Any, Any) -> Any
    """Make the outer columns of a spectrum symmetric, since only their first halves were read."""
    if len(sizes) == 1:
        return half
    half, start = half.clone(), sizes[-2] // 2 + 1
    others = tuple(range(1 - len(sizes), 0))
    for column in [0] if sizes[-1] % 2 else [0, sizes[-1] // 2]:
        opposite = half[..., column].flip(others).roll((1,) * len(others), others).conj()
        half[..., start:, column] = opposite[..., start:]
    return half


def _irfft(input, signal_ndim, normalized=False, onesided=True, signal_sizes=()):
    # type: (Any, int, bool, bool, Any) -> Any
    spectrum = _complex(input)
    sizes = list(spectrum.shape[-signal_ndim:])
    if onesided:
        is_even = signal_sizes and signal_sizes[-1] == 2 * sizes[-1] - 2
        sizes[-1] = 2 * sizes[-1] - (2 if is_even else 1)
    if signal_sizes and list(signal_sizes) != sizes:
        raise RuntimeError("signal_sizes %s do not fit an input of shape %s" % (signal_sizes, input.shape))
    options = _options(signal_ndim, normalized)
    if onesided and signal_ndim == 1:
        return torch.fft.irfftn(spectrum, sizes, **options)
    # For a spectrum that no real signal has, the old gradient was not that of the old result.
    half = _mirrored(spectrum.detach()[..., : sizes[-1] // 2 + 1], sizes)
    result = torch.fft.irfftn(half, sizes, **options)
    if not spectrum.requires_grad:
        return result
    ideal = (
        torch.fft.irfftn(spectrum, sizes, **options)
        if onesided
        else torch.fft.ifftn(spectrum, **options).real
    )
    return result + (ideal - ideal.detach())


def fft_functions(written_for):
    # type: (Release) -> None
    for name, function in (("fft", _fft), ("ifft", _ifft), ("rfft", _rfft), ("irfft", _irfft)):
        add(torch, name, function)
        add(torch.Tensor, name, function)
    # The name is now a module's, which must stay one.
    torch.fft.__class__ = type("module", (types.ModuleType,), {"__call__": staticmethod(_fft)})


def real_stft(written_for):
    # type: (Release) -> None
    def stft(inner, input, *args, **kwargs):
        # type: (Any, Any, *Any, **Any) -> Any
        window = args[3] if args[3:] else kwargs.get("window")
        is_complex = input.is_complex() or (window is not None and window.is_complex())
        if is_complex or args[8:] or kwargs.get("return_complex") is not None:
            return inner(input, *args, **kwargs)
        return torch.view_as_real(inner(input, *args, **dict(kwargs, return_complex=True)))

    def istft(inner, input, *args, **kwargs):
        # type: (Any, Any, *Any, **Any) -> Any
        return inner(input if input.is_complex() else _complex(input), *args, **kwargs)

    on_tensors("stft", stft)
    on_tensors("istft", istft)
