"""A stack's row in the support matrix that `invoke stacks` prints."""

from typing import Any

from dlstrata.gpus import support
from dlstrata.stacks import lockfile
from dlstrata.stacks.loader import StackFile


def label(backend: str, versions: dict[str, str]) -> str:
    """Return a backend's name with its version, and with that of the library behind the bridge."""
    bridge = f" on {versions['bridge']}" if "bridge" in versions else ""
    return f"{backend} {versions.get(backend, '')}{bridge}"


def describe(file: StackFile) -> dict[str, Any]:
    stack, lock = file.stack, file.lock()
    return {
        **stack.model_dump(
            include={"name", "cuda", "cudnn", "python", "driver", "default", "upstream", "verified"}
        ),
        "tag": f"dlstrata:{stack.name}" + ("-base" if stack.needs_base else ""),
        "needs_base": stack.needs_base,
        "bridge": stack.bridged,
        "backends": stack.backends,
        "extras": stack.extras,
        "versions": {backend: lockfile.versions(lock.packages, backend) for backend in stack.backends},
        "gpus": support.support(stack, lock),
    }
