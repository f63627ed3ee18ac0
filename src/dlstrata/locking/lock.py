"""Resolves a stack into its lock."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from dlstrata import files
from dlstrata.errors import BadInput
from dlstrata.locking import added_packages, debian
from dlstrata.progress import Progress
from dlstrata.stacks import loader
from dlstrata.stacks.features import ADDED
from dlstrata.stacks.loader import StackFile
from dlstrata.stacks.lockfile import Lock, Package, format_of
from dlstrata.stacks.schema import Layer, Stack
from dlstrata.validation import NewerFormat


def lock(file: StackFile, progress: Progress) -> bool:
    """Lock a stack on today's shipped parents, and tell whether the lock changed."""
    return _write(loader.load_with(file.path, {}), progress)


def lock_if_stale(file: StackFile, progress: Progress, announce: bool = True) -> None:
    """Lock a stack if it needs that, on the parents that it was loaded with."""
    try:
        file.lock()
    except BadInput:
        _write(file, progress, announce)


def update(file: StackFile, progress: Progress) -> None:
    """Lock a stack again after the user changed it, unless that would also move it to a newer parent."""
    try:
        file.lock()
    except BadInput:
        if loader.parents_have_moved(file):
            raise BadInput(
                f"{file.path} has changed, and locking it again would also move it to a newer parent stack. "
                f"To do both: invoke lock {file.option}"
            ) from None
        _write(file, progress)


def refuse_newer(path: Path, project: Path | None = None) -> None:
    """Raise NewerFormat if `path` holds a later release's lock. A missing or damaged one may be replaced."""
    try:
        loader.read_lock(path, "", project)
    except NewerFormat:
        raise
    except BadInput:
        return


def _write(file: StackFile, progress: Progress, announce: bool = True) -> bool:
    refuse_newer(file.lock_path, file.project)
    stack = file.stack
    if announce:
        progress.note(f"Resolving {stack.name}")
    packages = _inherited_packages(file)
    if not packages and file.project:
        # uv runs the setup.py of source packages, and NVRTC is loaded to measure it.
        raise BadInput(
            f"The stack of the project {file.project} changes pinned or conda packages, and solving those "
            "runs their code on this machine. If you trust its dlstrata.toml, name that with --stack."
        )
    if not packages:
        from dlstrata.locking import pinned_packages  # slow to import

        packages = pinned_packages.solve(file, progress)
    if "packages" in stack.layers:
        packages = added_packages.add(stack, packages, progress, file.public_only)
    return write(file, packages, progress)


def write(file: StackFile, packages: list[Package], progress: Progress) -> bool:
    """Write the lock of these Python and conda packages and of the stack's system packages.

    Tell whether it changed.
    """
    stack = file.stack
    if "system" in stack.layers:
        packages = packages + debian.resolve(stack.layers["system"].apt, progress)
    inputs = stack.inputs_hash()
    if file.shipped:  # It is released together with its parents, so it need not record them.
        text = Lock(format=1, inputs=inputs, packages=packages).dumps()
    else:
        text = Lock(
            format=format_of(packages), inputs=inputs, packages=packages, parents=dict(file.parents)
        ).dumps()
    with suppress(BadInput):
        if file.lock().dumps() == text:
            return False
    files.write_text(file.lock_path, text)
    return True


def _inherited_packages(file: StackFile) -> list[Package]:
    """Return the parent's locked packages, if the stack only drops layers and adds PyPI packages."""

    def inputs(stack: Stack, names: Iterable[str]) -> list[object]:
        layers = stack.layers | stack.pinned_layers
        asked = [layers.get(name, Layer()).requests() for name in names]
        return [stack.cuda, stack.cudnn, stack.python, stack.glibc, asked]

    names = [*(file.stack.layers.keys() - {"system"}), "packages"]
    for path in [] if file.shipped else reversed(file.ancestors):
        with suppress(BadInput):  # A part has no lock, and a user's stack may have a stale one.
            parent = loader.load(path, file.project)
            # Its conda packages were solved together with the pinned layers, so they cannot be taken apart.
            has_conda = parent.stack.layers.get("packages", Layer()).conda
            if inputs(parent.stack, names) == inputs(file.stack, names) and not has_conda:
                kept = file.stack.layers.keys() - set(ADDED)
                return [
                    p.model_copy(update={"layers": [name for name in p.layers if name in kept]})
                    for p in parent.lock().packages
                    if p.use == "tool" or kept.intersection(p.layers)
                ]
    return []
