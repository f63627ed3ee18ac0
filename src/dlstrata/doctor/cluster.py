"""Gathers the facts about a cluster's login node: its Apptainer and its Slurm."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dlstrata import escaping
from dlstrata.errors import Unavailable

_APPTAINER_PATIENCE, SLURM_PATIENCE = 30, 10  # In seconds.
_USERS = "/proc/self/uid_map"
_GPU = re.compile(r"(?:^|,)gpu\b(?::(?!no_consume)([\w.+-]+)(?=:))?", re.ASCII)


@dataclass(frozen=True)
class ApptainerFacts:
    version: str
    is_on_path: bool  # Otherwise it is the copy that dlstrata installed.
    has_fuse: bool
    starts_by: str | None = None  # How it gets the right to start a container,
    refusal: str = ""  # or what it said when it could not.


@dataclass(frozen=True)
class Partition:
    name: str
    is_default: bool
    state: str
    time_limit: str
    gpus: tuple[str, ...]  # Their types, as the site names them. That of a GPU with no type is empty.


def apptainer() -> ApptainerFacts | None:
    from dlstrata.apptainer import program

    found = program.installed()
    if found is None:
        return None
    is_on_path = shutil.which(found.name) is not None
    has_fuse, version = os.access("/dev/fuse", os.R_OK | os.W_OK), found.name
    # A site's APPTAINER_BIND and the like do not reach a run either.
    variables = {
        name: value
        for name, value in program.environment(found).items()
        if name.endswith("_CONFIG_FILE") or not name.startswith(("APPTAINER", "SINGULARITY"))
    }
    try:
        version = _ask([str(found), "--version"], _APPTAINER_PATIENCE, variables).replace(" version", "")
        users = _users_in_a_container(found, variables)
    except (Unavailable, OSError) as error:
        return ApptainerFacts(version.strip(), is_on_path, has_fuse, refusal=str(error))
    starts_by = "setuid" if users.split() == Path(_USERS).read_text().split() else "user namespaces"
    return ApptainerFacts(version.strip(), is_on_path, has_fuse, starts_by)


def _users_in_a_container(found: Path, variables: Mapping[str, str]) -> str:
    """Start a container as `run` does. It borrows this machine's programs, and so needs no image."""
    options = ["--writable", "--pid", "--ipc", "--cleanenv", "--no-mount=home,cwd,tmp,bind-paths,hostfs"]
    options += ["--pwd=/"] if os.getuid() else ["--pwd=/", "--userns"]
    with tempfile.TemporaryDirectory(prefix="dlstrata-") as root:
        for name in ("dev", "proc", "sys"):
            Path(root, name).mkdir()
        for name in ("usr", "bin", "lib", "lib64"):
            if Path("/", name).exists():
                Path(root, name).mkdir()
                options.append(f"--bind=/{name}:/{name}:ro")
        command = [str(found), "--silent", "exec", *options, root, "/bin/cat", _USERS]
        return _ask(command, _APPTAINER_PATIENCE, variables)


def slurm() -> tuple[Partition, ...] | str | None:
    """Return its partitions, or why it does not tell them, or None where there is no Slurm."""
    sinfo = shutil.which("sinfo")
    if sinfo is None:
        return None
    # A user's own SINFO_FORMAT or SINFO_PARTITION would change the answer.
    variables = {name: value for name, value in os.environ.items() if not name.startswith("SINFO_")}
    try:
        return parse_partitions(
            _ask([sinfo, "--noheader", "--format=%P|%a|%l|%G"], SLURM_PATIENCE, variables)
        )
    except (Unavailable, OSError) as error:
        return str(error)


def parse_partitions(listing: str) -> tuple[Partition, ...]:
    """Read sinfo's lines. A partition has one for each kind of node."""
    gpus: dict[tuple[str, ...], list[str]] = {}
    for line in listing.splitlines():
        *partition, resources = (field.strip() for field in line.split("|"))
        if len(partition) == 3:
            gpus.setdefault(tuple(partition), []).extend(_GPU.findall(resources))
    return tuple(
        Partition(name.rstrip("*"), name.endswith("*"), state, limit, tuple(dict.fromkeys(types)))
        for (name, state, limit), types in gpus.items()
    )


def _ask(command: Sequence[str], patience: float, variables: Mapping[str, str]) -> str:
    name = Path(command[0]).name
    try:
        done = subprocess.run(
            command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, timeout=patience
        )
    except subprocess.TimeoutExpired:
        raise Unavailable(f"{name} gave no answer in {patience:g} s") from None
    if done.returncode:
        lines = escaping.without_colours(done.stderr.decode(errors="replace")).strip().splitlines()
        # The first error is the cause. Notes may come before it, and its effects after it.
        said = next((line for line in lines if re.search("error|fatal", line, re.I)), "".join(lines[-1:]))
        raise Unavailable(" ".join(said.split())[:300] or f"{name} failed with status {done.returncode}")
    return done.stdout.decode(errors="replace")
