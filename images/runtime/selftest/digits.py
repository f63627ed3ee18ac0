"""MNIST: the 5,000 digits baked into the image, or the user's full set. As a script, it checks a path."""

from __future__ import absolute_import, division

import gzip
import os
import re
import struct
import sys
import zipfile
import zlib

import numpy as np

from .. import MYPY, paths

if MYPY:
    from typing import Any, List, Optional, Tuple  # noqa: F401

    Array = Any

_BAKED = paths.HOME + "/data/mnist_5k.csv.gz"
_IDX = ("train.images", "train.labels", "t10k.images", "t10k.labels")
_FEWEST = 256  # two batches: the first is not timed
# What `load` raises for a damaged file.
DAMAGE = (ValueError, TypeError, EnvironmentError, struct.error, zlib.error, zipfile.BadZipfile)


def load(path=None):
    # type: (Optional[str]) -> List[Tuple[Array, Array]]
    """(images, labels) for training, and the same held out."""
    arrays = _baked() if path is None else _folder(path) if os.path.isdir(path) else _npz(path)
    sets = []  # type: List[Tuple[Array, Array]]
    for images, labels in (arrays[:2], arrays[2:]):
        if images.size != len(labels) * 784 or labels.ndim != 1 or not set(labels.tolist()) <= set(range(10)):
            raise ValueError("it needs 28x28 images, and one label from 0 to 9 for each")
        if len(labels) < (16 if sets else _FEWEST):
            raise ValueError("it needs at least %d digits to train on, and 16 held out" % _FEWEST)
        scale = 255 if images.max() > 1 else 1
        sets.append((images.reshape(-1, 28, 28, 1).astype("float32") / scale, labels.astype(int)))
    return sets


def _baked():
    # type: () -> List[Array]
    with gzip.open(_BAKED) as stream:
        table = np.fromstring(stream.read().strip().replace(b"\n", b","), dtype="float32", sep=",").reshape(
            -1, 785
        )
    held = np.arange(len(table)) % 5 == 0  # the file is sorted by digit
    return [table[~held, :-1], table[~held, -1], table[held, :-1], table[held, -1]]


def _npz(path):
    # type: (str) -> List[Array]
    if not zipfile.is_zipfile(path):
        raise ValueError("it is missing, cut off, or not an .npz file")
    with np.load(path, allow_pickle=False) as archive:
        arrays = {name.lower(): archive[name] for name in archive.files}
    names = ("x_train", "y_train", "x_test", "y_test")
    if not set(names) <= set(arrays):
        raise ValueError("it needs the arrays " + ", ".join(names))
    return [arrays[name] for name in names]


def _folder(folder):
    # type: (str) -> List[Array]
    files = [os.path.join(folder, name) for name in sorted(os.listdir(folder))]

    def find(pattern):
        # type: (str) -> List[str]
        return [f for f in files if os.path.isfile(f) and re.match(pattern, os.path.basename(f).lower())]

    if find(r"mnist\.npz$"):
        return _npz(find(r"mnist\.npz$")[0])
    if not all(find(pattern) for pattern in _IDX):
        raise ValueError("it holds neither mnist.npz nor the four idx files")
    return [_idx(find(pattern)[0]) for pattern in _IDX]


def _idx(path):
    # type: (str) -> Array
    with open(path, "rb") as stream:
        data = stream.read()
    # The content decides, since browsers unpack these files but keep the .gz name.
    if data[:2] == b"\x1f\x8b":
        data = zlib.decompress(data, 16 + zlib.MAX_WBITS)
    if data[:3] != b"\0\0\x08":
        raise ValueError("%s is not an idx file" % os.path.basename(path))
    rank = ord(data[3:4])
    return np.frombuffer(data, "uint8", offset=4 + 4 * rank).reshape(
        struct.unpack_from(">%dI" % rank, data, 4)
    )


if __name__ == "__main__":
    try:
        load(sys.argv[1])
    except DAMAGE as error:
        sys.exit(str(error))
