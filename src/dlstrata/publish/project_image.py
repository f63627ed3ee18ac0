"""Builds the image that `run` would use for a project, with the project's settings inside."""

import hashlib
import json

from dlstrata.build import build
from dlstrata.engine import Engine, Image, Session
from dlstrata.errors import Failed
from dlstrata.planning.plan import RunPlan
from dlstrata.progress import Progress
from dlstrata.publish import tags
from dlstrata.running import execute as runner
from dlstrata.stacks.variant import Variant


def provide(engine: Engine, plan: RunPlan, image: Variant, progress: Progress) -> Image:
    """Without its keras.json and .theanorc, the image would compute something else than under `run`."""
    assert plan.container  # A refusal has ended the task before.
    _, built = runner.build_image(engine, plan, image, False, progress)
    settings, variables = dict(plan.container.files), plan.container.portable_environment
    tag = build.SET_UP + hashlib.sha256(json.dumps([built, settings, variables]).encode()).hexdigest()[:12]
    if not engine.image(tag):
        session = Session(built, ["true"], [], "/", None, [], variables, settings, False, False, "none", None)
        engine.run_and_keep(session, tag, {build.TAG_LABEL: tag, tags.SETTINGS_LABEL: "1"}, list(variables))
    if not (found := engine.image(tag)):
        raise Failed("The project's settings could not be added to its image. Run: invoke doctor")
    if plan.setup:
        progress.note("The image lacks what the setup commands do. Run them where it is used.")
    return found
