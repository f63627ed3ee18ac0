"""torchvision's random transforms, which drew from Python's generator.

Old code sets random.seed before an image and again before its mask, to give both the same crop.
"""

from __future__ import absolute_import, division

import math
import random

import torch

from ... import MYPY
from .layer_calls import for_old_layers
from .next_instruction import outside_frame
from .vision import from_torchvision, image_size, module, wrap_static

if MYPY:
    from typing import Any  # noqa: F401

    from ..table import Release  # noqa: F401


def _by_chance(name):
    # type: (str) -> Any
    def forward(inner, self, img):
        # type: (Any, Any, Any) -> Any
        return getattr(module("transforms.functional"), name)(img) if random.random() < self.p else img

    return forward


def _jitter(brightness, contrast, saturation, hue):
    # type: (Any, Any, Any, Any) -> Any
    transforms, steps = module("transforms.transforms"), []
    limits = {"brightness": brightness, "contrast": contrast, "saturation": saturation, "hue": hue}
    for name in ("brightness", "contrast", "saturation", "hue"):
        if limits[name] is not None:
            adjust, factor = getattr(transforms.F, "adjust_" + name), random.uniform(*limits[name])
            steps.append(transforms.Lambda(lambda img, adjust=adjust, factor=factor: adjust(img, factor)))
    random.shuffle(steps)
    return transforms.Compose(steps)


def random_flips(written_for):
    # type: (Release) -> None
    def change(torchvision):
        # type: (Any) -> None
        transforms = torchvision.transforms
        for_old_layers(transforms.RandomHorizontalFlip, "forward", _by_chance("hflip"))
        for_old_layers(transforms.RandomVerticalFlip, "forward", _by_chance("vflip"))
        for_old_layers(
            transforms.ColorJitter,
            "forward",
            lambda inner, self, img: _jitter(self.brightness, self.contrast, self.saturation, self.hue)(img),
        )

    from_torchvision(7, change)


def color_jitter_function(written_for):
    # type: (Release) -> None
    def get_params(inner, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        # ColorJitter's own forward needs the later result.
        is_own = outside_frame().f_globals.get("__name__", "").startswith("torchvision.")
        return (inner if is_own else _jitter)(*args, **kwargs)

    from_torchvision(
        9, lambda torchvision: wrap_static(torchvision.transforms.ColorJitter, "get_params", get_params)
    )


def _place(size, height, width):
    # type: (Any, Any, Any) -> Any
    return random.randint(0, size[1] - height), random.randint(0, size[0] - width), height, width


def _crop(inner, img, output_size):
    # type: (Any, Any, Any) -> Any
    if tuple(image_size(img)) == tuple(output_size)[::-1]:
        return (0, 0) + tuple(output_size)
    return _place(image_size(img), *output_size)


def _resized_crop(inner, img, scale, ratio):
    # type: (Any, Any, Any, Any) -> Any
    width, height = image_size(img)
    for _ in range(10):
        area = random.uniform(*scale) * (width * height)
        aspect = math.exp(random.uniform(math.log(ratio[0]), math.log(ratio[1])))
        wide, high = _rounded(math.sqrt(area * aspect)), _rounded(math.sqrt(area / aspect))
        if 0 < wide <= width and 0 < high <= height:
            return _place((width, height), high, wide)
    wide, high = width, height
    if width / height < min(ratio):
        high = _rounded(width / min(ratio))
    elif width / height > max(ratio):
        wide = _rounded(height * max(ratio))
    return (height - high) // 2, (width - wide) // 2, high, wide


def _rounded(number):
    # type: (Any) -> Any
    return int(round(number))  # noqa: RUF046 (Python 2.7 gives a float.)


def _affine(inner, degrees, translate, scale_ranges, shears, img_size):
    # type: (Any, Any, Any, Any, Any, Any) -> Any
    angle, shift, shear = random.uniform(*degrees), (0, 0), [0.0, 0.0]  # type: Any, Any, Any
    if translate is not None:
        shift = tuple(
            _rounded(random.uniform(-part * side, part * side)) for part, side in zip(translate, img_size)
        )
    scale = 1.0 if scale_ranges is None else random.uniform(*scale_ranges)
    for axis in range(len(shears or ()) // 2):
        shear[axis] = random.uniform(*shears[2 * axis : 2 * axis + 2])
    return angle, shift, scale, shear


def _corners(inner, width, height, distortion_scale):
    # type: (Any, Any, Any, Any) -> Any
    corners = [(0, 0), (width - 1, 0), (width - 1, height - 1), (0, height - 1)]
    reach = [int(distortion_scale * (side // 2)) for side in (width, height)]
    return corners, [
        tuple(
            random.randint(at - far, at) if at else random.randint(0, far) for at, far in zip(corner, reach)
        )
        for corner in corners
    ]


def _after_a_draw(inner, self, img):
    # type: (Any, Any, Any) -> Any
    """Decide here, and let a copy that always acts do the rest."""
    if random.random() >= self.p:
        return img
    certain = object.__new__(type(self))  # type: Any
    vars(certain).update(vars(self), p=1.0)
    return inner(certain, img)


def _apply_all(inner, self, img):
    # type: (Any, Any, Any) -> Any
    if random.random() <= self.p:
        for transform in self.transforms:
            img = transform(img)
    return img


def random_crops(written_for):
    # type: (Release) -> None
    def change(torchvision):
        # type: (Any) -> None
        transforms = torchvision.transforms
        wrap_static(transforms.RandomCrop, "get_params", _crop)
        wrap_static(transforms.RandomResizedCrop, "get_params", _resized_crop)
        wrap_static(transforms.RandomRotation, "get_params", lambda inner, degrees: random.uniform(*degrees))
        wrap_static(transforms.RandomAffine, "get_params", _affine)
        wrap_static(transforms.RandomPerspective, "get_params", _corners)
        for_old_layers(transforms.RandomApply, "forward", _apply_all)
        for cls in (transforms.RandomGrayscale, transforms.RandomPerspective, transforms.RandomErasing):
            for_old_layers(cls, "forward", _after_a_draw)

    from_torchvision(8, change)


def random_erasing(written_for):
    # type: (Release) -> None
    def uniform(low, high):
        # type: (Any, Any) -> Any
        return (
            random.uniform(low, high) if written_for < (1, 7) else torch.empty(1).uniform_(low, high).item()
        )

    def below(limit):
        # type: (Any) -> Any
        return random.randint(0, limit - 1) if written_for < (1, 7) else int(torch.randint(limit, (1,)))

    def get_params(inner, img, scale, ratio, value=None):
        # type: (Any, Any, Any, Any, Any) -> Any
        channels, height, width = img.shape[-3:]
        for _ in range(10):
            area, aspect = uniform(*scale) * (height * width), uniform(*ratio)
            high, wide = _rounded(math.sqrt(area * aspect)), _rounded(math.sqrt(area / aspect))
            if high < height and wide < width:
                if value is None or isinstance(value, str):
                    fill = torch.randn(channels, high, wide, dtype=torch.float32)
                else:
                    fill = torch.tensor(value).reshape(-1, 1, 1)
                return below(height - high + 1), below(width - wide + 1), high, wide, fill
        return 0, 0, height, width, img

    from_torchvision(
        8, lambda torchvision: wrap_static(torchvision.transforms.RandomErasing, "get_params", get_params)
    )
