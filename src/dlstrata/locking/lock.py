"""Resolves a stack into its lock."""

from collections.abc import Iterable
from contextlib import suppress

from dlstrata import files
from dlstrata.errors import BadInput
from dlstrata.locking import added_packages
from dlstrata.progress import Progress
from dlstrata.stacks import loader
from dlstrata.stacks.loader import StackFile
from dlstrata.stacks.lockfile import Lock, Package
from dlstrata.stacks.schema import Layer, Stack


def lock(file: StackFile, progress: Progress) -> bool:
    """Writes the lock, and tells whether it changed."""
    stack = file.stack
    progress.note(f"Resolving {stack.name}")
    packages = _parents(file)
    if not packages:
        from dlstrata.locking import pinned_packages  # slow to import

        packages = pinned_packages.solve(file, progress)
    if "packages" in stack.layers:
        packages = added_packages.add(stack, packages, progress)
    text = Lock(format=1, inputs=stack.inputs_hash(), packages=packages).dumps()
    if file.lock_path.exists() and files.read_text(file.lock_path) == text:
        return False
    files.write_text(file.lock_path, text)
    return True


def lock_if_stale(file: StackFile, progress: Progress) -> None:
    try:
        file.lock()
    except BadInput:
        lock(file, progress)


def _parents(file: StackFile) -> list[Package]:
    """A stack that only drops layers and adds packages takes its parent's lock as it is, with no solve."""

    def inputs(stack: Stack, names: Iterable[str]) -> list[object]:
        layers = stack.layers | stack.pinned_layers
        asked = [layers.get(name, Layer()).requests() for name in names]
        return [stack.cuda, stack.cudnn, stack.python, stack.glibc, asked]

    names = [*file.stack.layers, "packages"]
    for path in [] if file.shipped else reversed(file.ancestors):
        with suppress(BadInput):  # a part of a stack, or one with no current lock
            parent = loader.load(path)
            has_conda = parent.stack.layers.get("packages", Layer()).conda  # those were solved with the rest
            if inputs(parent.stack, names) == inputs(file.stack, names) and not has_conda:
                kept = file.stack.layers.keys() - {"packages"}
                return [
                    p.model_copy(update={"layers": [name for name in p.layers if name in kept]})
                    for p in parent.lock().packages
                    if p.use == "tool" or kept.intersection(p.layers)
                ]
    return []
