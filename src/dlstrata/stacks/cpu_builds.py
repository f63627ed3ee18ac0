"""The frameworks' builds for the CPU, which take the place of those for the GPU in an image without CUDA."""

from functools import cache

from packaging.utils import parse_wheel_filename

from dlstrata import paths
from dlstrata.errors import BadInput
from dlstrata.frameworks import FRAMEWORKS
from dlstrata.stacks import loader
from dlstrata.stacks.lockfile import Lock, Package, without_device

# It is apart from the stacks' locks, so that it also serves the locks that users already have.
PATH = paths.IMAGES / "locks" / "builds" / "cpu.lock"


def needs_cuda(package: Package) -> bool:
    framework = FRAMEWORKS.get(without_device(package.name))
    has_cpu_build = framework is not None and framework.has_cpu_build
    return has_cpu_build and package.use == "install" and bool(package.gpu and package.gpu.libraries)


def counterpart(package: Package) -> Package | None:
    """Return the CPU build of the same release, for the same Python."""
    found = _known().get(_release(package)) if package.source == "pypi" else None
    return found and found.model_copy(update={"layers": package.layers, "needs": package.needs})


def swapped(lock: Lock, layers: list[str]) -> Lock:
    """Return the lock with the CPU builds in these layers."""
    packages = []
    for package in lock.packages:
        if not (needs_cuda(package) and set(package.layers).intersection(layers)):
            packages.append(package)
        elif other := counterpart(package):
            packages.append(other)
        else:
            raise BadInput(f"No build of {package.file} for the CPU is known. Leave out --cpu-only.")
    return lock.model_copy(update={"packages": packages})


def _release(package: Package) -> tuple[str, str, str]:
    pythons = {tag.interpreter for tag in parse_wheel_filename(package.file)[3]}
    return without_device(package.name), package.version, min(pythons)


@cache
def _known() -> dict[tuple[str, str, str], Package]:
    return {_release(p): p for p in loader.read_lock(PATH, "Install dlstrata again.").packages}
