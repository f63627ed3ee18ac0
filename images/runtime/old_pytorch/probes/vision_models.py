import torch
from torch import nn

from ... import MYPY
from .layer_values import numbers

if MYPY:
    from typing import Any  # noqa: F401


def inception_weights():
    # type: () -> Any
    from torchvision import models

    def block(*sizes, **options):
        # type: (*Any, **Any) -> Any
        return nn.Conv2d(8, 8, 8)

    # Small blocks stand in for the real ones, where the release lets them.
    takes_blocks = (
        "blocks"
        in getattr(models.GoogLeNet.__init__, "__wrapped__", models.GoogLeNet.__init__).__code__.co_varnames
    )
    model = models.GoogLeNet(2, False, False, True, *([[block] * 3] if takes_blocks else []))
    return max(numbers(next(model.parameters()))) <= 0.02


def mnasnet_stem():
    # type: () -> Any
    from torchvision import models

    return models.MNASNet(0.5, 2).layers[0].out_channels


def frozen_batch_norm():
    # type: () -> Any
    from torchvision.ops import misc

    layer = misc.FrozenBatchNorm2d(1)
    layer.running_var.fill_(1e-4)
    return numbers(layer(torch.ones(1, 1, 1, 1)), 1)


def detector_losses():
    # type: () -> Any
    from torchvision.models.detection import roi_heads

    labels, boxes = [torch.tensor([1])], [torch.full((1, 4), 0.5)]
    return numbers(roi_heads.fastrcnn_loss(torch.zeros(1, 2), torch.zeros(1, 8), labels, boxes)[1])


def detector_anchors():
    # type: () -> Any
    from torchvision.models.detection import image_list, rpn

    images = image_list.ImageList(torch.zeros(1, 3, 2, 5), [(2, 5)])
    return numbers(rpn.AnchorGenerator(((2,),), ((1.0,),))(images, [torch.zeros(1, 1, 1, 2)])[0][1])


def _resized(side):
    # type: (Any) -> Any
    from torchvision.models.detection import transform

    resize = transform.GeneralizedRCNNTransform(8, 99, [0.0], [1.0]).eval()
    return int(resize([torch.zeros(1, side, side)])[0].image_sizes[0][0])


def detector_image_size():
    # type: () -> Any
    return [side for side in range(1, 60) if _resized(side) != 8]


def detector_image_rounding():
    # type: () -> Any
    return detector_image_size()[:5]


def untrained_detectors():
    # type: () -> Any
    from torchvision.models import detection

    return type(detection.fasterrcnn_resnet50_fpn(pretrained_backbone=False).backbone.body.bn1).__name__
