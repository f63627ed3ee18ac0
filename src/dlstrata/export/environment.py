"""Writes a folder from which plain `docker build` rebuilds a project's image."""

from collections.abc import Mapping
from pathlib import Path

from dlstrata import files, paths
from dlstrata.build import base_image, build, bundle
from dlstrata.build import plan as build_plan
from dlstrata.build.dockerfile import Standalone
from dlstrata.downloads import mirrors
from dlstrata.downloads.store import Store
from dlstrata.engine.connection import PLATFORM
from dlstrata.export import devcontainer, output_folder
from dlstrata.locking import local_sources
from dlstrata.progress import Progress
from dlstrata.running import outputs, settings_layer, setup_step
from dlstrata.running.lock_plan import LockedPlan
from dlstrata.stacks import cpu_builds
from dlstrata.stacks.lockfile import Package
from dlstrata.stacks.variant import Variant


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
    output_folder.replace(
        folder, texts, {f"supplied/{package.file}": store.path(package) for package in supplied}
    )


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
