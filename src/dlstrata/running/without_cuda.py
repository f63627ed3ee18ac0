"""Leaves CUDA out of a project's image on a machine whose cards it could not use anyway."""

from dataclasses import replace

from dlstrata import paths
from dlstrata.build import plan as build_plan
from dlstrata.downloads.store import Store
from dlstrata.progress import Progress
from dlstrata.stacks import cpu_builds
from dlstrata.stacks.variant import Variant


def lighter(image: Variant) -> Variant:
    """Return the image without CUDA, unless that would need more downloads than the whole one."""
    packages = image.file.lock().in_layers(image.layers)
    has_builds = all(cpu_builds.counterpart(p) for p in packages if cpu_builds.needs_cuda(p))
    if image.base or image.file.stack.bridged or not has_builds:
        return image
    return min(replace(image, cpu_only=True), image, key=_bytes_to_download)


def _bytes_to_download(image: Variant) -> int:
    packages = build_plan.make(image, image.file.lock()).packages.values()
    return Store(paths.cache(), Progress()).lacking(packages)
