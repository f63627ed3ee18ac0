import torch
from torch import nn
from torch.nn import functional

from ... import MYPY
from .layer_values import numbers, ramp

if MYPY:
    from typing import Any  # noqa: F401


def grid_corners():
    # type: () -> Any
    grid = functional.affine_grid(torch.tensor([[[1.0, 0, 0], [0, 1, 0]]]), torch.Size((1, 1, 2, 2)))
    return numbers(grid)[:2] + numbers(functional.grid_sample(ramp(1, 1, 2, 2), torch.ones(1, 1, 1, 2)))


def grid_edge_gradient():
    # type: () -> Any
    grid = torch.tensor([[[[-1.0, 0.0]]]], requires_grad=True)
    corners = {"align_corners": True} if torch.__version__[:4] not in ("1.0.", "1.1.", "1.2.") else {}
    functional.grid_sample(ramp(1, 1, 2, 2), grid, padding_mode="border", **corners).backward()
    return numbers(grid.grad)


def thin_grids():
    # type: () -> Any
    return numbers(functional.affine_grid(torch.tensor([[[1.0, 0, 0], [0, 1, 0]]]), torch.Size((1, 1, 1, 2))))


def fractional_scale():
    # type: () -> Any
    return numbers(nn.Upsample(scale_factor=1.5, mode="linear", align_corners=False)(ramp(1, 1, 3)))


def one_pixel_resize():
    # type: () -> Any
    return numbers(functional.interpolate(ramp(1, 1, 3), size=1, mode="linear", align_corners=False))
