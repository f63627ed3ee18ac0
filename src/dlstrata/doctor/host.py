"""Gathers the facts about this machine, all at once and with no download."""

import os
import platform
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dlstrata import paths
from dlstrata.doctor import cluster
from dlstrata.errors import DlstrataError
from dlstrata.gpus import nvidia_smi
from dlstrata.gpus.cards import Gpus

_HOOKS = ("nvidia-container-runtime-hook", "nvidia-container-toolkit")
_CDI_FOLDERS = ("/etc/cdi", "/var/run/cdi")
ENGINE_PATIENCE = 30  # In seconds. An engine may have to wake up first, or be reached over ssh.


@dataclass(frozen=True)
class EngineFacts:
    version: str
    architecture: str
    is_local: bool
    builds: bool
    gpu_support: str | None
    free: int | None  # bytes
    is_podman: bool = False
    storage_driver: str | None = None


@dataclass(frozen=True)
class Host:
    engine: EngineFacts | str  # A string says why no engine answers.
    gpus: Gpus
    avx: bool | None
    architecture: str
    store_free: int
    missing_helpers: tuple[str, ...] = ()  # The credential helpers that Docker's settings name in vain.
    expects_engine: bool = True  # Whether it has an engine's program, or DOCKER_HOST names an engine.
    apptainer: cluster.ApptainerFacts | None = None
    slurm: tuple[cluster.Partition, ...] | str | None = None  # A string says why it does not answer.

    @property
    def partitions(self) -> tuple[cluster.Partition, ...]:
        return self.slurm if isinstance(self.slurm, tuple) else ()

    @property
    def relies_on_apptainer(self) -> bool:
        """Tell whether Apptainer stands in for an engine. Our own copy excuses no broken engine."""
        if not (isinstance(self.engine, str) and self.apptainer and self.apptainer.starts_by):
            return False
        return self.apptainer.is_on_path or not self.expects_engine


def examine() -> Host:
    from dlstrata.engine import logins

    with ThreadPoolExecutor(3) as pool:
        gpus = pool.submit(nvidia_smi.probe, 5)
        apptainer, slurm = pool.submit(cluster.apptainer), pool.submit(cluster.slurm)
        store = next(folder for folder in (paths.cache(), *paths.cache().parents) if folder.exists())
        free, helpers = shutil.disk_usage(store).free, tuple(logins.missing_helpers())
        return Host(
            _engine(),
            gpus.result(),
            _avx(),
            platform.machine(),
            free,
            helpers,
            expects_engine=bool(
                os.environ.get("DOCKER_HOST") or any(map(shutil.which, ("docker", "podman")))
            ),
            apptainer=apptainer.result(),
            slurm=slurm.result(),
        )


def _engine() -> EngineFacts | str:
    from dlstrata.engine import connect

    try:
        with connect(timeout=ENGINE_PATIENCE) as engine:
            info, is_local, builds = engine.info, engine.is_local, engine.can_build()
            is_podman = engine.is_podman
    except DlstrataError as error:
        return str(error).partition("\n")[0]
    free = None
    if is_local:
        with suppress(OSError):  # Docker Desktop keeps this folder inside its virtual machine.
            free = shutil.disk_usage(info["DockerRootDir"]).free
    support = None
    if is_podman:  # It takes the cards through CDI alone, and does not tell which it has.
        support = "CDI" if is_local and _has_cdi_file() else None
    elif "nvidia.com/gpu" in str(info.get("DiscoveredDevices")):
        support = "CDI"
    elif "nvidia" in (info.get("Runtimes") or {}):
        support = "the nvidia runtime"
    elif is_local and any(map(shutil.which, _HOOKS)):
        support = "the NVIDIA hook"
    version, architecture = info["ServerVersion"], info["Architecture"]
    return EngineFacts(version, architecture, is_local, builds, support, free, is_podman, info.get("Driver"))


def _has_cdi_file() -> bool:
    for path in (path for folder in _CDI_FOLDERS for path in Path(folder).glob("*")):
        with suppress(OSError):
            if path.suffix in (".yaml", ".json") and b"nvidia.com/gpu" in path.read_bytes():
                return True
    return False


def _avx() -> bool | None:
    with suppress(OSError):
        return "avx" in Path("/proc/cpuinfo").read_text().split()
    return None
