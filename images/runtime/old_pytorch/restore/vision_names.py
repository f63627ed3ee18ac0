"""Names that have left torchvision."""

from __future__ import absolute_import

import os
import sys

import torch
from torch import hub, nn

from ... import MYPY
from ..wrapping import add, add_module
from .vision import from_torchvision, module

if MYPY:
    from typing import Any, Dict  # noqa: F401

    from ..table import Release  # noqa: F401


_MODELS = "torchvision.models."
# The names under which the first weights were listed, where they are not those of the models.
_URL_NAMES = {
    "inception_v3": "inception_v3_google",
    "shufflenet_v2_x0_5": "shufflenetv2_x0.5",
    "shufflenet_v2_x1_0": "shufflenetv2_x1.0",
}


def _is_tensor_image(img):
    # type: (Any) -> Any
    return torch.is_tensor(img) and img.dim() == 3


def _make_folder(dirpath):
    # type: (Any) -> None
    if not os.path.isdir(dirpath):
        os.makedirs(dirpath)


def _conv_block():
    # type: () -> Any
    def start(
        self,
        in_planes,
        out_planes,
        kernel_size=3,
        stride=1,
        groups=1,
        norm_layer=None,
        activation_layer=None,
        dilation=1,
    ):
        # type: (Any, Any, Any, Any, Any, Any, Any, Any, Any) -> None
        padding = (kernel_size - 1) // 2 * dilation
        nn.Sequential.__init__(
            self,
            nn.Conv2d(in_planes, out_planes, kernel_size, stride, padding, dilation, groups, bias=False),
            (norm_layer or nn.BatchNorm2d)(out_planes),
            (activation_layer or nn.ReLU6)(inplace=True),
        )
        self.out_channels = out_planes

    return type("ConvBNReLU", (nn.Sequential,), {"__init__": start, "__module__": _MODELS + "mobilenet"})


def _model_modules():
    # type: () -> Any
    return [one for name, one in list(sys.modules.items()) if name.startswith(_MODELS) and one is not None]


def vision_helpers(written_for):
    # type: (Release) -> None
    def change(torchvision):
        # type: (Any) -> None
        transforms, functional = torchvision.transforms, torchvision.transforms.functional
        add_module(_MODELS + "utils", load_state_dict_from_url=hub.load_state_dict_from_url)
        add_module("torchvision.datasets.utils", makedir_exist_ok=_make_folder)
        add_module(
            "torchvision.ops.misc",
            Conv2d=nn.Conv2d,
            ConvTranspose2d=nn.ConvTranspose2d,
            BatchNorm2d=nn.BatchNorm2d,
        )
        add(functional, "_is_tensor_image", _is_tensor_image)
        for name in ("get_image_size", "get_image_num_channels"):
            if hasattr(functional, name):
                add(functional, "_" + name, getattr(functional, name))
        add(transforms.transforms, "_get_image_size", functional._get_image_size)
        names = ("NEAREST", "LANCZOS", "BILINEAR", "BICUBIC", "BOX", "HAMMING")
        add(
            transforms.transforms,
            "_pil_interpolation_to_str",
            {at: "PIL.Image." + name for at, name in enumerate(names)},
        )
        block, second = _conv_block(), module("models.mobilenetv2")
        for owner in (module("models.mobilenet"), second):
            add(owner, "ConvBNReLU", block)
            add(owner, "ConvBNActivation", block)
            add(owner, "InvertedResidual", second.InvertedResidual)
            add(owner, "_make_divisible", second._make_divisible)

    from_torchvision(11, change)


def scale_transform(written_for):
    # type: (Release) -> None
    def change(torchvision):
        # type: (Any) -> None
        transforms = torchvision.transforms
        for name, later in (("Scale", transforms.Resize), ("RandomSizedCrop", transforms.RandomResizedCrop)):
            cls = type(name, (later,), {"__module__": later.__module__})
            add(transforms.transforms, name, cls)
            add(transforms, name, cls)
            transforms.transforms.__all__.append(name)
        add(transforms.functional, "scale", transforms.functional.resize)

    from_torchvision(12, change)


def model_loaders(written_for):
    # type: (Release) -> None
    def change(torchvision):
        # type: (Any) -> None
        for owner in _model_modules():
            add(owner, "load_state_dict_from_url", hub.load_state_dict_from_url)
        segmentation = torchvision.models.segmentation
        builders = {name: one for name, one in vars(segmentation).items() if callable(one)}
        add_module(_MODELS + "segmentation.segmentation", **builders)
        for name in ("faster_rcnn", "mask_rcnn", "keypoint_rcnn", "retinanet"):
            add(
                module("models.detection." + name),
                "resnet_fpn_backbone",
                module("models.detection.backbone_utils").resnet_fpn_backbone,
            )

    from_torchvision(13, change)


def _first_urls(models):
    # type: (Any) -> Any
    """Return, for each module, the addresses of the weights that pretrained=True gave."""
    urls = {}  # type: Dict[str, Dict[str, str]]
    for name in models.list_models():
        weights = models.get_model_weights(name).__members__
        for member, key in (
            ("IMAGENET1K_V1", _URL_NAMES.get(name, name)),
            ("COCO_V1", name + "_coco"),
            ("COCO_WITH_VOC_LABELS_V1", name + "_coco"),
        ):
            if member in weights:
                owner = models.get_model_builder(name).__module__
                urls.setdefault(owner, {})[key] = weights[member].url
    return urls


def model_urls(written_for):
    # type: (Release) -> None
    def change(torchvision):
        # type: (Any) -> None
        for name, urls in _first_urls(torchvision.models).items():
            add(sys.modules[name], "model_urls", urls)
        for name in ("functional_pil", "functional_tensor"):
            later = module("transforms._" + name)
            if later is not None and module("transforms." + name) is None:
                sys.modules["torchvision.transforms." + name] = later
                setattr(torchvision.transforms, name, later)
        add(module("models.mobilenet"), "model_urls", module("models.mobilenetv2").model_urls)

    from_torchvision(15, change)
