"""The tasks. Each checks its options, does its work and prints. Slow imports are made inside the task."""

from dlstrata.cli.tasks.bench import bench
from dlstrata.cli.tasks.build import build
from dlstrata.cli.tasks.bundle import bundle
from dlstrata.cli.tasks.clean import clean
from dlstrata.cli.tasks.detect import detect
from dlstrata.cli.tasks.doctor import doctor
from dlstrata.cli.tasks.export import export
from dlstrata.cli.tasks.lock import lock
from dlstrata.cli.tasks.publish import publish
from dlstrata.cli.tasks.run import run
from dlstrata.cli.tasks.runs import runs
from dlstrata.cli.tasks.stacks import stacks
from dlstrata.cli.tasks.submit import submit
from dlstrata.cli.tasks.verify import verify

__all__ = [
    "bench",
    "build",
    "bundle",
    "clean",
    "detect",
    "doctor",
    "export",
    "lock",
    "publish",
    "run",
    "runs",
    "stacks",
    "submit",
    "verify",
]
