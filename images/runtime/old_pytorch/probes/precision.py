import os

import torch

from ... import MYPY

if MYPY:
    from typing import Any  # noqa: F401


def tf32():
    # type: () -> Any
    return (
        getattr(torch.backends.cudnn, "allow_tf32", False) and os.environ.get("NVIDIA_TF32_OVERRIDE") != "1"
    )
