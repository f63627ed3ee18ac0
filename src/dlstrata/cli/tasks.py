"""The tasks. Each checks its options, calls an operation and prints; imports wait until they are needed."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from invoke.context import Context
from invoke.tasks import Task
from invoke.tasks import task as invoke_task

from dlstrata import files
from dlstrata.cli import reporting, tables
from dlstrata.cli.console import print_json, print_table
from dlstrata.cli.running import running
from dlstrata.data import catalog, report, variant
from dlstrata.data.stackfile import StackFile
from dlstrata.errors import BadInput, Failed

_HELP = {
    "cuda": "CUDA version; picks that version's default stack",
    "cudnn": "cuDNN version, with --cuda",
    "stack": "a stack's name, or your own stack file",
    "all": "every stack that needs no --base",
    "backends": "a subset of theano,tensorflow,cntk",
    "extras": "any of opencl,pymc3,notebook",
    "base": "an image that already holds the CUDA pair, or `nvidia` for the upstream tag",
    "os": "the plain system under the CUDA layer",
    "tag": "the image's name, in place of dlstrata:STACK",
    "offline": "use only the download store and local images",
    "no_cache": "run every build step again",
    "builder": "a buildx builder",
    "cache_from": "passed to buildx",
    "cache_to": "passed to buildx",
    "image": "this image, in place of a stack's",
    "require_gpu": "exit 3 unless every GPU mode ran on a GPU",
    "junit": "also write the results to this JUnit file",
    "mode": "only these modes, separated by commas",
    "timeout": "seconds before a silent check counts as hung",
    "workload": "only these workloads: exp,matmul,mnist,glm",
    "epochs": "passes over the training digits",
    "data": "the full MNIST set: mnist.npz, or a folder with the four idx files",
    "check": "only tell, offline, whether the lock is current",
    "downloads": "also empty the download store",
    "dry_run": "only list what would go",
    "json": "one JSON document on stdout",
}


def task(body: Callable[..., None]) -> Task[Callable[..., None]]:
    options = body.__code__.co_varnames[1 : body.__code__.co_argcount]
    # Automatic short flags would take -h.
    made: Task[Callable[..., None]] = invoke_task(auto_shortflags=False, help={o: _HELP[o] for o in options})(
        body
    )
    return made


def _failure(file: StackFile, error: str) -> dict[str, Any]:
    return {"ok": False, "stack": file.stack.name, "error": error}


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
    json: bool = False,
) -> None:
    """Build a stack's image from its lock."""
    with running(c) as run:
        from dlstrata.adapters.engine import connect
        from dlstrata.operations import build as building

        chosen = catalog.select(cuda, cudnn, stack, all)
        if all and tag is not None:
            raise BadInput("--tag names one image, and --all builds several. Leave one of them out.")
        if base is not None and os is not None:
            raise BadInput("--base brings its own system, so --os has no place. Leave one of them out.")
        options = building.Options(
            None if tag is None else variant.reference(tag, "--tag"),
            None if os is None else variant.reference(os, "--os"),
            offline,
            no_cache,
            builder,
            cache_from,
            cache_to,
        )

        def one(file: StackFile) -> dict[str, Any]:
            image, lock = variant.choose(file, backends, extras, base), file.lock()
            with connect() as engine:
                built = building.build(engine, image, lock, options, run)
            if not json:
                state = f"built in {built.seconds:.0f} s" if built.changed else "is up to date"
                print(f"{built.tag} {state} ({built.size / 1e9:.2f} GB)", flush=True)
            return {"ok": True, **asdict(built)}

        images = run.each(chosen, one, _failure)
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
def verify(
    c: Context,
    cuda: str | None = None,
    cudnn: str | None = None,
    stack: str | None = None,
    all: bool = False,
    backends: str | None = None,
    extras: str | None = None,
    base: str | None = None,
    image: str | None = None,
    require_gpu: bool = False,
    mode: str | None = None,
    timeout: str | None = None,
    junit: str | None = None,
    json: bool = False,
) -> None:
    """Check an image's numbers against NumPy, in every mode, on GPUs where the engine has them."""
    with running(c) as run:
        targets = reporting.targets(image, cuda, cudnn, stack, all, backends, extras, base)
        if junit is not None and (Path(junit).is_dir() or not Path(junit).parent.is_dir()):
            raise BadInput(f"Cannot write --junit {junit}. Name a file in a folder that exists.")
        command = [
            "verify",
            *reporting.flags(mode=mode, timeout=timeout),
            *(["--require-gpu"] if require_gpu else []),
        ]
        reports = reporting.collect(run, targets, command, None, tables.checks, json, several=all)
        if junit is not None:
            files.write_text(Path(junit), report.junit(reports))


@task
def bench(
    c: Context,
    cuda: str | None = None,
    cudnn: str | None = None,
    stack: str | None = None,
    all: bool = False,
    backends: str | None = None,
    extras: str | None = None,
    base: str | None = None,
    image: str | None = None,
    mode: str | None = None,
    workload: str | None = None,
    epochs: str | None = None,
    data: str | None = None,
    json: bool = False,
) -> None:
    """Time exp, a large matmul and the MNIST convnet in every usable mode of an image."""
    with running(c) as run:
        targets = reporting.targets(image, cuda, cudnn, stack, all, backends, extras, base)
        if data is not None and not (data and Path(data).exists()):
            raise BadInput(f"--data {data!r} does not exist. Name {_HELP['data']}.")
        command = ["bench", *reporting.flags(mode=mode, workload=workload, epochs=epochs)]
        reporting.collect(
            run, targets, command, Path(data) if data else None, tables.benchmarks, json, several=all
        )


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
