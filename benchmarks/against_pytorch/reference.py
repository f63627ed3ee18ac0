"""Prints expected.json: the number of weights and the first three losses, from PyTorch in float64.

Usage: python -m benchmarks.against_pytorch.reference [small|full]...  The full ResNet takes 14 GB of memory.
"""

import json
import sys

import torch

from . import workloads
from .side import Row
from .torch_side import TorchSide


def expected(name: str, scale: str) -> Row:
    side = TorchSide(torch.float64)
    weights = side.prepare(name, scale)["weights"]
    return {"weights": weights, "losses": [round(loss, 8) for loss in side.check()["losses"]]}


if __name__ == "__main__":
    scales = sys.argv[1:] or workloads.SIZES
    table = {scale: {name: expected(name, scale) for name in workloads.SIZES[scale]} for scale in scales}
    print(json.dumps(table, indent=1))
