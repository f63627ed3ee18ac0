"""Builds the image that `run` would use for a project, with the project's settings inside."""

import hashlib
import json

from dlstrata.build import build
from dlstrata.engine import Engine, Image
from dlstrata.errors import Failed
from dlstrata.progress import Progress
from dlstrata.publish import tags
from dlstrata.runners.docker.runner import DockerRunner
from dlstrata.runners.interface import Session
from dlstrata.running.build_image import build_image
from dlstrata.running.lock_plan import LockedPlan


def provide(engine: Engine, locked: LockedPlan, progress: Progress) -> Image:
    """Without its keras.json and .theanorc, the image would compute something else than under `run`."""
    plan, built = locked.plan, build_image(engine, locked, progress).id
    settings, variables = dict(plan.container.files), plan.container.portable_environment
    tag = build.SET_UP + hashlib.sha256(json.dumps([built, settings, variables]).encode()).hexdigest()[:12]
    if not engine.image(tag):
        session = Session(built, ["true"], environment=variables, files=settings)
        with DockerRunner(engine).create(session) as container:
            if container.run(session)[0] == 0:
                engine.commit(
                    container.name, tag, {build.TAG_LABEL: tag, tags.SETTINGS_LABEL: "1"}, variables
                )
    if not (found := engine.image(tag)):
        raise Failed("The project's settings could not be added to its image. Run: invoke doctor")
    if plan.selection.setup:
        progress.note("The image lacks what the setup commands do. Run them where it is used.")
    return found
