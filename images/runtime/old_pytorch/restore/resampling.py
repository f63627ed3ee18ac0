"""grid_sample, affine_grid and interpolate."""

from __future__ import absolute_import, division

import math

import torch
from torch.nn import functional

from ... import MYPY
from ..wrapping import behaviours
from .layer_calls import for_old_layers, is_tracing, running, script_as

if MYPY:
    from typing import Any  # noqa: F401

    from ..table import Release  # noqa: F401


_LINEAR = ("linear", "bilinear", "trilinear")


def _grid_sample(inner, input, grid, mode="bilinear", padding_mode="zeros", align_corners=None):
    # type: (Any, Any, Any, Any, Any, Any) -> Any
    return inner(input, grid, mode, padding_mode, True if align_corners is None else align_corners)


def _affine_grid(inner, theta, size, align_corners=None):
    # type: (Any, Any, Any, Any) -> Any
    return inner(theta, size, True if align_corners is None else align_corners)


def grid_corners(written_for):
    # type: (Release) -> None
    from . import scripted

    for name, old in (("grid_sample", _grid_sample), ("affine_grid", _affine_grid)):
        for_old_layers(functional, name, old)
        script_as(getattr(functional, name), getattr(scripted, name))


def _edge_gradient(inner, input, grid, mode="bilinear", padding_mode="zeros", align_corners=None):
    # type: (Any, Any, Any, Any, Any, Any) -> Any
    if (
        mode == "bilinear"
        and grid.requires_grad
        and align_corners
        and padding_mode in ("border", "reflection")
    ):
        # The grid is folded into the image here, so that the kernel treats an edge like any other place.
        outside = grid.clamp(-1, 1) if padding_mode == "border" else 1 - ((grid + 1).remainder(4) - 2).abs()
        grid, padding_mode = torch.where(grid.abs() <= 1, grid, outside), "zeros"
    return inner(input, grid, mode, padding_mode, align_corners)


def grid_edge_gradient(written_for):
    # type: (Release) -> None
    for_old_layers(functional, "grid_sample", _edge_gradient)


def _thin_grid(inner, theta, size, *args, **kwargs):
    # type: (Any, Any, Any, *Any, **Any) -> Any
    if args or kwargs or 1 not in tuple(size[2:]):
        return inner(theta, size, *args, **kwargs)
    grid = inner(theta, torch.Size(list(size[:2]) + [max(2, length) for length in size[2:]]))
    for dim, length in enumerate(size[2:], 1):
        grid = grid.narrow(dim, 0, length)
    return grid.contiguous()


def thin_grids(written_for):
    # type: (Release) -> None
    for_old_layers(functional, "affine_grid", _thin_grid)


def _for_each_side(input, value):
    # type: (Any, Any) -> Any
    return list(value) if isinstance(value, (list, tuple)) else [value] * (input.dim() - 2)


def _scale_from_sizes(inner, input, size=None, scale_factor=None, *args, **kwargs):
    # type: (Any, Any, Any, Any, *Any, **Any) -> Any
    if scale_factor is not None and size is None:
        options = dict(zip(("mode", "align_corners", "recompute_scale_factor", "antialias"), args), **kwargs)
        if options.get("recompute_scale_factor") is None:
            return inner(input, None, scale_factor, **dict(options, recompute_scale_factor=True))
    return inner(input, size, scale_factor, *args, **kwargs)


def fractional_scale(written_for):
    # type: (Release) -> None
    for_old_layers(functional, "interpolate", _scale_from_sizes)
    overloads = getattr(torch._jit_internal, "_overloaded_fns", {})
    declared = overloads.get("__torch__.torch.nn.functional.interpolate")
    if running() >= (1, 11) and declared:
        from . import scripted

        vars(scripted)["_interpolate"] = behaviours(functional, "interpolate")[0]
        overloads["__torch__.%s.interpolate" % scripted.__name__] = list(declared)
        script_as(functional.interpolate, scripted.interpolate)


def _one_pixel(
    inner, input, size=None, scale_factor=None, mode="nearest", align_corners=None, *args, **kwargs
):
    # type: (Any, Any, Any, Any, Any, Any, *Any, **Any) -> Any
    if (mode in _LINEAR or mode == "bicubic") and not align_corners and not is_tracing():
        sizes = _for_each_side(input, size)
        if size is None and scale_factor is not None:
            factors = _for_each_side(input, scale_factor)
            sizes = [math.floor(side * float(factor)) for side, factor in zip(input.shape[2:], factors)]
        for dim, (side, length) in enumerate(zip(input.shape[2:], sizes), 2):
            if side > 1 and length == 1:
                first = input.narrow(dim, 0, 1)
                if mode == "bicubic":  # These are the cubic weights half a pixel before the edge.
                    first = first * 1.09375 - input.narrow(dim, 1, 1) * 0.09375
                input = first.expand_as(input)
    return inner(input, size, scale_factor, mode, align_corners, *args, **kwargs)


def one_pixel_resize(written_for):
    # type: (Release) -> None
    for_old_layers(functional, "interpolate", _one_pixel)
