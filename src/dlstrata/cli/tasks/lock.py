"""`invoke lock`."""

from typing import Any

from invoke.context import Context

from dlstrata.cli.options import task
from dlstrata.cli.output.console import print_json, show
from dlstrata.cli.running import running, stack_failure
from dlstrata.errors import BadInput, Failed
from dlstrata.stacks import catalog, loader
from dlstrata.stacks.loader import StackFile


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
                if loader.parents_have_moved(file):
                    run.note(
                        f"{file.path} builds on an earlier version of its parent stack. "
                        f"To move to today's: invoke lock {file.option}"
                    )
            else:
                from dlstrata.locking import lock

                if "system" in file.stack.layers:
                    from dlstrata.build import base_image

                    base_image.learn_apt_mirror(run)
                changed = lock.lock(file, run)
            if not json:
                show(f"{file.lock_path} {'written' if changed else 'is current'}")
            return {"ok": True, "stack": file.stack.name, "lock": str(file.lock_path), "changed": changed}

        locks = run.each(chosen, one, lambda file, error: stack_failure(file.stack.name, error))
        if json:
            print_json({"schema": 1, "ok": not run.statuses, "locks": locks})
