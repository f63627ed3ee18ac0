"""The checks of `doctor`. Each is a function in CHECKS, and gives a remedy with each fault that it finds."""

from collections.abc import Callable, Iterator

from packaging.version import InvalidVersion, Version
from rich.filesize import decimal

from dlstrata.doctor import cluster_checks, failures
from dlstrata.doctor.finding import Finding
from dlstrata.doctor.host import EngineFacts, Host
from dlstrata.gpus.cards import Gpus
from dlstrata.gpus.support import driver_problem

# The bytes that a first build of CUDA 9.2 takes, with its build cache.
_ENGINE_NEEDS, _STORE_NEEDS = 12_000_000_000, 2_000_000_000


def of_host(host: Host) -> Iterator[Finding]:
    for check in CHECKS:
        yield from check(host)


def _engine(host: Host) -> Iterator[Finding]:
    engine = host.engine
    if isinstance(engine, str):
        if not host.relies_on_apptainer:
            yield Finding("engine", "problem", "none answers", engine)
        elif host.expects_engine:
            remedy = f"Apptainer runs images without it, but builds none. {engine}"
            yield Finding("engine", "warning", "none answers", remedy)
        else:
            yield Finding("engine", "ok", "none; Apptainer runs the images that another machine builds")
        return
    name, oldest = ("Podman", "4.3") if engine.is_podman else ("Docker Engine", "20.10")
    found = f"Podman {engine.version}" if engine.is_podman else engine.version
    if _is_older(engine.version, oldest):
        yield Finding("engine", "problem", found, f"Upgrade to {name} {oldest} or newer.")
    elif engine.is_local:
        yield Finding("engine", "ok", found)
    else:
        remedy = "The GPUs and AVX below are this machine's. Ask about the engine's cards with --gpu."
        yield Finding("engine", "warning", f"{found}, on another machine", remedy)


def _is_older(version: str, oldest: str) -> bool:
    try:
        return Version(version.partition("-")[0]) < Version(oldest)  # Old ones end in -ce or -ee.
    except InvalidVersion:  # A development build has no number.
        return False


def _buildx(host: Host) -> Iterator[Finding]:
    if not isinstance(host.engine, EngineFacts) or host.engine.is_podman:
        return
    if host.engine.builds:
        yield Finding("buildx", "ok", "present")
    else:
        yield Finding("buildx", "problem", "absent", "Install docker-buildx, or run scripts/engine.")


def _podman(host: Host) -> Iterator[Finding]:
    if not (isinstance(host.engine, EngineFacts) and host.engine.is_podman):
        return
    if not host.engine.builds:
        yield Finding(
            "podman", "problem", "not on PATH", "Install the podman program, which builds the images."
        )
    if host.engine.storage_driver == "vfs":
        remedy = (
            "It copies the whole image for each layer and each container. Set the driver to overlay in "
            "~/.config/containers/storage.conf, after `podman system reset`, which deletes all that it holds."
        )
        yield Finding("storage", "warning", "vfs", remedy)


def _logins(host: Host) -> Iterator[Finding]:
    from dlstrata.engine import logins

    for program in host.missing_helpers:
        remedy = (
            f"dlstrata does without it, but `docker login` and `docker build` fail. {logins.helpers_cure()}"
        )
        yield Finding("logins", "warning", f"{program} is missing", remedy)


def _gpu_toolkit(host: Host) -> Iterator[Finding]:
    if not isinstance(host.engine, EngineFacts):
        return
    if host.engine.gpu_support:
        yield Finding("gpu toolkit", "ok", host.engine.gpu_support)
    else:
        is_needed = host.gpus.cards and host.engine.is_local
        describe = "run `sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`"
        step = describe if host.engine.is_podman else "restart Docker"
        remedy = f"For a GPU, install the NVIDIA Container Toolkit, and {step}."
        yield Finding("gpu toolkit", "problem" if is_needed else "warning", "absent", remedy)


def _engine_disk(host: Host) -> Iterator[Finding]:
    if isinstance(host.engine, EngineFacts) and host.engine.free is not None:
        yield _disk(
            "engine disk", host.engine.free, _ENGINE_NEEDS, "`invoke clean` frees what dlstrata holds."
        )


def _architecture(host: Host) -> Iterator[Finding]:
    architecture = host.architecture if isinstance(host.engine, str) else host.engine.architecture
    if architecture.lower() in ("x86_64", "amd64"):
        yield Finding("architecture", "ok", architecture)
    else:
        remedy = "The images are x86-64. Emulation is slow and has no GPU; use an x86-64 host."
        yield Finding("architecture", "warning", architecture, remedy)


def _avx(host: Host) -> Iterator[Finding]:
    if host.avx is False:
        yield Finding(
            "avx", "warning", "absent", "TensorFlow needs AVX. Use Theano or CNTK, or another host."
        )
    else:
        yield Finding("avx", "ok", "present" if host.avx else "not known here; the image checks it")


def _store_disk(host: Host) -> Iterator[Finding]:
    yield _disk("store disk", host.store_free, _STORE_NEEDS, "Set DLSTRATA_CACHE to a larger disk.")


def _disk(name: str, free: int, needed: int, remedy: str) -> Finding:
    found = f"{decimal(free, precision=0)} free"
    if free >= needed:
        return Finding(name, "ok", found)
    return Finding(
        name, "warning", found, f"A first build takes about {decimal(needed, precision=0)} here. {remedy}"
    )


def _gpus(host: Host) -> Iterator[Finding]:
    is_login_node = not host.gpus.cards and any(partition.gpus for partition in host.partitions)
    if is_login_node and not host.gpus.problem:
        yield Finding("gpu", "ok", "none here, as on most login nodes; each job checks its node's card")
    elif is_login_node and "couldn't communicate with the NVIDIA driver" in str(host.gpus.problem):
        remedy = (
            "That is usual on a login node. If this machine has a card, reinstall the driver, and reboot."
        )
        yield Finding("driver", "warning", "installed, but not loaded", remedy)
    else:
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
        if problem := driver_problem(card.capability, gpus.driver):
            yield Finding(
                f"gpu {index}", "problem", str(card), f"Driver {gpus.driver} cannot drive it: {problem}."
            )
        elif card.capability:
            yield Finding(f"gpu {index}", "ok", str(card))
        else:
            remedy = "This driver cannot tell its compute capability. Look it up, and ask with --gpu X.Y."
            yield Finding(f"gpu {index}", "warning", card.name, remedy)


# The findings are shown in this order.
CHECKS: tuple[Callable[[Host], Iterator[Finding]], ...] = (
    _engine,
    _buildx,
    _podman,
    _logins,
    _gpu_toolkit,
    _engine_disk,
    cluster_checks.apptainer,
    cluster_checks.slurm,
    _architecture,
    _avx,
    _store_disk,
    _gpus,
)
