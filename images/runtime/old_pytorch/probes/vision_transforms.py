import torch

from ... import MYPY
from .layer_values import numbers, ramp
from .pictures import checksum, picture

if MYPY:
    from typing import Any  # noqa: F401


def tensor_antialias():
    # type: () -> Any
    from torchvision import transforms

    return numbers(transforms.Resize((1, 2))(ramp(1, 1, 8)))


def center_crop():
    # type: () -> Any
    from torchvision import transforms

    return list(transforms.CenterCrop((4, 8))(picture()).getbbox())


def center_crop_up():
    # type: () -> Any
    from torchvision import transforms

    return checksum(transforms.CenterCrop(4)(picture()))


def image_warps():
    # type: () -> Any
    from torchvision.transforms import functional

    return checksum(functional.affine(picture(), 80, (0, 0), 1.0, 0))


def pad_color():
    # type: () -> Any
    from torchvision import transforms

    return list(transforms.Pad(1, 9)(picture()).getpixel((0, 0)))


def transform_arguments():
    # type: () -> Any
    from torchvision import transforms

    return checksum(transforms.RandomRotation((20, 20), resample=2)(picture()))


def crop_arguments():
    # type: () -> Any
    from torchvision.transforms import functional

    return list(functional.crop(picture(), i=0, j=0, h=1, w=2).size)


def grid_range():
    # type: () -> Any
    from torchvision import utils

    return numbers(utils.make_grid(ramp(1, 2), normalize=True, range=(-1, 1))[0])


def image_grids():
    # type: () -> Any
    from torchvision import utils

    return numbers(utils.make_grid(torch.tensor([[0, 1e-5]]), normalize=True)[0])


def float_images():
    # type: () -> Any
    from torchvision import transforms

    return transforms.ToPILImage()(ramp(2, 2, 1).cpu().numpy()).mode
