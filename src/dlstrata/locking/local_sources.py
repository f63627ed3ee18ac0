"""Packages that no index carries: the user's wheels, and git revisions."""

import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from dlstrata.downloads import git
from dlstrata.downloads.public import NotPublic
from dlstrata.downloads.store import Store, sha256_of
from dlstrata.errors import BadInput, Unavailable
from dlstrata.stacks.lockfile import Package
from dlstrata.stacks.schema import Stack
from dlstrata.validation import parse


def wheel(stack: Stack, path: Path, store: Store) -> Package:
    from dlstrata.locking import pypi  # slow to import, and a build does not need it

    if not path.is_file():
        raise BadInput(f"{stack.name} names the wheel {path}, which does not exist. Put it there.")
    try:
        name, version, *_ = parse_wheel_filename(path.name)
    except InvalidWheelFilename:
        raise BadInput(
            f"{path} is not a valid wheel name. If it was renamed, restore the original, "
            "which looks like NAME-1.0-py3-none-any.whl."
        ) from None
    if not pypi.fits(stack, path.name):
        raise BadInput(
            f"{path.name} is not for Python {stack.python} on x86-64 Linux. Supply a wheel that is."
        )
    size, sha256 = path.stat().st_size, sha256_of(path)
    fields = {"name": name, "version": str(version), "file": path.name, "size": size, "sha256": sha256}
    package = parse(Package, fields | {"source": "file"}, f"The wheel {path}", "Supply a whole copy.")
    store.adopt(package, path)
    return package


def revision(name: str, source: str, store: Store, public_only: bool = False) -> Package:
    url, _, wanted = source.rpartition("@")
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "source.tar")
        try:
            commit = git.archive(url, wanted, path, public_only)
        except NotPublic as error:
            raise BadInput(
                f"The project names {url} for {name}, but {error}. "
                "If you trust it, name it with --packages, or the project's dlstrata.toml with --stack."
            ) from None
        package = Package(
            name=name,
            version=commit,
            source="git",
            file=f"{name}-{commit[:12]}.tar",
            size=path.stat().st_size,
            sha256=sha256_of(path),
        )
        store.adopt(package, path)
    return package


def restore(
    stack: Stack, packages: Iterable[Package], store: Store, offline: bool, public_only: Collection[str] = ()
) -> None:
    """Put the user's wheels and git revisions in the store, which cannot download them itself."""
    wheels = {Path(path).name: Path(path) for layer in stack.layers.values() for path in layer.wheels}
    for package in packages:
        if package.source == "file":
            store.adopt(package, wheels[package.file])
        elif package.source == "git" and not store.holds(package):
            if offline:
                raise Unavailable(f"{package.file} is not in the store. Build once without --offline.")
            url = stack.layers["packages"].git[package.name].rpartition("@")[0]
            cloned = revision(package.name, f"{url}@{package.version}", store, package.name in public_only)
            if cloned.sha256 != package.sha256:
                raise BadInput(f"{package.name} at {package.version} is not what was locked. Lock again.")
