"""A cluster with a real Slurm and a real Apptainer, where an ordinary user has no Docker.

To try it by hand, as root: PYTHONPATH=tests python -m support.cluster [IMAGE]
With an image, the node has the emulated GPU for that image.
"""

import os
import shlex
import shutil
import signal
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from dlstrata.apptainer import program
from dlstrata.progress import Progress
from support.cli import INVOKE, ROOT, command
from support.emulated import DRIVER_FOLDER, EmulatedGpu
from support.machine import NAMES, UID, Machine, machine
from support.slurm import Slurm, slurm


@dataclass
class Cluster:
    folder: Path
    login: Machine
    node: Machine
    slurm: Slurm

    @contextmanager
    def small_disk(self, size, at=None):
        """Mount an empty disk of a size such as 1m, for both machines and the tests, and yield its folder.

        `at` is a folder in the user's home, or a machine's `tmp`.
        """
        folder = at or self.login.new_folder()
        command("mount", "-t", "tmpfs", "-o", f"size={size},uid={UID},gid={UID}", "tmpfs", folder).expect(0)
        try:
            yield folder
        finally:
            command("umount", "--lazy", folder)

    @contextmanager
    def driver(self, libraries):
        """Install libraries on the node alone, where its ldconfig lists them, and so --nv binds them."""
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            Path(folder).chmod(0o755)
            for library in libraries:
                shutil.copy(library, folder)
            if Path(folder, "libcuda.so.1").exists():
                Path(folder, "libcuda.so").symlink_to("libcuda.so.1")
            # Without -X it would also mend the links in the real machine's folders.
            self.node.administer("ldconfig", "-X", folder)
            try:
                yield
            finally:
                self.node.administer("ldconfig", "-X")

    @contextmanager
    def emulated_gpu(self, image):
        """Give the node the emulated GPU's driver, and yield the options of `run` and `submit` for the rest.

        `image` is a Docker image with Theano, and with the CUDA of the image that will run.
        """
        gpu, libraries, options = EmulatedGpu(image), [], []
        for target, source in gpu.mounts.items():
            if target.startswith(DRIVER_FOLDER):
                libraries.append(source)
            else:
                options.append(f"--mount={self.login.give(source)}:{target}")
        options += [f"--env={name}={value}" for name, value in (gpu.environment | {"EMU_CARDS": 2}).items()]
        with self.driver(libraries):
            yield options


@contextmanager
def running_cluster():
    if os.geteuid() or not shutil.which("slurmctld"):
        pytest.skip("the test cluster needs root and Slurm")
    apptainer = program.provide(Progress()).resolve().parent
    needed = [Path(folder) for folder in (ROOT, sys.prefix, sys.base_prefix, apptainer.parent)]
    programs = [Path(sys.executable).parent, apptainer]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="cluster-", dir="/var/tmp")))
        folder.chmod(0o755)
        # What is mounted in a shared folder later also appears on the machines.
        command("mount", "--bind", "--make-private", "--make-shared", folder, folder).expect(0)
        stack.callback(command, "umount", "--lazy", folder)
        (home := folder / "home").mkdir()
        login, node = (
            stack.enter_context(machine(folder / name, home, needed, programs, {"PYTHONPATH": ROOT / "src"}))
            for name in NAMES
        )
        login.give(home)
        yield Cluster(folder, login, node, stack.enter_context(slurm(folder / "slurm", login, node)))


@pytest.fixture(scope="session")
def shared_cluster():
    with running_cluster() as made:
        yield made


@pytest.fixture
def cluster(shared_cluster):
    """The cluster of this process. The jobs that a test leaves are cancelled."""
    yield shared_cluster
    shared_cluster.slurm.cancel_all()


def _by_hand(image=None):
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), running_cluster() as made, ExitStack() as stack:
        for one in (made.login, made.node):
            script = made.folder / f"on-{one.name}"
            script.write_text(f'#!/bin/sh\nexec {shlex.join(one.as_user())} "$@"\n')
            script.chmod(0o700)
            print(f"Run a command on {one.name}: {script} [NAME=VALUE...] COMMAND...")
        print(f"The user's home is {made.login.home}, and dlstrata is: {shlex.join(INVOKE)}")
        if image:
            print("The emulated GPU's options:", shlex.join(stack.enter_context(made.emulated_gpu(image))))
        print(f"Stop it with Ctrl-C, or: kill {os.getpid()}", flush=True)
        signal.pause()


if __name__ == "__main__":
    _by_hand(*sys.argv[1:])
