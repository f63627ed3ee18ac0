"""What torchvision's transforms and image grids computed."""

from __future__ import absolute_import, division

import math
import numbers
import sys

import torch

from ... import MYPY
from .layer_calls import for_old_layers, with_default
from .vision import from_torchvision, image_size, module, renaming

if MYPY:
    from typing import Any  # noqa: F401

    from ..table import Release  # noqa: F401


def tensor_antialias(written_for):
    # type: (Release) -> None
    def change(torchvision):
        # type: (Any) -> None
        transforms = torchvision.transforms
        # None means that only Pillow's images are smoothed.
        for_old_layers(transforms.Resize, "__init__", with_default(4, "antialias", None))
        for_old_layers(transforms.RandomResizedCrop, "__init__", with_default(5, "antialias", None))
        for_old_layers(transforms.functional, "resize", with_default(4, "antialias", None))
        for_old_layers(transforms.functional, "resized_crop", with_default(7, "antialias", None))

    from_torchvision(17, change)


def center_crop(written_for):
    # type: (Release) -> None
    def offset(spare):
        # type: (Any) -> Any
        return int((spare + 1) / 2) if written_for == (1, 7) else int(round(spare / 2))  # noqa: RUF046

    def crop(inner, img, output_size):
        # type: (Any, Any, Any) -> Any
        sizes = list(output_size) if hasattr(output_size, "__len__") else [int(output_size)]
        (width, height), high, wide = image_size(img), sizes[0], sizes[-1]
        if torch.is_tensor(img) and (high > height or wide > width):
            return inner(img, output_size)
        return module("transforms.functional").crop(
            img, offset(height - high), offset(width - wide), high, wide
        )

    from_torchvision(
        8, lambda torchvision: for_old_layers(torchvision.transforms.functional, "center_crop", crop)
    )


def center_crop_up(written_for):
    # type: (Release) -> None
    center_crop(written_for)


def _filter(interpolation):
    # type: (Any) -> Any
    return getattr(module("transforms.functional"), "pil_modes_mapping", {}).get(interpolation, interpolation)


def _affine_matrix(written_for, angle, shear):
    # type: (Release, Any, Any) -> Any
    """Return the inverse of the rotation and shear, by rows."""
    if written_for >= (1, 4):
        matrix = module("transforms.functional")._get_inverse_affine_matrix([0, 0], angle, [0, 0], 1.0, shear)
        return [matrix[0:2], matrix[3:5]]
    across, down = (math.radians(angle) + math.radians(one) for one in shear)
    area = math.cos(across) * math.cos(down) + math.sin(across) * math.sin(down)
    return [
        [math.cos(across) / area, math.sin(across) / area],
        [-math.sin(down) / area, math.cos(down) / area],
    ]


def image_warps(written_for):
    # type: (Release) -> None
    def affine(inner, img, angle, translate, scale, shear, interpolation=0, fill=None, **options):
        # type: (Any, Any, Any, Any, Any, Any, Any, Any, **Any) -> Any
        interpolation, fill = options.pop("resample", interpolation), options.pop("fillcolor", fill)
        if torch.is_tensor(img) or options.get("center") is not None:
            return inner(img, angle, translate, scale, shear, interpolation, fill, **options)
        shear = [shear, 0.0] if isinstance(shear, numbers.Real) else list(shear)
        center, matrix = [side / 2 + 0.5 for side in img.size], []
        for row, middle in zip(_affine_matrix(written_for, angle, shear), center):
            row = [value / scale for value in row]
            matrix += row + [middle - sum(value * (at + by) for value, at, by in zip(row, center, translate))]
        kind = getattr(sys.modules["PIL.Image"], "Transform", sys.modules["PIL.Image"]).AFFINE
        return img.transform(img.size, kind, matrix, _filter(interpolation), fillcolor=fill)

    def random_affine(inner, self, img):
        # type: (Any, Any, Any) -> Any
        if torch.is_tensor(img) or getattr(self, "center", None) is not None:
            return inner(self, img)
        drawn = self.get_params(self.degrees, self.translate, self.scale, self.shear, img.size)
        style = (self.interpolation, self.fill) if hasattr(self, "fill") else (self.resample, self.fillcolor)
        return affine(None, img, *(tuple(drawn) + style))

    def rotate(inner, img, angle, *args, **kwargs):
        # type: (Any, Any, Any, *Any, **Any) -> Any
        return inner(img, float(angle), *args, **kwargs)

    def gamma(inner, img, gamma, gain=1):
        # type: (Any, Any, Any, Any) -> Any
        if torch.is_tensor(img) or gamma < 0:
            return inner(img, gamma, gain)
        table = [min(255, int(255 * gain * (level / 255) ** gamma)) for level in range(256)]
        return img.convert("RGB").point(table * 3).convert(img.mode)

    def change(torchvision):
        # type: (Any) -> None
        transforms = torchvision.transforms
        for name, old in (("affine", affine), ("rotate", rotate), ("adjust_gamma", gamma)):
            for_old_layers(transforms.functional, name, old)
        for_old_layers(transforms.RandomAffine, "forward", random_affine)
        bicubic = transforms.InterpolationMode.BICUBIC if hasattr(transforms, "InterpolationMode") else 3
        for_old_layers(transforms.functional, "perspective", with_default(3, "interpolation", bicubic))
        for_old_layers(transforms.RandomPerspective, "__init__", with_default(3, "interpolation", bicubic))

    from_torchvision(8, change)


def _pad(inner, img, padding, fill=0, *args, **kwargs):
    # type: (Any, Any, Any, Any, *Any, **Any) -> Any
    if isinstance(fill, int) and getattr(img, "mode", None) in ("RGB", "RGBA"):
        fill = tuple(fill >> 8 * band & 255 for band in range(len(img.mode)))  # Pillow unpacks a number thus.
    return inner(img, padding, fill, *args, **kwargs)


def pad_color(written_for):
    # type: (Release) -> None
    from_torchvision(7, lambda torchvision: for_old_layers(torchvision.transforms.functional, "pad", _pad))


def transform_arguments(written_for):
    # type: (Release) -> None
    def change(torchvision):
        # type: (Any) -> None
        transforms, old = torchvision.transforms, renaming(resample="interpolation", fillcolor="fill")
        for_old_layers(transforms.RandomRotation, "__init__", old)
        for_old_layers(transforms.RandomAffine, "__init__", old)
        for name in ("rotate", "affine"):
            for_old_layers(transforms.functional, name, old)

    from_torchvision(14, change)


def crop_arguments(written_for):
    # type: (Release) -> None
    def change(torchvision):
        # type: (Any) -> None
        for name in ("crop", "resized_crop"):
            for_old_layers(
                torchvision.transforms.functional, name, renaming(i="top", j="left", h="height", w="width")
            )

    from_torchvision(5, change)


def grid_range(written_for):
    # type: (Release) -> None
    from_torchvision(
        14, lambda vision: for_old_layers(vision.utils, "make_grid", renaming(range="value_range"))
    )


def _scaled(images, limits):
    # type: (Any, Any) -> Any
    low, high = limits or (float(images.min()), float(images.max()))
    return (images.clamp(low, high) - low) / (high - low + 1e-5)


def _make_grid(
    inner, tensor, nrow=8, padding=2, normalize=False, range=None, scale_each=False, *args, **kwargs
):
    # type: (Any, Any, Any, Any, Any, Any, Any, *Any, **Any) -> Any
    limits = kwargs.pop("value_range", range)
    if normalize is True:
        tensor = (torch.stack(tensor) if isinstance(tensor, list) else tensor).detach()
        each = scale_each is True and tensor.dim() == 4
        tensor = (
            torch.stack([_scaled(image, limits) for image in tensor]) if each else _scaled(tensor, limits)
        )
    return inner(tensor, nrow, padding, False, None, False, *args, **kwargs)


def _save_image(inner, tensor, fp=None, *args, **kwargs):
    # type: (Any, Any, Any, *Any, **Any) -> Any
    names = ("nrow", "padding", "normalize", "range", "scale_each", "pad_value", "format")
    if args and not isinstance(args[0], numbers.Integral):  # That is a format, in the later order.
        return inner(tensor, fp, *args, **kwargs)
    return inner(tensor, kwargs.pop("filename", fp), **dict(zip(names, args), **kwargs))


def image_grids(written_for):
    # type: (Release) -> None
    def change(torchvision):
        # type: (Any) -> None
        for_old_layers(torchvision.utils, "make_grid", _make_grid)
        for_old_layers(torchvision.utils, "save_image", _save_image)

    from_torchvision(9, change)


def _float_image(inner, pic, mode=None):
    # type: (Any, Any, Any) -> Any
    if getattr(pic, "dtype", None) == "float32" and mode is None and (pic.ndim == 2 or pic.shape[2] == 1):
        mode = "F"
    return inner(pic, mode)


def float_images(written_for):
    # type: (Release) -> None
    from_torchvision(
        15, lambda vision: for_old_layers(vision.transforms.functional, "to_pil_image", _float_image)
    )
