"""`invoke build`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from invoke.context import Context
from rich.filesize import decimal

from dlstrata.cli import selection
from dlstrata.cli.options import task
from dlstrata.cli.output.console import print_json, say, show
from dlstrata.cli.running import running, stack_failure
from dlstrata.errors import BadInput
from dlstrata.gpus import verdicts
from dlstrata.stacks import catalog, variant
from dlstrata.stacks.loader import StackFile


@task
def build(
    c: Context,
    cuda: str | None = None,
    cudnn: str | None = None,
    stack: str | None = None,
    all: bool = False,
    backends: str | None = None,
    extras: str | None = None,
    tag: str | None = None,
    base: str | None = None,
    os: str | None = None,
    offline: bool = False,
    no_cache: bool = False,
    builder: str | None = None,
    cache_from: str | None = None,
    cache_to: str | None = None,
    bundle: str | None = None,
    json: bool = False,
    cpu_only: bool = False,
) -> None:
    """Build a stack's image from its lock."""
    with running(c) as run:
        from dlstrata.build import budget
        from dlstrata.build import build as building
        from dlstrata.engine import connect
        from dlstrata.gpus import nvidia_smi

        if bundle is not None and (
            all or cpu_only or selection.flags(cuda=cuda, cudnn=cudnn, stack=stack, base=base, os=os)
        ):
            raise BadInput("A bundle names its own stack and system. Leave out the options that choose them.")
        if all and tag is not None:
            raise BadInput("--tag names one image, and --all builds several. Leave one of them out.")
        if tag and "@" in tag:
            raise BadInput("--tag cannot hold a digest, which comes from the content. Use NAME[:TAG].")
        options = building.Options(
            None if tag is None else variant.reference(tag, "--tag"),
            selection.os_image(os, base),
            offline or bundle is not None,
            no_cache,
            builder,
            cache_from,
            cache_to,
        )

        def shown(built: building.Built) -> dict[str, Any]:
            if not json:
                state = f"built in {built.seconds:.0f} s" if built.changed else "is up to date"
                show(f"{built.tag} {state} ({decimal(built.size, precision=2)})")
            return {"ok": True, **asdict(built)}

        def warn(image: variant.Variant) -> None:
            for line in verdicts.judge(image.file, image.file.lock(), gpus).advice(image.backends):
                say(f"warning: {line}")

        def one(file: StackFile) -> dict[str, Any]:
            image = variant.choose(file, backends, extras, base, cpu_only)
            if not cpu_only:
                warn(image)
            with connect() as engine:
                built = building.build(engine, image, file.lock(), options, run)
                budget.after_building(engine, run)
                return shown(built)

        gpus = nvidia_smi.probe()
        if bundle is None:
            images = run.each(
                catalog.select(cuda, cudnn, stack, all),
                one,
                lambda file, error: stack_failure(file.stack.name, error),
            )
        else:
            from dlstrata.build import bundle as bundling

            with bundling.opened(Path(bundle), run) as source:
                warn(bundling.chosen(source, backends, extras))
                with connect() as engine:
                    images = [shown(bundling.rebuild(engine, source, backends, extras, options, run))]
        if json:
            print_json({"schema": 1, "ok": not run.statuses, "images": images})
