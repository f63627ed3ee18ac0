"""Measures the GPU code in a stack's packages, for its lock."""

from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from dlstrata import files, paths, scratch, sharing
from dlstrata.downloads import archives
from dlstrata.downloads.store import Store
from dlstrata.frameworks import FRAMEWORKS
from dlstrata.gpus import device_code
from dlstrata.progress import Progress
from dlstrata.stacks.lockfile import Package, Survey

_GPU_LAYERS = {
    "cuda",
    *(
        name
        for one in FRAMEWORKS.values()
        if not (one.compiles_kernels or one.has_own_cuda)
        for name in one.layers
    ),
}
_SMALLEST = 10_000_000  # no package with GPU kernels in it is smaller


def measure(packages: list[Package], known: Mapping[str, Survey], progress: Progress) -> list[Package]:
    """Record the GPU code of each package. Those in `known`, by hash, are not downloaded again."""
    worthwhile = [p for p in packages if p.size >= _SMALLEST and p.layers[:1] and p.layers[0] in _GPU_LAYERS]
    measured = dict(known)
    store = Store(paths.cache(), progress)
    store.fetch(p for p in worthwhile if p.sha256 not in measured)
    for package in worthwhile:
        if package.sha256 not in measured:
            measured[package.sha256] = _survey(store.path(package), package.file, progress)
    return [p.model_copy(update={"gpu": measured[p.sha256]}) if p in worthwhile else p for p in packages]


def _survey(archive: Path, filename: str, progress: Progress) -> Survey:
    """Measure an archive once, since every project that moves TensorFlow to this version asks again."""
    kept = archive.with_suffix(".gpu-code")
    with suppress(OSError, ValueError):
        return Survey.model_validate_json(kept.read_bytes())
    progress.note(f"Measuring the GPU code in {filename}")
    survey = _measure_archive(archive, filename)
    files.write_text(kept, survey.model_dump_json())
    sharing.share(kept)
    return survey


def _measure_archive(archive: Path, filename: str) -> Survey:
    with scratch.folder() as folder:
        archives.extract(archive, filename, lambda name: fnmatchcase(name, "*.so*"), folder)
        libraries = {
            n: code for path in sorted(folder.iterdir()) for n, code in device_code.read_all(path).items()
        }
        nvrtc = max(folder.glob("libnvrtc.so.*"), default=None)
        return Survey(libraries=libraries, nvrtc=device_code.nvrtc_targets(nvrtc) if nvrtc else [])
