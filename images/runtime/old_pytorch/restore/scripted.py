"""Old defaults, in the form that TorchScript compiles. It reads the types from the comments."""

import torch

from ... import MYPY

if MYPY:
    from typing import Any, List, Optional  # noqa: F401

    from torch import Tensor  # noqa: F401


def grid_sample(input, grid, mode="bilinear", padding_mode="zeros", align_corners=None):
    # type: (Tensor, Tensor, str, str, Optional[bool]) -> Tensor
    corners = True
    if align_corners is not None:
        corners = align_corners
    modes = {"bilinear": 0, "nearest": 1, "bicubic": 2}
    paddings = {"zeros": 0, "border": 1, "reflection": 2}
    return torch.grid_sampler(input, grid, modes[mode], paddings[padding_mode], corners)


def affine_grid(theta, size, align_corners=None):
    # type: (Tensor, List[int], Optional[bool]) -> Tensor
    corners = True
    if align_corners is not None:
        corners = align_corners
    return torch.affine_grid_generator(theta, size, corners)


_interpolate = None  # type: Any


def interpolate(
    input,
    size=None,
    scale_factor=None,
    mode="nearest",
    align_corners=None,
    recompute_scale_factor=None,
    antialias=False,
):
    # type: (Tensor, Optional[int], Optional[float], str, Optional[bool], Optional[bool], bool) -> Any
    recompute = recompute_scale_factor
    if recompute is None and scale_factor is not None:
        recompute = True
    return _interpolate(input, size, scale_factor, mode, align_corners, recompute, antialias)
