"""The sizes, the data and the first weights, which both sides take from here in Keras's layout."""

from typing import Any, Iterator, List, NamedTuple, Tuple

import numpy as np

Array = Any

FIRST_BATCH = 4  # The first step compiles while other sides do, so it must take little of the card's memory.
EPSILON = 1e-7  # of the optimisers
# Adam starts at this step, past its corrections of bias. The frameworks apply those in different ways, and
# Keras 2.2 on TensorFlow reads its count of steps before or after raising it, at random.
ADAM_STEPS = 100000
NORM_EPSILON = 1e-3
LEARNING_RATE, MOMENTUM = 0.01, 0.9  # of ResNet's SGD


class Convnet(NamedTuple):
    batch: int
    classes: int = 10
    side: int = 28
    channels: int = 1


class Lstm(NamedTuple):
    batch: int
    words: int
    length: int
    units: int
    biases: int  # for each gate: Keras's own LSTM has one, and cuDNN's has two


class Resnet(NamedTuple):
    batch: int
    classes: int
    side: int
    width: int
    stages: Tuple[int, ...]
    channels: int = 3

    def blocks(self) -> Iterator[Tuple[int, int, bool]]:
        """Yield each block's width and stride, and whether its shortcut is a convolution."""
        for stage, count in enumerate(self.stages):
            for block in range(count):
                yield self.width << stage, 2 if stage and not block else 1, not block


SIZES = {
    "full": {
        "convnet": Convnet(128),
        "lstm": Lstm(32, 20000, 80, 128, 1),
        "cudnn-lstm": Lstm(32, 20000, 80, 128, 2),
        "resnet50": Resnet(64, 1000, 224, 64, (3, 4, 6, 3)),
    },
    "small": {
        "convnet": Convnet(6),
        "lstm": Lstm(6, 20, 5, 8, 1),
        "cudnn-lstm": Lstm(6, 20, 5, 8, 2),
        "resnet50": Resnet(6, 10, 32, 4, (2, 1)),
    },
}


def batch(size: Any) -> Tuple[Array, Array]:
    """Return the inputs, and each one's class."""
    random = np.random.RandomState(1)
    if isinstance(size, Lstm):
        words = random.randint(size.words, size=(size.batch, size.length))
        return words.astype("int32"), random.randint(2, size=size.batch)
    images = random.rand(size.batch, size.side, size.side, size.channels)
    return images.astype("float32"), random.randint(size.classes, size=size.batch)


class Weights:
    """Draws each layer's weights. Two models get the same ones if they ask in the same order."""

    def __init__(self) -> None:
        self._random = np.random.RandomState(2)

    def _around(self, middle: float, reach: float, *shape: int) -> Array:
        return self._random.uniform(middle - reach, middle + reach, shape).astype("float32")

    def linear(self, *shape: int) -> List[Array]:
        """Return the kernel and the bias of a convolution or a dense layer."""
        return [self._around(0, (3 / np.prod(shape[:-1])) ** 0.5, *shape), self._around(0, 0.1, shape[-1])]

    def norm(self, width: int, ends_block: bool) -> List[Array]:
        """Return a scale and a shift. Small scales at the blocks' ends keep rounding errors from growing."""
        scale = 0.1 if ends_block else 1
        return [self._around(scale, scale / 5, width), self._around(0, 0.1, width)]

    def embedding(self, size: Lstm) -> List[Array]:
        return [self._around(0, 1, size.words, size.units)]

    def lstm(self, size: Lstm) -> List[Array]:
        kernels = [self.linear(size.units, 4 * size.units)[0] for _ in range(2)]
        return [*kernels, self._around(0, 0.5, 4 * size.units * size.biases)]


def float32_error(matmul: Any, conv2d: Any) -> float:
    """Return the largest relative error of a product and a convolution. TF32 makes it 4.9e-4.

    Every input is 1 + 2**-12, which float32 holds and TF32 rounds to 1. The shapes suit tensor cores.
    """
    value = 1 + 2**-12
    matrix, images, kernels = (
        np.full(shape, value, "float32") for shape in [(256, 256), (4, 64, 16, 16), (64, 64, 3, 3)]
    )
    sums = [(matmul(matrix, matrix), 256), (conv2d(images, kernels), 64 * 9)]
    errors = [np.abs(np.asarray(found, "float64") / (terms * value**2) - 1).max() for found, terms in sums]
    return float(np.max(errors))
