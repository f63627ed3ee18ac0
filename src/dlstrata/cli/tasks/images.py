"""The tasks that make, keep and remove images."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from invoke.context import Context

from dlstrata import files
from dlstrata.cli import reporting, tables
from dlstrata.cli.console import print_json, print_table, say
from dlstrata.cli.running import running
from dlstrata.cli.tasks.options import task
from dlstrata.data import catalog, variant, verdicts
from dlstrata.data.stackfile import StackFile
from dlstrata.errors import BadInput, Failed


def _failure(file: StackFile, error: str) -> dict[str, Any]:
    return {"ok": False, "stack": file.stack.name, "error": error}


def _os(os: str | None, base: str | None) -> str | None:
    if base is not None and os is not None:
        raise BadInput("--base brings its own system, so --os has no place. Leave one of them out.")
    return None if os is None else variant.reference(os, "--os")


@task
def stacks(c: Context, json: bool = False) -> None:
    """List the stacks: their versions, the GPUs that they serve, and how far each is verified."""
    with running(c):
        from dlstrata.operations import matrix

        rows = [matrix.describe(file) for file in catalog.shipped()]
        if json:
            print_json({"schema": 1, "stacks": rows})
        else:
            print_table(tables.stacks(rows))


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
) -> None:
    """Build a stack's image from its lock."""
    with running(c) as run:
        from dlstrata.adapters import nvidia
        from dlstrata.adapters.engine import connect
        from dlstrata.operations import build as building

        if bundle is not None and (
            all or reporting.flags(cuda=cuda, cudnn=cudnn, stack=stack, base=base, os=os)
        ):
            raise BadInput("A bundle names its own stack and system. Leave out the options that choose them.")
        if all and tag is not None:
            raise BadInput("--tag names one image, and --all builds several. Leave one of them out.")
        if tag and "@" in tag:
            raise BadInput("--tag cannot hold a digest, which comes from the content. Use NAME[:TAG].")
        options = building.Options(
            None if tag is None else variant.reference(tag, "--tag"),
            _os(os, base),
            offline or bundle is not None,
            no_cache,
            builder,
            cache_from,
            cache_to,
        )

        def shown(built: building.Built) -> dict[str, Any]:
            if not json:
                state = f"built in {built.seconds:.0f} s" if built.changed else "is up to date"
                print(f"{built.tag} {state} ({built.size / 1e9:.2f} GB)", flush=True)
            return {"ok": True, **asdict(built)}

        def warn(image: variant.Variant) -> None:
            for line in verdicts.judge(image.file, image.file.lock(), gpus).advice(image.backends):
                say(f"warning: {line}")

        def one(file: StackFile) -> dict[str, Any]:
            image = variant.choose(file, backends, extras, base)
            warn(image)
            with connect() as engine:
                return shown(building.build(engine, image, file.lock(), options, run))

        gpus = nvidia.probe()
        if bundle is None:
            images = run.each(catalog.select(cuda, cudnn, stack, all), one, _failure)
        else:
            from dlstrata.operations import bundle as bundling

            with bundling.opened(Path(bundle), run) as source:
                warn(bundling.chosen(source, backends, extras))
                with connect() as engine:
                    images = [shown(bundling.rebuild(engine, source, backends, extras, options, run))]
        if json:
            print_json({"schema": 1, "ok": not run.statuses, "images": images})


@task
def lock(
    c: Context,
    cuda: str | None = None,
    cudnn: str | None = None,
    stack: str | None = None,
    all: bool = False,
    check: bool = False,
    json: bool = False,
) -> None:
    """Resolve a stack again, or check that its lock is current."""
    with running(c) as run:
        # Stacks that need --base have locks too.
        everything = cuda is None and cudnn is None and stack is None and (all or check)
        chosen = catalog.shipped() if everything else catalog.select(cuda, cudnn, stack, all)

        def one(file: StackFile) -> dict[str, Any]:
            changed = False
            if check:
                try:
                    file.lock()
                except BadInput as problem:
                    raise Failed(str(problem)) from None
            else:
                from dlstrata.operations import locking

                changed = locking.lock(file, run)
            if not json:
                print(f"{file.lock_path} {'written' if changed else 'is current'}", flush=True)
            return {"ok": True, "stack": file.stack.name, "lock": str(file.lock_path), "changed": changed}

        locks = run.each(chosen, one, _failure)
        if json:
            print_json({"schema": 1, "ok": not run.statuses, "locks": locks})


@task
def bundle(
    c: Context,
    output: str | None = None,
    cuda: str | None = None,
    cudnn: str | None = None,
    stack: str | None = None,
    backends: str | None = None,
    extras: str | None = None,
    base: str | None = None,
    os: str | None = None,
    offline: bool = False,
    json: bool = False,
) -> None:
    """Save all that an offline build needs in one file, for `build --bundle`."""
    with running(c) as run:
        from dlstrata.adapters.engine import connect
        from dlstrata.operations import build as building
        from dlstrata.operations import bundle as bundling

        (file,) = catalog.select(cuda, cudnn, stack, False)
        if not output:
            raise BadInput("Name the file to write: --output FILE")
        target, image = files.to_write(output, "--output"), variant.choose(file, backends, extras, base)
        with connect() as engine:
            size = bundling.write(
                engine, image, building.Options(os=_os(os, base), offline=offline), target, run
            )
        if json:
            print_json(
                {"schema": 1, "ok": True, "stack": file.stack.name, "bundle": str(target), "size": size}
            )
        else:
            print(f"{target} holds {image.tag} ({size / 1e9:.2f} GB)")


@task
def clean(c: Context, downloads: bool = False, dry_run: bool = False, json: bool = False) -> None:
    """Remove the images, containers and build cache that dlstrata made, and nothing else."""
    with running(c, has_dry_run=True):
        from dlstrata.adapters.engine import connect
        from dlstrata.operations import clean as cleaning

        dry_run = dry_run or c.config.run.dry
        with connect() as engine:
            done = cleaning.clean(engine, downloads, dry_run)
        if json:
            print_json({"schema": 1, "dry_run": dry_run, **asdict(done)})
            return
        lines = [f"{'Would remove' if dry_run else 'Removed'} {item}" for item in done.removed]
        print("\n".join(lines + [f"Kept {item}" for item in done.kept]) or "Nothing to remove.")
