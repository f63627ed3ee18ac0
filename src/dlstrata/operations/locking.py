"""Resolves a stack into its lock."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from packaging.requirements import Requirement

from dlstrata import files, paths
from dlstrata.adapters import resolver
from dlstrata.adapters.store import Store
from dlstrata.data import stackfile
from dlstrata.data.layers import needed_by
from dlstrata.data.lock import Lock, Package, importable
from dlstrata.data.stack import Layer, Stack
from dlstrata.data.stackfile import StackFile
from dlstrata.errors import BadInput
from dlstrata.operations import supplied
from dlstrata.progress import Progress


def lock(file: StackFile, progress: Progress) -> bool:
    """Writes the lock, and tells whether it changed."""
    stack = file.stack
    progress.note(f"Resolving {stack.name}")
    packages = _parents(file)
    if not packages:
        from dlstrata.operations import solving  # slow to import

        packages = solving.solve(file, progress)
    if "packages" in stack.layers:
        packages = _with_added(stack, packages, progress)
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
            parent = stackfile.load(path)
            has_conda = parent.stack.layers.get("packages", Layer()).conda  # those were solved with the rest
            if inputs(parent.stack, names) == inputs(file.stack, names) and not has_conda:
                kept = file.stack.layers.keys() - {"packages"}
                return [
                    p.model_copy(update={"layers": [name for name in p.layers if name in kept]})
                    for p in parent.lock().packages
                    if p.use == "tool" or kept.intersection(p.layers)
                ]
    return []


def _with_added(stack: Stack, packages: list[Package], progress: Progress) -> list[Package]:
    """Adds the packages layer's PyPI packages, wheels and git revisions. Nothing else moves."""
    layer, store = stack.layers["packages"], Store(paths.cache(), progress)
    own = [supplied.wheel(stack, Path(path), store) for path in layer.wheels]
    own += [supplied.revision(name, source, store) for name, source in layer.git.items()]
    pinned = importable(packages)
    for package in own:
        if package.name in pinned:
            raise BadInput(
                f"{package.file} would replace {package.name} {pinned[package.name].version}, which the "
                f"stack pins. Leave it out, or change that pin in layers.{pinned[package.name].layers[0]}."
            )
    wanted = [Requirement(name + spec) for name, spec in layer.pypi.items()]
    wanted += [Requirement(package.name) for package in own]
    python = next(p.version for p in packages if p.name == "python" and p.layers[0] == "python")
    added = resolver.resolve(stack, python, wanted, pinned, {p.name: p for p in own}, store)

    def locked(name: str) -> str:
        return pinned[name].name if name in pinned else name

    packages = packages + [
        package.model_copy(update={"needs": sorted(set(map(locked, needs)) - {name})})
        for name, (package, needs) in sorted(added.items())
    ]
    graph = {p.name: set(p.needs) for p in packages if p.in_main_prefix}
    reached = needed_by({"packages": [locked(r.name) for r in wanted]}, graph)
    return [
        p.model_copy(update={"layers": list(dict.fromkeys([*p.layers, "packages"]))})
        if p.name in reached and p.in_main_prefix
        else p
        for p in packages
    ]
