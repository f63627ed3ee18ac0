"""Tells the user what a run left in the project's data folder."""

import re
import stat
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from rich.filesize import decimal

from dlstrata.escaping import one_line
from dlstrata.progress import Progress
from dlstrata.running import container_files
from dlstrata.running.data_folder import DataFolder

_MOST_LISTED = 10
# Libraries write these by themselves. They are kept too, but are not worth a line.
_HOUSEKEEPING = re.compile(
    r"/home/user/(\.cache/(matplotlib|fontconfig|pip)|\.config/matplotlib|\.nv|\.ipython|\.\w+_history"
    r"|\.keras/keras\.json|\.local/share/jupyter|\.jupyter)(/|$)"
    r"|/tmp/(tmp\w{6,8}\.py|pymp-[^/]+|__pycache__|\.dlstrata-journal-[^/]+)(/|$)|/run/|/var/cache/fontconfig/"
)
# A line stands for one entry of such a folder.
_GROUP = re.compile(r"(/(home/[^/]+|tmp|var/tmp|var/log|var/lib|var|mnt|media|srv|opt|root))?/[^/]+")


def now(data: DataFolder) -> int:
    """Return the time on the folder's own clock, which may be a file server's."""
    (mark := data.path / "started").touch()
    return mark.stat().st_ctime_ns


def announce(data: DataFolder, since: int, progress: Progress) -> None:
    groups = _written(data.files, since)
    if groups:
        progress.note("Kept outside the project, where its next run will find them again:")
    for path, sizes in sorted(groups.items(), key=lambda group: -sum(group[1]))[:_MOST_LISTED]:
        count = f"{len(sizes)} files, " if len(sizes) > 1 else ""
        progress.note("  " + one_line(f"{path} ({count}{decimal(sum(sizes))}) is {data.files}{path}"))
    if len(groups) > _MOST_LISTED:
        progress.note(f"  and {len(groups) - _MOST_LISTED} more in {data.files}")
    if _written(data.path / "software", since):
        progress.note(
            f"The command wrote among the image's software, and a copy is in {data.path / 'software'}. "
            "The next run starts from the image again. To install something, use --packages or --setup."
        )


def _written(top: Path, since: int) -> dict[str, list[int]]:
    """Return the sizes of the files that were written, in groups."""
    groups = defaultdict(list)
    for path, file in container_files.entries(top, lambda path: not _HOUSEKEEPING.match(path)):
        with suppress(OSError):  # Another run may remove it.
            found, group = file.lstat(), _GROUP.match(path)
            is_new = stat.S_ISREG(found.st_mode) and found.st_ctime_ns >= since
            if is_new and group and not _HOUSEKEEPING.match(path):
                groups[group[0]].append(found.st_size)
    return groups
