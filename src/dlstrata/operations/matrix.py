"""What `stacks` shows."""

from typing import Any

from dlstrata.data import gpus, plan
from dlstrata.data.stackfile import StackFile


def describe(file: StackFile) -> dict[str, Any]:
    stack, lock = file.stack, file.lock()
    return {
        **stack.model_dump(
            include={"name", "cuda", "cudnn", "python", "driver", "default", "upstream", "verified"}
        ),
        "tag": f"dlstrata:{stack.name}" + ("-base" if stack.needs_base else ""),
        "needs_base": stack.needs_base,
        "backends": stack.backends,
        "extras": stack.extras,
        "versions": {backend: plan.versions(lock.packages, backend) for backend in stack.backends},
        "gpus": gpus.support(stack, lock),
    }
