"""Turns a locked plan into a built image."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from dlstrata.build import build, marks, usage
from dlstrata.engine import Engine
from dlstrata.planning.plan import Plan
from dlstrata.planning.request import SAVED
from dlstrata.progress import Progress
from dlstrata.running import lock_plan, standalone, without_cuda
from dlstrata.running.lock_plan import LockedPlan
from dlstrata.stacks.variant import Variant


@dataclass(frozen=True)
class BuiltImage:
    plan: Plan
    image: Variant  # What the engine built.
    id: str
    name: str  # Its tag.
    bare: str  # The id of the image without the project's settings, on which setup commands run.


def build_image(engine: Engine, locked: LockedPlan, progress: Progress) -> BuiltImage:
    """Return an image that stands alone: with the project mounted, it computes what `run` computes."""
    built = build_bare(engine, locked, progress)
    return with_settings(engine, built, built.bare, {})


def with_settings(
    engine: Engine, built: BuiltImage, under: str, setup: Mapping[str, Sequence[str]]
) -> BuiltImage:
    """The settings come last, since they differ from command to command, and the setup's layers must not."""
    name, image = standalone.provide(engine, under, built.plan, built.image, setup)
    return replace(built, id=image.id, name=name)


def build_bare(engine: Engine, locked: LockedPlan, progress: Progress) -> BuiltImage:
    """Only a build shows that a source package is broken. The plan then gets a lock without that package."""
    while True:
        image = _to_build(engine, locked)
        options = build.Options(tag=_tag(locked.plan, image))
        try:
            built = build.build(engine, image, image.file.lock(), options, progress)
        except build.SourceFailed as failure:
            if not locked.plan.selection.packages:  # The package is one of a stack file's own.
                raise
            locked = lock_plan.without(locked, failure.file, progress)
        else:
            usage.hold(engine, built.tag, project=locked.plan.project)
            return BuiltImage(locked.plan, image, built.id, built.tag, built.id)


def _to_build(engine: Engine, locked: LockedPlan) -> Variant:
    image = locked.image
    # The cards of a remote engine are not known yet.
    if locked.plan.selection.cuda != "optional" or not engine.is_local:
        return image
    return image if engine.image(_tag(locked.plan, image) or image.tag) else without_cuda.lighter(image)


def _tag(plan: Plan, image: Variant) -> str | None:
    """Tag a project's image by its content, so that no project can take the tag of another image."""
    if not plan.selection.is_saved and image.file.path.name != SAVED:
        return None
    lock = image.file.lock()
    content = json.dumps([image.tag, image.file.stack.model_dump(), lock.inputs, lock.dumps()], default=str)
    return marks.PROJECT + hashlib.sha256(content.encode()).hexdigest()[:12]
