"""Lets the builds on one engine take turns.

If two builds run the same step at once, Docker keeps a layer that no prune removes (moby issue 46136).
"""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import Timeout

from dlstrata.build import budget, usage
from dlstrata.engine import Engine
from dlstrata.progress import Progress


@contextmanager
def taken(engine: Engine, progress: Progress) -> Iterator[None]:
    lock = usage.turn(engine)
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        progress.note("Waiting for another build on this engine to finish.")
        with progress.waiting():
            held = lock.acquire()
    with held:
        budget.before_building(engine, progress)
        usage.note_growth(engine)  # This comes first, since a build that is killed leaves cache too.
        yield
