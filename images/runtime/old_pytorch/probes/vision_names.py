from importlib import import_module

from ... import MYPY
from .pictures import picture

if MYPY:
    from typing import Any  # noqa: F401


def vision_helpers():
    # type: () -> Any
    return callable(import_module("torchvision.models.utils").load_state_dict_from_url)


def scale_transform():
    # type: () -> Any
    from torchvision import transforms

    return list(transforms.Scale(2)(picture()).size)


def model_loaders():
    # type: () -> Any
    return callable(import_module("torchvision.models.resnet").load_state_dict_from_url)


def model_urls():
    # type: () -> Any
    return dict.__getitem__(import_module("torchvision.models.vgg").model_urls, "vgg16").rpartition("/")[2]
