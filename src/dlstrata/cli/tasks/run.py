"""`invoke run`."""

from invoke.context import Context
from invoke.exceptions import Exit

from dlstrata.cli.fast import with_variable
from dlstrata.cli.options import task
from dlstrata.cli.running import running


@task
def run(
    c: Context,
    project: str | None = None,
    mode: str | None = None,
    save: bool = False,
    cuda: str | None = None,
    cudnn: str | None = None,
    stack: str | None = None,
    base: str | None = None,
    extras: str | None = None,
    packages: list[str] | None = None,
    without: str | None = None,
    workdir: str | None = None,
    fast: bool = False,
    env: list[str] | None = None,
    mount: list[str] | None = None,
    network: str | None = None,
    system: list[str] | None = None,
    setup: list[str] | None = None,
    port: list[str] | None = None,
    read_only: bool = False,
    as_of: str | None = None,
    channels: str | None = None,
    pytorch: str | None = None,
    image: str | None = None,
    again: str | None = None,
    record: str | None = None,
) -> None:
    """Run the command after -- on a project, in the image that it needs. What is missing is built."""
    arguments = dict(locals())
    with running(c, brief=True) as progress:
        from dlstrata.cli import local_run

        if (status := local_run.run(with_variable(arguments), progress)) is not None:
            raise Exit(code=status)
