"""How torchvision's models started, and what its detectors computed."""

from __future__ import absolute_import, division

import sys

import torch
from torch import nn
from torch.nn import functional

from ... import MYPY
from .layer_calls import for_old_layers
from .next_instruction import outside_frame
from .vision import from_torchvision, module

if MYPY:
    from typing import Any  # noqa: F401

    from ..table import Release  # noqa: F401


_DETECTION = "torchvision.models.detection."


def _truncated_normal(inner, tensor, mean=0.0, std=1.0, *args, **kwargs):
    # type: (Any, Any, Any, Any, *Any, **Any) -> Any
    if outside_frame().f_globals["__name__"] not in (
        "torchvision.models.inception",
        "torchvision.models.googlenet",
    ):
        return inner(tensor, mean, std, *args, **kwargs)
    return inner(tensor, mean, std, -2 * std, 2 * std)


def inception_weights(written_for):
    # type: (Release) -> None
    from_torchvision(11, lambda torchvision: for_old_layers(nn.init, "trunc_normal_", _truncated_normal))


def _full_width_stem(inner, self, *args, **kwargs):
    # type: (Any, Any, *Any, **Any) -> None
    inner(self, *args, **kwargs)
    if self.alpha != 1:  # MNASNet takes its first shape again when it is given a checkpoint of that version.
        self._load_from_state_dict({}, "", {"version": 1}, False, [], [], [])
        for layer in self.layers[:9].modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")


def mnasnet_stem(written_for):
    # type: (Release) -> None
    from_torchvision(
        5, lambda torchvision: for_old_layers(torchvision.models.MNASNet, "__init__", _full_width_stem)
    )


def _no_epsilon(inner, self, num_features=None, eps=0.0, n=None):
    # type: (Any, Any, Any, Any, Any) -> None
    inner(self, n if num_features is None else num_features, eps)


def frozen_batch_norm(written_for):
    # type: (Release) -> None
    from_torchvision(
        9, lambda torchvision: for_old_layers(module("ops.misc").FrozenBatchNorm2d, "__init__", _no_epsilon)
    )


def _box_loss(inner, input, target, *args, **kwargs):
    # type: (Any, Any, Any, *Any, **Any) -> Any
    caller = outside_frame().f_globals["__name__"]
    if caller in (_DETECTION + "rpn", _DETECTION + "roi_heads"):
        if caller.endswith("rpn"):
            return functional.l1_loss(input, target, reduction="sum")
        kwargs["beta"] = 1.0
    return inner(input, target, *args, **kwargs)


def detector_losses(written_for):
    # type: (Release) -> None
    def change(torchvision):
        # type: (Any) -> None
        own = module("models.detection._utils")  # Up to 0.9 the detectors had a loss of their own.
        for_old_layers(own if hasattr(own, "smooth_l1_loss") else functional, "smooth_l1_loss", _box_loss)

    from_torchvision(7, change)


def _anchors(inner, self, image_list, feature_maps):
    # type: (Any, Any, Any, Any) -> Any
    self.set_cell_anchors(feature_maps[0].dtype, feature_maps[0].device)
    levels = []
    for features, cell in zip(feature_maps, self.cell_anchors):
        down, across = (
            torch.arange(cells, dtype=torch.float32, device=cell.device) * (pixels / cells)
            for pixels, cells in zip(image_list.tensors.shape[-2:], features.shape[-2:])
        )
        down, across = torch.broadcast_tensors(down[:, None], across)
        levels.append((torch.stack([across, down, across, down], -1).reshape(-1, 1, 4) + cell).reshape(-1, 4))
    return [torch.cat(levels) for _ in image_list.image_sizes]


def _named_levels(inner, self, featmap_names, *args, **kwargs):
    # type: (Any, Any, Any, *Any, **Any) -> None
    inner(self, [str(name) for name in featmap_names], *args, **kwargs)


def _named_features(inner, self, x, *args, **kwargs):
    # type: (Any, Any, Any, *Any, **Any) -> Any
    return inner(self, type(x)((str(name), level) for name, level in x.items()), *args, **kwargs)


def detector_anchors(written_for):
    # type: (Release) -> None
    def change(torchvision):
        # type: (Any) -> None
        for_old_layers(module("models.detection.rpn").AnchorGenerator, "forward", _anchors)
        for_old_layers(torchvision.ops.MultiScaleRoIAlign, "__init__", _named_levels)
        for_old_layers(torchvision.ops.MultiScaleRoIAlign, "forward", _named_features)

    from_torchvision(5, change)


def _image_size(in_float32):
    # type: (Any) -> Any
    def resize(inner, image, self_min_size, self_max_size, target=None, fixed_size=None):
        # type: (Any, Any, Any, Any, Any, Any) -> Any
        if fixed_size is None and not torch._C._get_tracing_state():
            sides = image.shape[-2:]
            limits = float(self_min_size), float(self_max_size)
            if in_float32:
                extremes = torch.tensor([min(sides), max(sides)], dtype=torch.float32, device="cpu")
                scale = torch.min(limits[0] / extremes[0], limits[1] / extremes[1]).item()
            else:
                scale = limits[0] / min(sides)
                scale = limits[1] / max(sides) if max(sides) * scale > limits[1] else scale
            fixed_size = int(sides[1] * scale), int(sides[0] * scale)
        return inner(image, self_min_size, self_max_size, target, fixed_size)

    return lambda torchvision: for_old_layers(
        module("models.detection.transform"), "_resize_image_and_masks", resize
    )


def detector_image_size(written_for):
    # type: (Release) -> None
    from_torchvision(10, _image_size(False))


def detector_image_rounding(written_for):
    # type: (Release) -> None
    from_torchvision(15, _image_size(True))


def untrained_detectors(written_for):
    # type: (Release) -> None
    def backbone(inner, *args, **kwargs):
        # type: (Any, *Any, **Any) -> Any
        if outside_frame().f_code.co_name.endswith("resnet50_fpn"):
            kwargs["norm_layer"] = module("ops.misc").FrozenBatchNorm2d
        return inner(*args, **kwargs)

    def trainable(inner, is_trained, *args, **kwargs):
        # type: (Any, Any, *Any, **Any) -> Any
        return inner(True, *args, **kwargs)

    def change(torchvision):
        # type: (Any) -> None
        for name in ("faster_rcnn", "mask_rcnn", "keypoint_rcnn", "retinanet"):
            detector = sys.modules[_DETECTION + name]
            for_old_layers(detector, "resnet50", backbone)
            if written_for < (1, 6):
                for_old_layers(detector, "_validate_trainable_layers", trainable)

    from_torchvision(13, change)
