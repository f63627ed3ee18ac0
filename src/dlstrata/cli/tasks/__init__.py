"""The tasks. Each checks its options, calls an operation and prints; imports wait until they are needed."""

from dlstrata.cli.tasks.checks import bench, publish, verify
from dlstrata.cli.tasks.images import build, bundle, clean, lock, stacks
from dlstrata.cli.tasks.projects import detect, doctor, run

__all__ = [
    "bench",
    "build",
    "bundle",
    "clean",
    "detect",
    "doctor",
    "lock",
    "publish",
    "run",
    "stacks",
    "verify",
]
