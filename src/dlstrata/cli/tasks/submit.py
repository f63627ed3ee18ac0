"""`invoke submit`."""

from invoke.context import Context

from dlstrata.cli.fast import with_variable
from dlstrata.cli.options import task
from dlstrata.cli.output.console import print_json, print_script, show
from dlstrata.cli.running import running
from dlstrata.errors import BadInput


@task
def submit(
    c: Context,
    project: str = ".",
    image: str | None = None,
    each: list[str] | None = None,
    gpus: str | None = None,
    cpus: str | None = None,
    time: str | None = None,
    memory: str | None = None,
    partition: str | None = None,
    account: str | None = None,
    at_once: str | None = None,
    sbatch: list[str] | None = None,
    output: str | None = None,
    resume: str | None = None,
    dry_run: bool = False,
    json: bool = False,
    gpu: list[str] | None = None,
    mode: str | None = None,
    cuda: str | None = None,
    cudnn: str | None = None,
    stack: str | None = None,
    base: str | None = None,
    extras: str | None = None,
    packages: list[str] | None = None,
    without: str | None = None,
    workdir: str = ".",
    fast: bool = False,
    env: list[str] | None = None,
    mount: list[str] | None = None,
    network: str | None = None,
    system: list[str] | None = None,
    setup: list[str] | None = None,
    as_of: str | None = None,
    channels: str | None = None,
    pytorch: str | None = None,
) -> None:
    """Hand the command after -- to Slurm, as one job or as a sweep. It runs under Apptainer."""
    arguments = dict(locals())
    with running(c, has_dry_run=True, brief=True) as progress:
        from dlstrata.cli import submitting

        dry_run = dry_run or c.config.run.dry
        if resume is not None and dry_run:
            raise BadInput("--resume has no dry run. `invoke runs --show ID` lists the tasks.")
        if resume is not None:
            report, text = submitting.resume(arguments, progress)
        else:
            report, text = submitting.submit(with_variable(arguments), dry_run, progress)
        if json:
            print_json({"schema": 1, **report})
        else:
            (print_script if dry_run else show)(text)
