"""The tasks that start from the user's machine and code."""

import re
import sys
from dataclasses import asdict
from pathlib import Path

from invoke.context import Context
from invoke.exceptions import Exit

from dlstrata import files
from dlstrata.adapters import nvidia
from dlstrata.cli import diagnosis
from dlstrata.cli.console import print_json, say
from dlstrata.cli.running import running
from dlstrata.cli.tasks.options import task
from dlstrata.data import catalog, failures, findings, verdicts
from dlstrata.data.host import Gpus, card_named
from dlstrata.data.stackfile import StackFile
from dlstrata.errors import BadInput, Failed, Unavailable


def split_packages(given: list[str]) -> list[str]:
    """At the commas between requirements, and not at those of a>1,<2 or a[x,y]."""
    return [one for text in given for one in re.split(r",(?=\s*[A-Za-z./])(?![^\[]*\])", text)]


def _other_machine(cards: list[str] | None, driver: str | None) -> Gpus | None:
    if driver is not None and not (cards and re.fullmatch(r"\d+(\.\d+)*", driver, re.ASCII)):
        raise BadInput("--driver takes a version such as 535.104, and goes with --gpu.")
    return Gpus(tuple(map(card_named, cards)), driver) if cards else None


def _one_stack(cuda: str | None, cudnn: str | None, stack: str | None) -> StackFile | None:
    return (
        None if (cuda, cudnn, stack) == (None, None, None) else catalog.select(cuda, cudnn, stack, False)[0]
    )


@task
def doctor(
    c: Context,
    cuda: str | None = None,
    cudnn: str | None = None,
    stack: str | None = None,
    gpu: list[str] | None = None,
    driver: str | None = None,
    log: str | None = None,
    json: bool = False,
) -> None:
    """Check this machine and tell which stacks serve it, or explain an error log."""
    with running(c) as run:
        asked, gpus = _one_stack(cuda, cudnn, stack), _other_machine(gpu, driver)
        if log is not None:
            if asked or gpus:
                raise BadInput("--log explains a log alone. Leave out the other options.")
            known = failures.explain(files.read_ends(None if log == "-" else Path(log)))
            diagnosis.show_failures(known, json)
            run.statuses.append(0 if known else Failed.status)
            return
        if gpus:
            found = list(findings.of_gpus(gpus))
        else:
            from dlstrata.operations.doctor import examine

            host = examine()
            found, gpus = list(findings.of_host(host)), host.gpus
        judged = [
            verdicts.judge(file, file.lock(), gpus) for file in ([asked] if asked else catalog.shipped())
        ]
        ok = any(verdict.serves for verdict in judged) and all(f.status != "problem" for f in found)
        run.statuses.append(0 if ok else Unavailable.status)
        if json:
            stacks = [diagnosis.verdict_json(verdict) for verdict in judged]
            print_json({"schema": 1, "ok": ok, "findings": [asdict(f) for f in found], "stacks": stacks})
        else:
            diagnosis.show_host(found, judged)


@task
def detect(
    c: Context,
    project: str = ".",
    gpu: list[str] | None = None,
    driver: str | None = None,
    json: bool = False,
) -> None:
    """Tell which stack, backend and packages a project needs, with the evidence. Nothing is executed."""
    with running(c) as run:
        from dlstrata.operations import detect as detecting

        folder = detecting.folder(project)
        found = detecting.detect(folder, _other_machine(gpu, driver) or nvidia.probe()).to_json()
        if (folder / detecting.SAVED).exists():
            found["warnings"].append(f"`run` uses the project's {detecting.SAVED}, and not this choice.")
        run.statuses.append(0 if found["stack"] else Unavailable.status)
        if json:
            print_json(found)
        else:
            diagnosis.show_detection(found)


@task
def run(
    c: Context,
    project: str = ".",
    mode: str | None = None,
    save: bool = False,
    cuda: str | None = None,
    cudnn: str | None = None,
    stack: str | None = None,
    base: str | None = None,
    extras: str | None = None,
    packages: list[str] | None = None,
    without: str | None = None,
    workdir: str = ".",
    env: list[str] | None = None,
    mount: list[str] | None = None,
    network: str | None = None,
) -> None:
    """Run the command after -- on a project, in the image that it needs. What is missing is built."""
    with running(c) as progress:
        from dlstrata.adapters.engine import connect
        from dlstrata.operations import detect as detecting
        from dlstrata.operations import prepare
        from dlstrata.operations import run as runner

        # Invoke's own remainder is joined with spaces.
        command = sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []
        if not command and not save:
            raise BadInput("Put the command after --, as in: invoke run --project DIR -- python train.py")
        request = prepare.Request(
            project=detecting.folder(project),
            command=command,
            mode=mode and mode.strip().lower(),
            stack=_one_stack(cuda, cudnn, stack),
            base=base,
            extras=extras,
            packages=split_packages(packages or []),
            without=(without or "").replace(",", " ").split(),
            save=save,
            workdir=workdir,
            environment=env or [],
            mounts=mount or [],
            network=network,
            terminal=sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty(),
        )
        gpus = nvidia.probe()
        chosen, found = prepare.prepare(request, gpus, progress)
        if command:
            with connect() as engine:
                status, output = runner.run(engine, request, chosen, found, gpus, progress)
            for known in failures.explain(output):
                say(f"\n{known}")
            raise Exit(code=status)
