"""What `clean` does about the files that runs have kept."""

import os
import shutil
from pathlib import Path

from dlstrata import paths
from dlstrata.build.clean import Cleaned, described
from dlstrata.engine import Engine
from dlstrata.errors import BadInput
from dlstrata.progress import Progress
from dlstrata.runners.docker.runner import DockerRunner
from dlstrata.running import data_folder, outputs


def rescue_all(engine: Engine, progress: Progress) -> None:
    for data in data_folder.every():
        outputs.rescue(DockerRunner(engine), data, progress)


def remove(engine: Engine, project: str, dry_run: bool, progress: Progress) -> Cleaned:
    """Remove one project's data folder and compile cache. The project itself may be gone."""
    data = project and data_folder.find(Path(os.path.realpath(os.path.expanduser(project))))  # noqa: PTH111
    if not data:
        raise BadInput(
            f"No run has kept files for {project!r}. Name a project's folder. "
            f"All that was kept is in {paths.data() / 'projects'}."
        )
    removed = described(data.path)
    if not dry_run:
        outputs.rescue(DockerRunner(engine), data, progress)
        if any(data.path.glob("runs/*.json")):
            raise BadInput(f"A run of {project} is still going. Wait for it to end.")
        engine.remove_volume(data.volume)
        shutil.rmtree(data.path)
    return Cleaned([removed])
