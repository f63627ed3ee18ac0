"""The cures that differ between a machine with Docker and a cluster with Apptainer."""

from .. import MYPY
from . import job

if MYPY:
    from typing import Mapping  # noqa: F401

_EXPORT = "invoke export --gpu %s --output NAME.sif, with your --project"


def give_gpu(env):
    # type: (Mapping[str, str]) -> str
    if job.in_apptainer(env):
        return "Give Apptainer --nv, on a node that has a GPU and its driver."
    return "Start it with `docker run --gpus all` (NVIDIA Container Toolkit)."


def gpu_option(env):
    # type: (Mapping[str, str]) -> str
    return "--nv" if job.in_apptainer(env) else "--gpus all"


def add_cuda(env):
    # type: (Mapping[str, str]) -> str
    if job.in_apptainer(env):
        return "For a GPU, use: %s." % (_EXPORT % "CARD")
    return "For a GPU, build it without --cpu-only, or use `invoke run` on that machine."


def suit_card(env, capability, option):
    # type: (Mapping[str, str], str, str) -> str
    return "Use: %s." % (_EXPORT % capability if job.in_apptainer(env) else "invoke build " + option)


def mend_driver(env):
    # type: (Mapping[str, str]) -> str
    if job.in_apptainer(env):
        return "Try another node, and tell the cluster's staff. The module nvidia_uvm may not be loaded."
    return "Check nvidia-smi on the host; after a driver upgrade, reboot."


def newer_driver(env, version):
    # type: (Mapping[str, str], str) -> str
    if job.in_apptainer(env):
        return "Use a node with NVIDIA driver %s or newer, or export an image with an older --cuda." % version
    return "Install NVIDIA driver %s or newer on the host." % version


def keep_cache(env):
    # type: (Mapping[str, str]) -> str
    if job.in_apptainer(env):
        return "Later ones on this node are quicker."
    return "Keep /var/cache/dlstrata in a volume."


def use_cpu(env, backend):
    # type: (Mapping[str, str], str) -> str
    if job.requires_gpu(env):
        return "To compute on the CPU, use `invoke submit --gpus 0`."
    return "To compute on the CPU, use the mode %s-cpu." % backend


def keep_gpu(cure, backend):
    # type: (str, str) -> str
    return "%s, or in a script put %s-cpu before a step that is meant for the CPU." % (cure, backend)
