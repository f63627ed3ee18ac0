"""The precision of float32 on Ampere and later cards."""

from __future__ import absolute_import

import os

import torch

from ... import MYPY

if MYPY:
    from ..table import Release  # noqa: F401


def tf32(written_for):
    # type: (Release) -> None
    if os.environ.get("NVIDIA_TF32_OVERRIDE") != "1":  # --fast sets it.
        torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cudnn.allow_tf32 = False
