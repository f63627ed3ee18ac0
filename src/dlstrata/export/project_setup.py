"""Runs a project's setup commands for an export, in the container that `run` gives them."""

import os
from dataclasses import replace

from dlstrata.engine import Engine
from dlstrata.progress import Progress
from dlstrata.runners.interface import Runner
from dlstrata.running import data_folder, execute, git_folders, line_ends, outputs, setup_step
from dlstrata.running.build_image import BuiltImage


def run(engine: Engine, runner: Runner, built: BuiltImage, progress: Progress) -> setup_step.SetUp:
    plan = line_ends.mended(built.plan, progress) if runner.is_local else built.plan
    session = execute.session_of(plan, built.id, 0)
    if not runner.is_rootless:
        session = replace(session, user=f"{os.getuid()}:{os.getgid()}", groups=os.getgroups())
    data, _ = data_folder.provide(plan.project)
    with git_folders.protected(plan.project, plan.container.mounts, progress) as mounts:
        session = outputs.with_home(runner, replace(session, folders=mounts), data)
        return setup_step.run_all(engine, runner, session, replace(built, plan=plan), data, progress)
