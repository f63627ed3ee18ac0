"""Brings the home folder that all projects shared up to release e618ace out of its volume."""

import re

from filelock import FileLock

from dlstrata import paths
from dlstrata.engine import CACHE_VOLUME, Engine, Session
from dlstrata.progress import Progress
from dlstrata.running import container_files
from dlstrata.running.data_folder import DataFolder
from dlstrata.running.outputs import HOME

_COMPILED = re.compile(r"/[^/]+/(theano-(cold|[0-9a-f]{12})|python[\d.]+-numpy[\d.]+|nvidia|pocl)(/|$)")


def offer(engine: Engine, session: Session, data: DataFolder, progress: Progress) -> None:
    """Copy it once, and tell each project's first run of it. Only the user knows whose files they are."""
    if not engine.has_volume(CACHE_VOLUME):
        return
    top, home = paths.data() / "shared-home", f"user-{(session.user or '0').partition(':')[0]}"
    top.mkdir(0o700, exist_ok=True)
    with FileLock(top / "lock"):
        if not (done := top / f"{home}.copied").exists():
            with engine.volume_archive(session.image, CACHE_VOLUME, home) as stream:
                if stream:
                    container_files.unpack(stream, top, "/", {}, lambda path: not _COMPILED.match(path))
            done.touch()
    if any(file.is_file() for _, file in container_files.entries(top / home)):
        progress.note(
            f"This project has its own home folder, {data.files}{HOME}. The one that all projects shared "
            f"before is in {top / home}. Copy from it what this project needs, such as its checkpoints."
        )
