"""Lists all of a folder, hidden parts and data too, at a bounded cost."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from dlstrata.paths import JOB_FOLDER

MOST_ENTRIES = 200_000
MOST_IN_A_FOLDER = 10_000
_NOT_ENTERED = (".git", "__pycache__")


def entries(top: Path) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yield each entry with its path from the top, the nearest first. Links are not followed."""
    return islice(_entries(top), MOST_ENTRIES)


def _entries(top: Path) -> Iterator[tuple[str, os.DirEntry[str]]]:
    pending = deque([""])
    while pending:
        prefix = pending.popleft()
        with suppress(OSError), os.scandir(top / prefix) as listing:
            for entry in islice(listing, MOST_IN_A_FOLDER):
                yield prefix + entry.name, entry
                is_apart = entry.name in _NOT_ENTERED or entry.name.startswith(JOB_FOLDER)
                if entry.is_dir(follow_symlinks=False) and not is_apart:
                    pending.append(f"{prefix}{entry.name}/")
