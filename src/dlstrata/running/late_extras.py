"""Adds an extra such as Jupyter to a project's locked stack. The project's packages keep their versions."""

import hashlib
import re
from collections.abc import Collection
from dataclasses import replace

from dlstrata import files, paths, sharing
from dlstrata.errors import BadInput
from dlstrata.graphs import reachable
from dlstrata.planning.request import SAVED
from dlstrata.progress import Progress
from dlstrata.project import knowledge
from dlstrata.stacks import loader
from dlstrata.stacks.features import EXTRA_TABLE
from dlstrata.stacks.loader import StackFile
from dlstrata.stacks.lockfile import Lock, Package, format_of

# The kernel needs its own versions of these.
_OF_THE_KERNEL = re.compile(rf"{knowledge.TOOLS.pattern}|jupyter.*")


def add(file: StackFile, extras: Collection[str], saves: bool, progress: Progress) -> StackFile:
    """Return the stack with these extras. With `saves`, its own files get them too."""
    layers = [name for one in EXTRA_TABLE if one.name in extras for name in one.layers]
    if file.shipped:
        return file
    offered = loader.load(file.shipped_parent or file.path)
    if not offered.stack.layers.keys() >= set(layers):
        raise BadInput(f"{offered.stack.name} does not offer {', '.join(extras)}. Choose another stack.")
    packages = _merged(file.lock().packages, offered.lock().in_layers(layers), layers)
    stack = file.stack.model_copy(
        update={"layers": file.stack.layers | {name: offered.stack.layers[name] for name in layers}}
    )
    name = hashlib.sha256(f"{stack.inputs_hash()} {[one.sha256 for one in packages]}".encode()).hexdigest()
    extended = replace(file, stack=stack, path=sharing.own(paths.cache() / "projects") / name / SAVED)
    if saves:
        text = _switched_on(file, layers)
        files.require_writable(file.lock_path)
        files.write_text(file.path, text)
        extended = replace(
            loader.load_with(file.path, file.parents, file.project), public_only=file.public_only
        )
        progress.note(f"{file.path} and its lock now have {', '.join(extras)}.")
    sharing.folder(extended.path.parent)
    inputs = extended.stack.inputs_hash()
    lock = Lock(format=format_of(packages), inputs=inputs, packages=packages, parents=dict(file.parents))
    files.write_text(extended.lock_path, lock.dumps())
    return extended


def _switched_on(file: StackFile, layers: Collection[str]) -> str:
    """Return the stack file without the lines that leave these layers out. The user's edits stay."""
    text, count = re.subn(
        rf"(?im)^ *({'|'.join(layers)}) *= *false *\n", "", files.read_text(file.path) + "\n"
    )
    if count != len(layers):
        raise BadInput(
            f"{file.path} leaves out {' and '.join(layers)} in a way of its own. Leave out --save, which the "
            "extra does not need."
        )
    return text.removesuffix("\n")


def _merged(own: list[Package], offered: list[Package], layers: Collection[str]) -> list[Package]:
    def is_added(package: Package) -> bool:
        return package.layers == ["packages"] and package.use != "build"

    in_prefix = {one.pypi_name: one for one in offered if one.in_main_prefix}
    yielded = {one.pypi_name for one in own if is_added(one) and _OF_THE_KERNEL.fullmatch(one.pypi_name)}
    yielded &= in_prefix.keys()
    # What takes the place of a project's package must also be in its image without the extra.
    graph = {one.name: set(one.needs) for one in in_prefix.values()}
    standing_in = reachable([in_prefix[name].name for name in yielded], graph)
    kept = [one for one in own if not (is_added(one) and one.pypi_name in yielded)]
    held = {one.pypi_name for one in kept if one.in_main_prefix}

    def with_layers(package: Package, like: Package, before: list[str]) -> Package:
        more = [name for name in like.layers if name in layers]
        more += ["packages"] if like.in_main_prefix and like.name in standing_in else []
        return package.model_copy(update={"layers": list(dict.fromkeys([*before, *more]))})

    merged = [
        with_layers(one, in_prefix[one.pypi_name], one.layers)
        if one.in_main_prefix and one.pypi_name in in_prefix and not is_added(one)
        else one
        for one in kept
    ]
    return merged + [
        with_layers(one, one, []) for one in offered if not (one.in_main_prefix and one.pypi_name in held)
    ]
