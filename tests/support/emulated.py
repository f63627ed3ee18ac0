"""Gives containers the emulated GPU of tests/emulated_gpu.

To try a command by hand: PYTHONPATH=tests python -m support.emulated [DOCKER OPTION... --] IMAGE COMMAND...
"""

import hashlib
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

from filelock import FileLock

from dlstrata import paths

SOURCE = Path(__file__).resolve().parents[1] / "emulated_gpu"
DRIVER_FOLDER = "/usr/lib/x86_64-linux-gnu"  # where the NVIDIA Container Toolkit mounts the real one
_DOCKER_RUN = ["docker", "run", "--rm", "--pull=never", "--network=none"]


def _digest(*patterns):
    files = sorted(path for pattern in patterns for path in SOURCE.rglob(pattern))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:12]


def _inspect(image):
    """The image's variables."""
    lines = ["docker", "inspect", "--format={{range .Config.Env}}{{println .}}{{end}}", image]
    return dict(line.split("=", 1) for line in subprocess.check_output(lines, text=True).splitlines() if line)


class EmulatedGpu:
    """Holds the `mounts` and the `environment` that a container of `image` needs.

    The libraries and the translated kernels are kept beside the download store, under their sources' hash.
    """

    def __init__(self, image):
        variables, root = _inspect(image), paths.cache() / "emulated-gpu"
        built = root / f"cuda{variables['CUDA_VERSION']}-{_digest('*.cpp', '*.h', '*.awk', 'build.sh')}"
        kernels = root / f"kernels-{_digest('*.py', 'kernel.h', 'operations.h')}"
        kernels.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{built}.lock"):
            if not (built / "libnvidia-ml.so.1").exists():  # It is linked last.
                built.mkdir(exist_ok=True)
                volumes = [f"--volume={SOURCE}:/emu/source:ro", f"--volume={built}:/out"]
                subprocess.run(
                    [*_DOCKER_RUN, *volumes, "--entrypoint=/emu/source/build.sh", image], check=True
                )
        self.mounts = {
            f"{DRIVER_FOLDER}/libcuda.so.1:ro": built / "libcuda.so.1",
            f"{DRIVER_FOLDER}/libnvidia-ml.so.1:ro": built / "libnvidia-ml.so.1",
            "/emu/libemulated.so:ro": built / "libemulated.so",
            "/emu/bin/ptxas:ro": SOURCE / "ptxas",
            "/emu/source:ro": SOURCE,
            "/emu/kernels": kernels,
        }
        self.environment = {"LD_PRELOAD": "/emu/libemulated.so", "PATH": "/emu/bin:" + variables["PATH"]}
        # CUDA graphs are not emulated. An older XLA, such as TensorFlow 1's, aborts on this flag.
        if int(variables["CUDA_VERSION"].split(".")[0]) >= 12 and "-tf1" not in image:
            self.environment["XLA_FLAGS"] = "--xla_gpu_enable_command_buffer="


class GpuHost:
    """Runs containers with the emulated GPU, and keeps what it logged in the last one."""

    def __init__(self, containers, cache, folder):
        self.containers, self.cache, self.folder = containers, cache, folder
        self.log = []

    def run(self, image, *command, env=None, mounts=None, **options):
        gpu, log = EmulatedGpu(image), self.folder / "emulated.log"
        log.write_text("")
        mounts = {**gpu.mounts, "/var/cache/dlstrata": self.cache, "/emu/log": log, **(mounts or {})}
        env = {**gpu.environment, "EMU_LOG": "/emu/log", **(env or {})}
        done = self.containers.run(image, *command, mounts=mounts, environment=env, **options)
        self.log = log.read_text().splitlines()
        assert not [line for line in self.log if line.startswith("FAULT")], done.err[-3000:]
        return done

    def python(self, image, mode, script, **options):
        return self.run(image, *filter(None, [mode]), "python", "-c", textwrap.dedent(script), **options)

    @property
    def cards_used(self):
        """The cards that ran a kernel."""
        return {int(card) for card in re.findall(r"^kernel on card (\d+)", "\n".join(self.log), re.MULTILINE)}


if __name__ == "__main__":
    words = sys.argv[1:]
    first = words.index("--") + 1 if words[0].startswith("-") else 0
    gpu = EmulatedGpu(words[first])
    options = [f"--volume={source}:{target}" for target, source in gpu.mounts.items()]
    options += [f"--env={name}={value}" for name, value in gpu.environment.items()]
    options += [f"--env={name}" for name in os.environ if name.startswith("EMU_")]
    os.execvp("docker", [*_DOCKER_RUN, *options, *words[: max(first - 1, 0)], *words[first:]])
