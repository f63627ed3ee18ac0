"""Lets the builds on one engine take turns.

If two builds run the same step at once, Docker keeps a layer that no prune removes (moby issue 46136).
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from dlstrata import paths
from dlstrata.engine import Engine
from dlstrata.progress import Progress


@contextmanager
def taken(engine: Engine, progress: Progress) -> Iterator[None]:
    name = hashlib.sha256(f"{engine.info['Name']} {engine.info['DockerRootDir']}".encode()).hexdigest()
    lock = FileLock(paths.cache() / f"building-{name[:12]}.lock")
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        progress.note("Waiting for another build on this engine to finish.")
        held = lock.acquire()
    with held:
        yield
