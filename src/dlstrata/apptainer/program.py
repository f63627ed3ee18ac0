"""Finds Apptainer, installs it from conda-forge where there is none, and calls it."""

import hashlib
import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from dlstrata import paths, sharing
from dlstrata.apptainer import scratch
from dlstrata.errors import Unavailable
from dlstrata.progress import Progress
from dlstrata.stacks import loader
from dlstrata.watchdog import watchdog

LOCK = paths.IMAGES / "locks" / "builds" / "apptainer.lock"
_FOR_CONTAINERS = re.compile(r"(APPTAINER|SINGULARITY)(ENV_|_BIND|_MOUNT|_OVERLAY)")


def installed() -> Path | None:
    """Return the machine's Apptainer or Singularity, or else the copy that `provide` installed."""
    for name in ("apptainer", "singularity"):
        found = shutil.which(name)
        if found and Path(found).parent.name != "games":  # Debian's `singularity` is a game.
            return Path(found).absolute()
    return _own() if _own().exists() else None


def provide(progress: Progress) -> Path:
    require_linux()
    return installed() or _install(progress)


def require_linux() -> None:
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        raise Unavailable(
            f"Apptainer needs Linux on x86-64 for these images, and this is {platform.system()} on "
            f"{platform.machine()}. Push the image with `invoke publish`, and name it on such a machine "
            "with `invoke run --image`."
        )


def environment(program: Path) -> dict[str, str]:
    """Return the variables to call it with. It finds its tools, such as unsquashfs, on PATH."""
    folders = dict.fromkeys([str(program.resolve().parent), *os.get_exec_path()])
    return {**os.environ, "PATH": os.pathsep.join(folders)}


def unsquashfs(progress: Progress) -> Path:
    """Return one that can print a file from the middle of an image, as it can from release 4.5 on."""
    program = provide(progress)
    bundled = program.resolve().parents[1] / "libexec/apptainer/bin"
    if found := shutil.which("unsquashfs", path=f"{bundled}{os.pathsep}{environment(program)['PATH']}"):
        said = subprocess.run([found, "-version"], capture_output=True).stdout
        if (version := re.search(rb"version (\d+)\.(\d+)", said)) and (int(version[1]), int(version[2])) >= (
            4,
            5,
        ):
            return Path(found)
    return _install(progress).with_name("unsquashfs")


def call(
    program: Path, arguments: Sequence[str], folder: Path, on_stderr: Callable[[str], None]
) -> tuple[int, str]:
    """Call it in a scratch folder, and return its status and its stdout. It ends with this process."""
    # The user's binds and variables are for their own containers.
    variables = {name: text for name, text in environment(program).items() if not _FOR_CONTAINERS.match(name)}
    for name in (
        "APPTAINER_TMPDIR",
        "APPTAINER_CACHEDIR",
        "SINGULARITY_TMPDIR",
        "SINGULARITY_CACHEDIR",
        "TMPDIR",
    ):
        variables[name] = str(folder)
    with (
        tempfile.TemporaryFile(dir=folder) as stdout,
        subprocess.Popen(
            [program, *arguments],
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=subprocess.PIPE,
            errors="replace",
            start_new_session=True,
        ) as process,
    ):
        call_off = watchdog(["/bin/sh", "-c", f"kill -KILL -{process.pid}"])
        try:
            for line in process.stderr or ():
                on_stderr(line.rstrip())
            process.wait()
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
        finally:
            call_off()
        stdout.seek(0)
        return process.returncode, stdout.read().decode(errors="replace")


def _own() -> Path:
    name = f"program-{hashlib.sha256(LOCK.read_bytes()).hexdigest()[:12]}"
    return sharing.own(scratch.store() / name) / "bin/apptainer"


def _install(progress: Progress) -> Path:
    from dlstrata.downloads import conda_prefix  # It is slow to import.

    program = _own()
    with sharing.lock(scratch.store() / "program.lock"):
        if not program.exists():
            prefix = program.parents[1]
            progress.note(f"Installing Apptainer from conda-forge into {prefix}")
            packages = loader.read_lock(LOCK, "Install dlstrata again.").packages
            with scratch.folder(scratch.store()) as folder:
                conda_prefix.install(packages, prefix, folder, progress)
    return program
