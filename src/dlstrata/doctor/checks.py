"""Judges a machine. Each finding that is not fine has a remedy."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from dlstrata.doctor import failures
from dlstrata.doctor.host import EngineFacts, Host
from dlstrata.gpus.cards import Gpus
from dlstrata.versions import numeric

_GB = 10**9
_ENGINE_NEEDS, _STORE_NEEDS = 12 * _GB, 2 * _GB  # for the first build of CUDA 9.2, with its build cache


@dataclass(frozen=True)
class Finding:
    name: str
    status: Literal["ok", "warning", "problem"]
    found: str
    remedy: str | None = None


def of_host(host: Host) -> Iterator[Finding]:
    engine = host.engine
    if isinstance(engine, str):
        yield Finding("engine", "problem", "none answers", engine)
    else:
        yield from _of_engine(engine, host.gpus)
    architecture = host.architecture if isinstance(engine, str) else engine.architecture
    if architecture.lower() in ("x86_64", "amd64"):
        yield Finding("architecture", "ok", architecture)
    else:
        yield Finding(
            "architecture",
            "warning",
            architecture,
            "The images are x86-64. Emulation is slow and has no GPU; use an x86-64 host.",
        )
    if host.avx is False:
        yield Finding(
            "avx", "warning", "absent", "TensorFlow needs AVX. Use Theano or CNTK, or another host."
        )
    else:
        yield Finding("avx", "ok", "present" if host.avx else "not known here; the image checks it")
    yield _of_disk("store disk", host.store_free, _STORE_NEEDS, "Set DLSTRATA_CACHE to a larger disk.")
    yield from of_gpus(host.gpus)


def of_gpus(gpus: Gpus) -> Iterator[Finding]:
    if gpus.slow:
        yield Finding(
            "driver", "problem", str(gpus.problem), "Run again. `nvidia-smi -pm 1` keeps the driver awake."
        )
    elif gpus.problem:
        known = failures.explain(gpus.problem)
        remedy = known[0].cure if known else "Reinstall the NVIDIA driver, and reboot."
        yield Finding("driver", "problem", gpus.problem, remedy)
    elif not gpus.cards:
        yield Finding(
            "gpu", "warning", "none", "Every stack runs on the CPU. For a GPU, install the NVIDIA driver."
        )
    elif gpus.driver:
        yield Finding("driver", "ok", gpus.driver)
    for index, card in enumerate(gpus.cards):
        if card.capability:
            yield Finding(f"gpu {index}", "ok", str(card))
        else:
            remedy = "This driver cannot tell its compute capability. Look it up, and ask with --gpu X.Y."
            yield Finding(f"gpu {index}", "warning", card.name, remedy)


def _of_engine(engine: EngineFacts, gpus: Gpus) -> Iterator[Finding]:
    release = ".".join(engine.version.split("+")[0].split("-")[0].split(".")[:2])
    if release.replace(".", "").isdigit() and numeric(release) < (20, 10):
        yield Finding("engine", "problem", engine.version, "Upgrade to Docker Engine 20.10 or newer.")
    elif engine.is_local:
        yield Finding("engine", "ok", engine.version)
    else:
        remedy = "The GPUs and AVX below are this machine's. Ask about the engine's cards with --gpu."
        yield Finding("engine", "warning", f"{engine.version}, on another machine", remedy)
    if engine.builds:
        yield Finding("buildx", "ok", "present")
    else:
        yield Finding("buildx", "problem", "absent", "Install docker-buildx, or run scripts/engine.")
    if engine.gpu_support:
        yield Finding("gpu toolkit", "ok", engine.gpu_support)
    else:
        remedy = "For a GPU, install the NVIDIA Container Toolkit, and restart Docker."
        yield Finding(
            "gpu toolkit", "problem" if gpus.cards and engine.is_local else "warning", "absent", remedy
        )
    if engine.free is not None:
        yield _of_disk("engine disk", engine.free, _ENGINE_NEEDS, "`invoke clean` frees what dlstrata holds.")


def _of_disk(name: str, free: int, needed: int, remedy: str) -> Finding:
    found = f"{free / _GB:.0f} GB free"
    if free >= needed:
        return Finding(name, "ok", found)
    return Finding(name, "warning", found, f"A first build takes about {needed // _GB} GB here. {remedy}")
