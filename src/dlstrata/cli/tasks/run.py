"""`invoke run`."""

import sys

from invoke.context import Context
from invoke.exceptions import Exit

from dlstrata.cli import selection
from dlstrata.cli.options import task
from dlstrata.cli.output.console import say
from dlstrata.cli.running import running
from dlstrata.doctor import failures
from dlstrata.errors import BadInput
from dlstrata.gpus import nvidia_smi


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
        from dlstrata.engine import connect
        from dlstrata.project import detect as detecting
        from dlstrata.project import request
        from dlstrata.project import run as runner

        # Invoke's own remainder is joined with spaces.
        command = sys.argv[sys.argv.index("--") + 1 :] if "--" in sys.argv else []
        if not command and not save:
            raise BadInput("Put the command after --, as in: invoke run --project DIR -- python train.py")
        asked = request.Request(
            project=detecting.folder(project),
            command=command,
            mode=mode and mode.strip().lower(),
            stack=selection.one_stack(cuda, cudnn, stack),
            base=base,
            extras=extras,
            packages=selection.split_packages(packages or []),
            without=(without or "").replace(",", " ").split(),
            save=save,
            workdir=workdir,
            environment=env or [],
            mounts=mount or [],
            network=network,
            terminal=sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty(),
        )
        gpus = nvidia_smi.probe()
        chosen, found = request.prepare(asked, gpus, progress)
        if command:
            with connect() as engine:
                status, output = runner.run(engine, asked, chosen, found, gpus, progress)
            for known in failures.explain(output):
                say(f"\n{known}")
            raise Exit(code=status)
