"""Leaves CUDA out of a project's image on a machine whose cards it could not use anyway."""

from dataclasses import replace

from dlstrata import paths
from dlstrata.build import plan as planning
from dlstrata.downloads.store import Store
from dlstrata.gpus import verdicts
from dlstrata.progress import Progress
from dlstrata.project.inputs import Inputs
from dlstrata.stacks import cpu_builds
from dlstrata.stacks.variant import Variant

_ALLOW_UNSAFE = "DLSTRATA_ALLOW_UNSAFE_GPU"


def suits(inputs: Inputs, image: Variant) -> bool:
    """Tell whether nothing can use CUDA here. A stack that was named or saved is built as it is locked."""
    request = inputs.request
    verdict = verdicts.judge(image.file, image.file.lock(), inputs.gpus)
    allows_any = _ALLOW_UNSAFE in (*inputs.variables, *request.host_environment)
    return not (
        request.stack
        or inputs.saved
        or request.save
        or any("-gpu" in word for word in (request.mode or "", *request.command[:1]))
        or (inputs.gpus.cards and (allows_any or any(map(verdict.usable, image.backends))))
    )


def lighter(image: Variant) -> Variant:
    """Return the image without CUDA, unless that would need more downloads than the whole one."""
    packages = [p for p in image.file.lock().packages if set(p.layers).intersection(image.layers)]
    has_builds = all(cpu_builds.counterpart(p) for p in packages if cpu_builds.needs_cuda(p))
    if image.base or image.file.stack.bridged or not has_builds:
        return image
    return min(replace(image, cpu_only=True), image, key=_bytes_to_download)


def _bytes_to_download(image: Variant) -> int:
    packages = planning.make(image, image.file.lock()).packages.values()
    return Store(paths.cache(), Progress()).lacking(packages)
