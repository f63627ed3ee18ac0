import random

import torch

from ... import MYPY
from .pictures import checksum, picture

if MYPY:
    from typing import Any  # noqa: F401


def _follows_seed(transform):
    # type: (Any) -> Any
    results = []
    for seed in (0, 1):
        random.seed(0)
        torch.manual_seed(seed)
        results.append([checksum(transform(picture())) for _ in range(9)])
    return results[0] == results[1]


def random_flips():
    # type: () -> Any
    from torchvision import transforms

    return _follows_seed(transforms.Compose([transforms.RandomHorizontalFlip(), transforms.ColorJitter(0.5)]))


def color_jitter_function():
    # type: () -> Any
    from torchvision import transforms

    return callable(transforms.ColorJitter.get_params((0.5, 1), None, None, None))


def random_crops():
    # type: () -> Any
    from torchvision import transforms

    steps = [transforms.RandomRotation(90), transforms.RandomGrayscale(0.5), transforms.RandomCrop(2)]
    return _follows_seed(transforms.Compose(steps))


def random_erasing():
    # type: () -> Any
    from torchvision import transforms

    random.seed(0)
    torch.manual_seed(0)
    image = torch.zeros(1, 60, 60)
    boxes = [transforms.RandomErasing.get_params(image, (0.01, 0.01), (0.1, 10.0), [0.0]) for _ in range(99)]
    return sum(box[2] > box[3] for box in boxes) > 70
