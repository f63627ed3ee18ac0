"""Executes a run plan: locks its packages, builds its image, and starts its container."""

import hashlib
import json
import os
import re
from dataclasses import replace

from dlstrata import files
from dlstrata.build import build
from dlstrata.doctor import failures
from dlstrata.doctor.explanation import Context
from dlstrata.engine import CACHE, Engine, Session
from dlstrata.errors import BadInput, Failed, Unavailable
from dlstrata.escaping import one_line
from dlstrata.gpus.cards import Gpus
from dlstrata.planning.plan import RunPlan
from dlstrata.planning.request import SAVED
from dlstrata.progress import Progress
from dlstrata.project import lfs
from dlstrata.running import (
    data_folder,
    git_folders,
    lock_plan,
    outputs,
    required_hashes,
    setup_step,
    shared_home,
    without_cuda,
)
from dlstrata.stacks import lockfile
from dlstrata.stacks.lockfile import importable, without_device
from dlstrata.stacks.schema import Layer
from dlstrata.stacks.variant import Variant

_UNBUILDABLE = re.compile(r"The source package (\S+) does not build")  # layers/packages/source.py says this.
_MOVES_FOLDERS = re.compile(
    r"rmtree|[rR]emove_?[tT]ree|[dD]elete_?[rR]ecursively|rmdir|removedirs|\brm +-|\bmv |[rR]enames?\("
    r"|\bmove\(|os\.replace"
)


def lock_image(plan: RunPlan, save: bool, progress: Progress) -> Variant:
    """Announce the plan, and return its image with the packages locked on top."""
    if plan.image is None:
        raise Unavailable("\n".join([*plan.warnings, "To try one anyway, add --cuda X or --stack NAME."]))
    if plan.refusal:
        raise BadInput(plan.refusal)
    for warning in plan.warnings:
        progress.note(one_line(f"warning: {warning}"))
    image, save = plan.image, save and not plan.is_saved
    if plan.packages or plan.system or plan.compiler or save:
        image = lock_plan.resolve(plan, image, save, progress)
    required_hashes.check(plan.hashed, image.file.lock(), progress)
    for move in plan.moves:
        progress.note(one_line(f"Taking {move}."))
    locked = importable(image.file.lock().packages)
    added = [locked[one.name] for one in plan.packages if one.name in locked]
    names = [f"{package.name} {package.version[:12]}" for package in added]
    packages = ", ".join([*names, *image.file.stack.layers.get("system", Layer()).apt])
    origin = SAVED if plan.is_saved else plan.image.file.stack.name
    progress.note(f"Using {origin} with {plan.backend}" + (f", and {packages}" if packages else ""))
    if plan.runtime:
        progress.note(plan.runtime)
    return image


def build_image(
    engine: Engine, plan: RunPlan, image: Variant, save: bool, progress: Progress
) -> tuple[Variant, str]:
    """Build the image, and return it with its id. If a source package does not build, do without that."""
    while True:
        # The cards of a remote engine are not known yet.
        if not plan.needs_cuda and engine.is_local and not engine.image(_tag(plan, image) or image.tag):
            image = without_cuda.lighter(image)
        try:
            options = build.Options(tag=_tag(plan, image))
            return image, build.build(engine, image, image.file.lock(), options, progress).id
        except Failed as error:
            source = _UNBUILDABLE.search(str(error))
            if not (source and plan.image and plan.packages):
                raise
            image = lock_plan.resolve(plan, plan.image, save and not plan.is_saved, progress, source[1])


def execute(
    engine: Engine, plan: RunPlan, image: Variant, built: str, gpus: Gpus, progress: Progress
) -> tuple[int, str]:
    """Run the command in the image with the id `built`. Return its status, and its output if it failed."""
    container = plan.container
    if container is None:
        raise BadInput(plan.refusal)
    if not engine.is_local:
        progress.note(f"The engine is on another machine, so {plan.project} must exist there too.")
    # With a rootless engine, the container's root is the caller.
    as_caller = hasattr(os, "getuid") and not engine.is_rootless
    uid = os.getuid() if as_caller else 0
    # A user's own mount there has always held the home.
    has_own_cache = any(target == CACHE for _, target, _ in container.mounts)
    home = f"{CACHE}/user-{uid}" if has_own_cache else outputs.HOME
    session = Session(
        built,
        list(container.command),
        list(container.mounts),
        container.workdir,
        f"{os.getuid()}:{os.getgid()}" if as_caller else None,
        os.getgroups() if as_caller else [],
        {"HOME": home, "DLSTRATA_UMASK": f"{files.UMASK:o}", **container.environment},
        dict(container.files),
        gpus=_offers_gpus(engine, built, gpus, progress),
        terminal=container.terminal,
        network=container.network,
        port=container.port,
        relayed=container.relayed,
    )
    data, is_new = data_folder.provide(plan.project)
    if is_new:
        shared_home.offer(engine, session, data, progress)
    outputs.rescue(engine, data, progress)
    with git_folders.protected(plan.project, container.mounts, progress) as mounts:
        session = outputs.with_home(engine, replace(session, folders=mounts), data)
        for setup in plan.setup:
            session, status, output = setup_step.once(engine, session, setup, plan, image, data, progress)
            if status:
                return status, output
        for outside in container.relayed:
            progress.note(f"Serving http://127.0.0.1:{outside}")
        texts = [*(source.text for source in plan.sources), *map(" ".join, plan.commands)]
        return outputs.run(engine, session, data, any(map(_MOVES_FOLDERS.search, texts)), progress)


def failure_context(plan: RunPlan, image: Variant) -> Context:
    """Return what helps to explain a failure of the command."""
    held = [p for p in image.file.lock().packages if set(image.layers).intersection(p.layers)]
    versions = {without_device(name): package.version for name, package in importable(held).items()}
    versions |= lockfile.versions(held, str(plan.backend)) | {"python": image.file.stack.python}
    return Context(versions, plan.as_of, lambda: lfs.pointers(plan.project), plan.unbuilt, plan.own_modules)


def _tag(plan: RunPlan, image: Variant) -> str | None:
    """Tag a project's image by its content, so that no project can take the tag of another image."""
    if not plan.is_saved and image.file.path.name != SAVED:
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
