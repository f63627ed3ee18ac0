"""Writes and reads bundles: one tar with all that a build needs."""

import errno
import hashlib
import json
import shutil
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from dlstrata import __version__, files, paths, scratch, sharing
from dlstrata.build import base_image, build, bundle_index, plan
from dlstrata.build.bundle_index import INDEX, LOCK, STACK, SYSTEM, Index, Member
from dlstrata.downloads import archives
from dlstrata.downloads.store import Store, sha256_of
from dlstrata.engine import Engine
from dlstrata.errors import BadInput
from dlstrata.progress import Progress
from dlstrata.redaction import without_login
from dlstrata.stacks import loader, schema
from dlstrata.stacks.loader import StackFile
from dlstrata.stacks.variant import Variant, choose
from dlstrata.validation import check_format, parse

_CHUNK = 1 << 20
MOST_EXPANSION = 20  # Packages are compressed already, so a compressed bundle hardly shrinks.
_CURE = "Copy it again from where it is kept, or make a new one with `invoke bundle`."


def write(engine: Engine, variant: Variant, options: build.Options, output: Path, progress: Progress) -> int:
    """Write a bundle and return its size. An earlier file stays until the new one is complete."""
    lock = variant.file.lock()
    name, system = base_image.provide(engine, variant.base or options.os, options.offline, progress)
    if variant.base:
        base_image.check_base(engine, variant.base, variant.file.stack)
    planned = plan.make(variant, lock)
    store = build.fetch(variant, planned, options.offline, progress)
    progress.note(f"Writing {output}")
    with scratch.folder() as folder:
        (folder / STACK).write_text(flattened(variant.file.stack))
        (folder / LOCK).write_text(lock.dumps())
        # The image is saved by its id, so that loading it changes none of the user's tags.
        with engine.saved(system.id) as saved, (folder / SYSTEM).open("wb") as stream:
            shutil.copyfileobj(saved, stream, _CHUNK)

        sources = {member: folder / member for member in (STACK, LOCK, SYSTEM)}
        members = {m: Member(size=path.stat().st_size, sha256=sha256_of(path)) for m, path in sources.items()}
        for package in (planned.installer, *planned.packages.values()):
            sources[f"packages/{package.sha256}"] = store.path(package)
            members[f"packages/{package.sha256}"] = Member(size=package.size, sha256=package.sha256)
        index = Index(
            format=1,
            dlstrata=__version__,
            backends=list(variant.backends),
            extras=list(variant.extras),
            os=name,
            os_holds_cuda=variant.base is not None,
            members=members,
        )
        (folder / INDEX).write_text(index.model_dump_json(indent=1))
        with files.draft(output) as draft, tarfile.open(draft, "w") as archive:
            for member, path in {INDEX: folder / INDEX, **sources}.items():
                entry = tarfile.TarInfo(member)
                entry.size = path.stat().st_size
                with path.open("rb") as source:
                    archive.addfile(entry, source)
    return output.stat().st_size


def flattened(stack: schema.Stack) -> str:
    """Return the whole stack as JSON, without this host's paths and logins."""
    flat = stack.model_dump(mode="json", exclude_defaults=True)
    for layer in flat["layers"].values():
        layer["wheels"] = [Path(path).name for path in layer.get("wheels", [])]
        layer["git"] = {name: without_login(at) for name, at in layer.get("git", {}).items()}
    return json.dumps(flat, indent=1)


def refuse_newer(path: Path) -> None:
    """Raise NewerFormat if `path` holds a later release's bundle."""
    with suppress(OSError, *archives.DAMAGE), archives.open_tar(path) as archive:
        entry = archive.next()
        if entry and entry.name == INDEX and entry.isfile() and (source := archive.extractfile(entry)):
            check_format(
                files.parse_json(files.decode(source.read(files.LARGEST))), bundle_index.FORMAT, str(path)
            )


@dataclass(frozen=True)
class Opened:
    index: Index
    file: StackFile
    system: Path


@contextmanager
def opened(path: Path, progress: Progress) -> Iterator[Opened]:
    """Open a bundle, check every file against its hash, and put the packages in the store."""
    if not path.is_file():
        raise BadInput(f"--bundle {path} is not a file. Name one that `invoke bundle` wrote.")
    store = Store(paths.cache(), progress)
    sharing.folder(store.folder)
    progress.note(f"Reading {path}")
    with scratch.folder() as folder:
        try:
            with archives.open_tar(path) as archive:
                index = _unpack(archive, path, folder, store)
            flat = files.parse_json(files.read_text(folder / STACK))
        except (*archives.DAMAGE, OSError) as error:
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
                raise  # The disk is at fault, and not the bundle.
            raise BadInput(f"{path} is damaged, or is not a bundle: {error}. {_CURE}") from None
        check_format(flat, schema.FORMAT, str(path))
        file = StackFile(folder / "stack.toml", parse(schema.Stack, flat, f"The stack in {path}", _CURE), ())
        if loader.read_lock(file.lock_path, _CURE).inputs != file.stack.inputs_hash():
            raise BadInput(f"The lock in {path} does not belong to its stack. {_CURE}")
        if index.dlstrata != __version__:
            progress.note(
                f"dlstrata {index.dlstrata} wrote this bundle. Only that version gives the same layers."
            )
        yield Opened(index, file, folder / SYSTEM)


def _unpack(archive: tarfile.TarFile, path: Path, folder: Path, store: Store) -> Index:
    """Extract a bundle. Only the names that its validated index lists reach the file system."""
    index, pending = None, {}
    for entry in archive:
        source = archive.extractfile(entry) if entry.isfile() else None
        if index is None:
            if entry.name != INDEX or source is None or entry.size > files.LARGEST:
                raise ValueError(f"it does not begin with {INDEX}")
            index = _read_index(source, str(archive.name))
            pending = dict(index.members)
            if sum(member.size for member in pending.values()) > MOST_EXPANSION * path.stat().st_size:
                raise ValueError(f"it is cut off, or would unpack to over {MOST_EXPANSION} times its size")
            continue
        member = pending.pop(entry.name, None)
        if member is None or source is None:
            raise ValueError(f"it holds {entry.name!r}, which is not one of a bundle's files")
        if entry.size != member.size:
            raise ValueError(f"{entry.name} has {entry.size:,} bytes, and its index says {member.size:,}")
        digest = hashlib.sha256()
        with (folder / "part").open("wb") as stream:
            while chunk := source.read(_CHUNK):
                digest.update(chunk)
                stream.write(chunk)
        is_package = entry.name.startswith("packages/")
        if digest.hexdigest() != member.sha256 or (is_package and not entry.name.endswith(member.sha256)):
            raise ValueError(f"{entry.name} does not match its SHA-256")
        sharing.share(folder / "part")
        (folder / "part").replace(store.folder / member.sha256 if is_package else folder / entry.name)
    if index is None or pending or not {STACK, LOCK, SYSTEM} <= index.members.keys():
        raise ValueError("it is cut off")
    return index


def _read_index(source: IO[bytes], name: str) -> Index:
    value = files.parse_json(files.decode(source.read()))
    check_format(value, bundle_index.FORMAT, name)
    return parse(Index, value, f"The index of {name}", _CURE)


def chosen(source: Opened, backends: str | None, extras: str | None) -> Variant:
    """Return the image to build, which is the bundled one unless `backends` or `extras` is given."""
    index = source.index
    if backends is None and extras is None:
        extras = ",".join(index.extras) or None
    base = index.os if index.os_holds_cuda else None
    return choose(source.file, ",".join(index.backends) if backends is None else backends, extras, base)


def rebuild(
    engine: Engine,
    source: Opened,
    backends: str | None,
    extras: str | None,
    options: build.Options,
    progress: Progress,
) -> build.Built:
    variant, lock = chosen(source, backends, extras), source.file.lock()
    for package in plan.make(variant, lock).packages.values():
        if f"packages/{package.sha256}" not in source.index.members:
            holds = ", ".join(source.index.backends + source.index.extras)
            raise BadInput(f"The bundle lacks {package.name}: it was made for {holds}. Make a new bundle.")
    system = engine.load(source.system)
    local = f"{base_image.BUNDLED}{system.id[7:19]}"  # BuildKit needs a name to build FROM
    engine.tag(system, local)
    return build.build_on(
        engine, variant, lock, build.Parent(source.index.os, local, system), options, progress
    )
