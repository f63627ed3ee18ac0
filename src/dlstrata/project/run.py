"""Executes a run plan: locks its packages, builds its image, and starts its container."""

import hashlib
import json
import os

from dlstrata.build import build
from dlstrata.doctor import failures
from dlstrata.engine import CACHE, Engine, Session
from dlstrata.errors import BadInput, Unavailable
from dlstrata.gpus.cards import Gpus
from dlstrata.progress import Progress
from dlstrata.project import saved_stack
from dlstrata.project.request import SAVED
from dlstrata.project.run_plan import RunPlan, requirement
from dlstrata.stacks.variant import Variant


def lock_image(plan: RunPlan, save: bool, progress: Progress) -> Variant:
    """Announce the plan, and return its image with the packages locked on top."""
    if plan.image is None:
        raise Unavailable("\n".join([*plan.warnings, "To try one anyway, add --cuda X or --stack NAME."]))
    if plan.refusal:
        raise BadInput(plan.refusal)
    for warning in plan.warnings:
        progress.note(f"warning: {warning}")
    image, save = plan.image, save and not plan.is_saved
    if plan.packages or save:
        image = saved_stack.resolve(plan, image, save, progress)
    locked = {package.pypi_name for package in image.file.lock().packages}
    packages = ", ".join(requirement(one) for one in plan.packages if one.name in locked)
    origin = SAVED if plan.is_saved else plan.image.file.stack.name
    progress.note(f"Using {origin} with {plan.backend}" + (f", and {packages}" if packages else ""))
    if plan.runtime:
        progress.note(plan.runtime)
    return image


def execute(engine: Engine, plan: RunPlan, image: Variant, gpus: Gpus, progress: Progress) -> tuple[int, str]:
    """Return the command's exit status, and the end of its output if it failed."""
    container = plan.container
    if container is None:
        raise BadInput(plan.refusal)
    if not engine.is_local:
        progress.note(f"The engine is on another machine, so {plan.project} must exist there too.")
    built = build.build(engine, image, image.file.lock(), build.Options(tag=_tag(image)), progress).id
    # With a rootless engine, the container's root is the caller.
    as_caller = hasattr(os, "getuid") and not engine.is_rootless
    return engine.run_session(
        Session(
            built,
            list(container.command),
            list(container.mounts),
            container.workdir,
            f"{os.getuid()}:{os.getgid()}" if as_caller else None,
            os.getgroups() if as_caller else [],
            {"HOME": f"{CACHE}/user-{os.getuid() if as_caller else 0}", **container.environment},
            dict(container.files),
            gpus=_offers_gpus(engine, built, gpus, progress),
            terminal=container.terminal,
            network=container.network,
            port=container.port,
        )
    )


def _tag(image: Variant) -> str | None:
    """Every project's stack has the same name, so its image is tagged by its content."""
    if image.file.path.name != SAVED:
        return None
    lock = image.file.lock()
    content = json.dumps([image.tag, image.file.stack.model_dump(), lock.inputs, lock.dumps()], default=str)
    return f"dlstrata:project-{hashlib.sha256(content.encode()).hexdigest()[:12]}"


def _offers_gpus(engine: Engine, image: str, gpus: Gpus, progress: Progress) -> bool:
    if engine.is_local and not gpus.cards:
        return False
    refusal = engine.gpu_refusal(image)
    if refusal and gpus.cards:
        known = [failure.cure for failure in failures.explain(refusal) if failure.name != "no-toolkit"]
        cure = " ".join(known) or "Install the NVIDIA Container Toolkit."
        progress.note(f"warning: The engine offers no GPU ({refusal}). {cure}")
    return refusal is None
