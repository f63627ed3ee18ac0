"""Calls sbatch and squeue."""

import os
import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from dlstrata.errors import BadInput, Unavailable

_PATIENCE = 20  # In seconds, for a listing.
_HINTS = {
    "job array specification": "The cluster's MaxArraySize is smaller than the sweep. Split it.",
    "node configuration|generic resource": "`invoke doctor` lists the partitions and their GPUs. "
    "Check --gpus, --cpus, --memory and --partition.",
    "partition": "`invoke doctor` lists the partitions. Check --partition and --time.",
}
# Slurm's states, by a job's name, its id and its task. The task of a job that is no array is 0.
Jobs = Mapping[str, Mapping[int, Mapping[int, str]]]


class Refused(BadInput):
    """Slurm has surely not taken the job."""


def job_name(record: str) -> str:
    """The name finds a job even if its id was never written down."""
    return f"dlstrata-{record}"


def require() -> str:
    if not (program := shutil.which("sbatch")):
        raise Unavailable(
            "This machine has no sbatch. Submit on a login node, or print the script with --dry-run."
        )
    return program


def submit(script: Path, options: Sequence[str], variables: Mapping[str, str]) -> tuple[str, str]:
    """Return the job's id, and what else sbatch said."""
    # Inside another job, its variables would size this one, and a stale one would name its task.
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("SLURM_ARRAY_", "SLURM_MEM_", "SLURM_CPU", "SBATCH_ARRAY_", "SBATCH_WAIT"))
    }
    done = subprocess.run(
        [require(), "--parsable", *options, str(script)],
        cwd=script.parent,
        env=inherited | dict(variables),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
    said = " ".join(re.sub(r"(?m)^sbatch: (error: )?", "", done.stderr).split())
    if not done.returncode and (found := re.search(r"(?m)^(\d+)(;\S+)?$", done.stdout)):
        return found[1], said
    if done.returncode <= 0 or re.search("timed out|unable to contact|Zero Bytes", said, re.IGNORECASE):
        raise Unavailable(
            f"Slurm gave no clear answer ({said or done.stdout.strip()}). "
            "`invoke runs` tells whether it has the job."
        )
    hint = next((text for cause, text in _HINTS.items() if re.search(cause, said, re.IGNORECASE)), None)
    raise Refused(
        f"Slurm refused the job: {said}\n{hint or 'Change the options to what your cluster allows.'}"
    )


def jobs() -> Jobs | None:
    """Return the user's jobs that Slurm still knows, or None if it does not answer."""
    if not (program := shutil.which("squeue")):
        return None
    command = [program, "--noheader", "--all", "--array", "--states=all", f"--user={os.getuid()}"]
    # These variables would filter the list.
    env = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    with suppress(subprocess.SubprocessError, OSError):
        listed = subprocess.check_output(
            [*command, "--format=%F|%K|%T|%j"], env=env, stderr=subprocess.DEVNULL, timeout=_PATIENCE
        )
        found: dict[str, dict[int, dict[int, str]]] = defaultdict(lambda: defaultdict(dict))
        rows = re.findall(r"(?m)^(\d+)\|([^|]*)\|(\w+)\|(dlstrata-\S+)$", listed.decode(errors="replace"))
        for job, tasks, state, name in rows:
            spans = re.findall(r"(\d+)(?:-(\d+))?", tasks.partition("%")[0]) or [("0", "")]
            for first, last in spans:
                found[name][int(job)].update(dict.fromkeys(range(int(first), int(last or first) + 1), state))
        return found
    return None


def tasks_of(known: Jobs | None, record: str, only: Sequence[str] = ()) -> dict[int, str] | None:
    """Return the state of each task, from the latest job that has it."""
    if known is None:
        return None
    ours = sorted(known.get(job_name(record), {}).items())
    return {
        task: state for job, tasks in ours if not only or str(job) in only for task, state in tasks.items()
    }
