"""The GPU kits, and a machine for them that has a compiler, NVIDIA's files and nothing of ours."""

import functools
import os
import shutil
from contextlib import closing, contextmanager

from support.cli import ROOT, command, invoke
from support.containers import Containers
from support.emulated import EmulatedGpu


def pack(folder, *options):
    command(ROOT / "scripts/gpu-kit", *options, folder / "kit.run").expect(0)
    return folder / "kit.run"


@functools.cache
def _source():
    """Return the image that gives NVIDIA's files, and compiles the emulated GPU."""
    return (
        invoke("build", "--cuda", "12.9", "--backends", "theano", "--json").expect(0).json["images"][0]["tag"]
    )


@contextmanager
def node(client, folder, copy_cuda):
    """Yield a bare system's image, and the folder that the script has filled as /out."""
    with closing(Containers(client)) as owner:
        tag, mirror = owner.tag(), filter(None, [os.environ.get("DLSTRATA_APT_MIRROR")])
        options = ["--variant=apt", "--include=g++,xz-utils"]
        command("mmdebstrap", *options, "--", "bookworm", folder / "os.tar", *mirror).expect(0)
        command("docker", "import", folder / "os.tar", tag).expect(0)
        user = f"{os.getuid()}:{os.getgid()}"
        owner.run(_source(), "-ec", copy_cuda, entrypoint="sh", mounts={"/out": folder}, user=user).expect(0)
        yield tag, folder
    shutil.rmtree(folder)


def settings(kit, home, mounts, unpacked, **variables):
    """Return a container's settings. Given the kit's `unpacked` folder, it has the emulated GPU."""
    mounts, env = {"/kit.run:ro": kit, "/scratch": home, **mounts}, {}
    if unpacked:
        gpu = EmulatedGpu(_source())
        mounts |= gpu.mounts
        env = {"LD_PRELOAD": gpu.environment["LD_PRELOAD"], "EMU_CC": "90"}
        env["EMU_PREFIX"] = f"/scratch/{unpacked}/opt/conda"
    return {"mounts": mounts, "environment": env | variables, "working_dir": "/scratch"}
