"""A machine whose ordinary user has rootless Podman, and no Docker.

To try it by hand, as root: PYTHONPATH=tests python -m support.podman [STORAGE_DRIVER]
"""

import json
import os
import shlex
import shutil
import signal
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from support.cli import ROOT
from support.machine import UID, USER, machine

# How the package managers trust their mirrors.
_PASSED_ON = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "DLSTRATA_APT_MIRROR")
_RUNTIME_FOLDER = f"/run/user/{UID}"
SOCKET = f"{_RUNTIME_FOLDER}/podman/podman.sock"


@contextmanager
def podman_machine(driver="overlay"):
    """Yield the machine. Its user, their store and their processes are gone afterwards."""
    if os.geteuid() or not all(map(shutil.which, ("podman", "newuidmap", "runc"))):
        pytest.skip("a user of the tests' own needs root, and their Podman needs uidmap and runc")
    program = Path(shutil.which("podman"))
    needed = [Path(folder) for folder in (ROOT, sys.prefix, sys.base_prefix)]
    variables = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    variables |= {"PYTHONPATH": ROOT / "src", "XDG_RUNTIME_DIR": _RUNTIME_FOLDER}
    variables["DLSTRATA_OS_SOURCE"] = "bootstrap"
    with tempfile.TemporaryDirectory(prefix="podman-", dir="/var/tmp") as scratch:
        folder = Path(scratch)
        folder.chmod(0o755)
        (settings := folder / "home/.config/containers").mkdir(parents=True)
        (settings / "storage.conf").write_text(f'[storage]\ndriver = "{driver}"\n')
        # crun refuses a host that has both versions of cgroups.
        (settings / "containers.conf").write_text('[engine]\nruntime = "runc"\n')
        programs = [Path(sys.executable).parent]
        with machine(folder / "workstation", folder / "home", needed, programs, variables) as made:
            made.give(made.home)
            shutil.copy(program, made.seen_from_outside("/usr/bin/podman"))
            for name in ("subuid", "subgid"):
                made.seen_from_outside(f"/etc/{name}").write_text(f"{USER}:1000000:65536\n")
            made.administer("mkdir", "--parents", _RUNTIME_FOLDER, "/etc/cdi")
            made.administer("mount", "-t", "tmpfs", "-o", f"uid={UID},mode=700", "tmpfs", _RUNTIME_FOLDER)
            made.administer("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/etc/cdi")
            yield made


@contextmanager
def listed_card(made):
    """Give the machine an nvidia-smi that lists a V100."""
    program = made.seen_from_outside("/usr/local/bin/nvidia-smi")
    program.write_text("#!/bin/sh\necho '580.95.05, 7.0, Tesla V100'")
    program.chmod(0o755)
    try:
        yield
    finally:
        program.unlink()


@contextmanager
def cdi_gpu(made, mounts, environment):
    """Describe a card as NVIDIA's toolkit does. `mounts` are those of an EmulatedGpu."""
    edits = {"env": [f"{name}={value}" for name, value in environment.items()], "mounts": []}
    for target, source in mounts.items():
        path, _, mode = target.partition(":")
        edits["mounts"].append(
            {"hostPath": str(made.give(source)), "containerPath": path, "options": ["rbind", mode or "rw"]}
        )
    devices = [{"name": "all", "containerEdits": edits}]
    file = made.seen_from_outside("/etc/cdi/nvidia.json")
    file.write_text(json.dumps({"cdiVersion": "0.5.0", "kind": "nvidia.com/gpu", "devices": devices}))
    try:
        yield
    finally:
        file.unlink()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), podman_machine(*sys.argv[1:]) as one:
        print(shlex.join(one.as_user()))
        print(f"Those words run a command as the user. Stop it with: kill {os.getpid()}", flush=True)
        signal.pause()
