"""Runs a plan's command in its image."""

import os
import re
from dataclasses import replace
from pathlib import Path

from dlstrata import files
from dlstrata.build import budget, usage
from dlstrata.doctor import failures
from dlstrata.engine import Engine
from dlstrata.gpus.cards import Gpus
from dlstrata.paths import HOME
from dlstrata.planning.plan import Plan
from dlstrata.progress import Progress
from dlstrata.runners.interface import CACHE, GpusRefused, Job, Runner, Session
from dlstrata.running import data_folder, git_folders, output_summary, outputs, setup_step, shared_home
from dlstrata.running.build_image import BuiltImage
from dlstrata.running.given_image import GivenImage
from dlstrata.running.recording import Recorder

_MOVES_FOLDERS = re.compile(
    r"rmtree|[rR]emove_?[tT]ree|[dD]elete_?[rR]ecursively|rmdir|removedirs|\brm +-|\bmv |[rR]enames?\("
    r"|\bmove\(|os\.replace"
)


def session_of(plan: Plan, image: str, uid: int) -> Session:
    container = plan.container
    # A user's own mount there has always held the home.
    has_own_cache = any(target == CACHE for _, target, _ in container.mounts)
    home = f"{CACHE}/user-{uid}" if has_own_cache else HOME
    return Session(
        image,
        list(container.command),
        list(container.mounts),
        container.workdir,
        environment={"HOME": home, "DLSTRATA_UMASK": f"{files.UMASK:o}", **container.environment},
        files=dict(container.files),
        interactive=True,
        terminal=container.terminal,
        network=container.network,
        port=container.port,
        relayed=container.relayed,
    )


def on_the_engine(
    engine: Engine,
    runner: Runner,
    plan: Plan,
    image: BuiltImage | GivenImage,
    gpus: Gpus,
    recorder: Recorder,
    progress: Progress,
) -> tuple[int, str]:
    """Run the plan's command. Return its status, and its output if it failed.

    The engine is needed only for what it stores: the results of setup commands, and the old shared home.
    """
    if not runner.is_local:
        progress.note(f"The engine is on another machine, so {plan.project} must exist there too.")
    # With a rootless engine, or Docker Desktop for Linux, the container's root is the caller.
    as_caller = hasattr(os, "getuid") and not runner.is_rootless
    session = replace(
        recorder.listening(session_of(plan, image.id, os.getuid() if as_caller else 0)),
        user=f"{os.getuid()}:{os.getgid()}" if as_caller else None,
        groups=os.getgroups() if as_caller else [],
        gpus=_offers_gpus(runner, image.id, gpus, progress),
    )
    data, is_new = data_folder.provide(plan.project)
    usage.hold(engine, data.volume, project=plan.project)
    if is_new:
        shared_home.offer(engine, runner, session, data, progress)
    outputs.rescue(runner, data, progress)
    with git_folders.protected(plan.project, plan.container.mounts, progress) as mounts:
        session = outputs.with_home(runner, replace(session, folders=mounts), data)
        if isinstance(image, BuiltImage):
            done = setup_step.run_all(engine, runner, session, replace(image, plan=plan), data, progress)
            if done.status:
                return done.status, done.output
            if done.built.id != image.id:
                session = replace(session, image=done.built.id)
                recorder.use_image(done.built.name, done.built.id)
        budget.after_building(engine, progress)  # The command may take days.
        _announce(plan, recorder, progress)
        session = recorder.with_journal(session, None if runner.is_local else data.files)
        texts = [*(source.text for source in plan.sources), *map(" ".join, plan.commands)]
        return outputs.run(runner, session, data, any(map(_MOVES_FOLDERS.search, texts)), progress)


def under_apptainer(
    program: Path, plan: Plan, image: Path, gpus: Gpus, recorder: Recorder, progress: Progress
) -> tuple[int, str]:
    """The project's kept files are the container's `/` there, so nothing has to be copied in or out."""
    from dlstrata.runners.apptainer import runner  # It needs modules that Windows lacks.

    data, _ = data_folder.provide(plan.project)
    session = recorder.listening(session_of(plan, str(image), os.getuid()))
    has_gpus = bool(gpus.cards or gpus.problem) or runner.has_driver()
    environment = {**runner.cards_of_the_job(os.environ), **session.environment}
    session = replace(
        session, gpus=has_gpus, cache_volume=data_folder.cache_name(plan.project), environment=environment
    )
    if plan.request and list(plan.request.command[:1]) == ["notebook"]:
        # Jupyter would listen on the cluster's network, which is the container's too.
        start = len(session.command) - len(plan.request.command) + 1
        session = replace(
            session, command=[*session.command[:start], "--ip=127.0.0.1", *session.command[start:]]
        )
    started = output_summary.now(data)
    with git_folders.protected(plan.project, plan.container.mounts, progress) as mounts:
        _announce(plan, recorder, progress)
        try:
            return runner.run(
                recorder.with_journal(replace(session, folders=mounts)), image, data.files, program
            )
        finally:
            output_summary.announce(data, started, progress)


def _announce(plan: Plan, recorder: Recorder, progress: Progress) -> None:
    progress.note(f"Run {recorder.record.id} uses the image {recorder.record.image.name}")
    for outside in plan.container.relayed:
        progress.note(f"Serving http://127.0.0.1:{outside}")


def _offers_gpus(runner: Runner, image: str, gpus: Gpus, progress: Progress) -> bool:
    if runner.is_local and not gpus.cards:
        return False
    try:
        runner.run(Job(image, [], entrypoint=["/bin/true"], gpus=True), lambda line: None)
    except GpusRefused as refusal:
        if gpus.cards:
            known = [one.cure for one in failures.explain(str(refusal)) if one.name != "no-toolkit"]
            cure = " ".join(known) or "Install the NVIDIA Container Toolkit."
            progress.note(f"warning: The engine offers no GPU ({refusal}). {cure}")
        return False
    return True
