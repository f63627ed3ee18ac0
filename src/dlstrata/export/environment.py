"""Writes a folder from which plain `docker build` rebuilds a project's image."""

import json
import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from dlstrata import __version__, files, paths
from dlstrata.build import base_image, build, bundle
from dlstrata.build import plan as build_plan
from dlstrata.build.dockerfile import Standalone
from dlstrata.downloads import mirrors
from dlstrata.downloads.store import Store, sha256_of
from dlstrata.engine.connection import PLATFORM
from dlstrata.errors import BadInput
from dlstrata.export import devcontainer
from dlstrata.locking import local_sources
from dlstrata.progress import Progress
from dlstrata.running import outputs, settings_layer, setup_step
from dlstrata.running.lock_plan import LockedPlan
from dlstrata.stacks import cpu_builds
from dlstrata.stacks.lockfile import Package
from dlstrata.stacks.variant import Variant
from dlstrata.validation import check_format

FORMAT = 1
INDEX = "dlstrata-export.json"


def check_folder(folder: Path) -> None:
    """Refuse a folder in which anything would be lost. An earlier export may be replaced."""
    if not os.path.isdir(folder.parent) or (os.path.lexists(folder) and not folder.is_dir()):  # noqa: PTH112
        raise BadInput(f"Cannot write --output {folder}. Name a new folder in one that exists.")
    held = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
    try:
        index = files.parse_json(files.read_text(folder / INDEX)) if INDEX in held else {"files": {}}
        check_format(index, FORMAT, str(folder / INDEX))
        written = {**index["files"], INDEX: None}
    except (ValueError, KeyError, TypeError):
        written = {}
    folders = {parent.as_posix() for name in written for parent in Path(name).parents}
    # A folder's files sort first, since they say more about what would be lost.
    for name, path in sorted(held.items(), key=lambda item: (item[1].is_dir(), item[0])):
        is_same = path.is_file() and name in written and written[name] in (None, sha256_of(path))
        if path.is_symlink() or not (is_same or (path.is_dir() and name in folders)):
            raise BadInput(
                f"{path} would be lost, since no export wrote it so. Move it, or name another --output."
            )
        files.require_writable(path)


def write(locked: LockedPlan, folder: Path, progress: Progress) -> None:
    plan, image = locked.plan, locked.image
    lock = image.file.lock()
    planned = build_plan.make(image, lock)
    if image.cpu_only:
        lock = cpu_builds.swapped(lock, image.layers)
    packages = {f"tools/{planned.installer.file}": planned.installer, **planned.packages}
    supplied = [package for package in packages.values() if package.source in ("file", "git")]
    store = Store(paths.cache(), progress)
    local_sources.restore(image.file.stack, supplied, store, False, image.file.public_only)

    settings = settings_layer.make(plan, "notebook" in image.extras, holds_links=False)
    texts = build.context_texts(image, planned, _standalone(image, settings.variables))
    texts["fetch.sh"] = (paths.IMAGES / "standalone" / "fetch.sh").read_bytes()
    written = {
        "files.txt": "".join(_line(path, package) for path, package in packages.items()),
        "dlstrata.lock": lock.dumps(),
        "stack.json": bundle.flattened(image.file.stack),
        **devcontainer.files(plan.selection, plan.container, image),
        "supplied/README": "The packages that no index carries.\n",
        ".gitattributes": "* -text\n",  # With CRLF, the scripts would not run.
        **{f"settings{path}": text for path, text in settings.files.items()},
    }
    texts |= {name: files.encode(folder / name, text) for name, text in written.items()}
    _replace(folder, texts, {f"supplied/{package.file}": store.path(package) for package in supplied})


def _line(path: str, package: Package) -> str:
    place = package.folder or (package.channel or "").partition("/")[2] or package.pypi_name
    return f"{package.sha256} {path} {package.source} {place}\n"


def _standalone(image: Variant, variables: Mapping[str, str]) -> Standalone:
    # The clients' own defaults serve a colleague, who may not reach this machine's mirrors.
    from pypi_simple import PYPI_SIMPLE_ENDPOINT
    from rattler import Channel

    arguments = {
        "PLATFORM": PLATFORM,
        "OS_IMAGE": image.base or base_image.UPSTREAM,
        **({"BUILDER_IMAGE": base_image.UPSTREAM} if image.base else {}),
        "CONDA_CHANNEL": Channel(mirrors.CHANNEL).base_url,
        "PIP_INDEX_URL": PYPI_SIMPLE_ENDPOINT,
        "APT_MIRROR": "",
        "APT_SECURITY_MIRROR": "",
    }
    opened = [path for path in outputs.OPEN_FOLDERS if path != "/"]  # An image cannot set the mode of `/`.
    writable = {"1777": opened, "777": setup_step.install_folders(image.file.stack.python)}
    return Standalone(arguments, variables, devcontainer.USER, writable)


def _replace(folder: Path, texts: Mapping[str, bytes], copies: Mapping[str, Path]) -> None:
    """Put the new files in place only once they are complete.

    A folder that exists stays, with its owner and its mode, since a shell may stand in it.
    """
    check_folder(folder)
    old = list(folder.iterdir()) if folder.exists() else None
    with tempfile.TemporaryDirectory(
        prefix=".dlstrata-", dir=folder.parent if old is None else folder
    ) as scratch:
        draft = Path(scratch, "new")
        for name in (*texts, *copies):
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            if name in copies:
                shutil.copyfile(copies[name], draft / name)
            else:
                (draft / name).write_bytes(texts[name])
        hashes = {name: sha256_of(draft / name) for name in sorted((*texts, *copies))}
        (draft / INDEX).write_text(
            json.dumps({"format": FORMAT, "dlstrata": __version__, "files": hashes}, indent=1)
        )
        if old is None:
            draft.rename(folder)
            return
        for path in old:
            path.rename(Path(scratch, f"old-{path.name}"))
        for path in list(draft.iterdir()):
            path.rename(folder / path.name)
