"""Submits a job, so that its record is true wherever this is cut off."""

import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from dlstrata import files
from dlstrata.cluster import batch_script, resources, slurm, task_files
from dlstrata.cluster.task_files import TaskFiles
from dlstrata.errors import BadInput, Unavailable
from dlstrata.progress import Progress
from dlstrata.records import states, store
from dlstrata.records.schema import Record
from dlstrata.running.recording import Draft

SCRIPT, _START = "job.sh", ".start"


def submit(
    made: Draft,
    start: TaskFiles,
    script: Callable[[TaskFiles], str],
    array: Sequence[str],
    progress: Progress,
) -> str:
    """Return Slurm's id for the job. `script` writes the batch script for the files as they are now."""
    record = made.record
    assert record.job
    outputs = Path(record.job.folder)
    if "\\" in str(store.top()):
        raise BadInput(
            f"Slurm cannot name logs under {store.top()}, which has a backslash. Set DLSTRATA_DATA."
        )
    with store.created(record, made.attached) as folder:

        def take_back() -> None:
            for path in (outputs, folder.path):
                shutil.rmtree(path, ignore_errors=True)

        try:
            outputs.mkdir(0o700, parents=True)
            files.write_text(folder.path / SCRIPT, script(task_files.frozen(start, outputs / _START)))
        except BaseException as error:
            take_back()
            if isinstance(error, OSError):
                raise Unavailable(
                    f"Cannot copy the project to {outputs}: {error.strerror} ({error.filename}). Nothing was "
                    "submitted. Correct that, or name a folder on another disk with --output."
                ) from None
            raise
        try:
            return _hand_over(folder, record, array, batch_script.variables(made.secrets), progress)
        except slurm.Refused:
            take_back()
            raise


def resume(
    folder: store.Folder, task: int | None, at_once: str | None, changes: Sequence[str], progress: Progress
) -> tuple[str, int]:
    """Submit the tasks that ended without completing. Return the new job's id and their number."""
    record = folder.record()
    if not record.job or not (folder.path / SCRIPT).exists() or not Path(record.job.folder, _START).is_dir():
        raise BadInput(f"The run {record.id} has no whole job to resume. Submit it anew.")
    if not Path(image := str(record.options.get("image"))).is_file():
        raise BadInput(f"The job's image {image} is gone. Put it back, or submit anew.")
    needed = re.findall(r"(?m)^# Set (\w+) first", folder.text(SCRIPT))
    # A variable of the plain name may have another value by now, and the job would go on with that.
    secrets = {name: os.environ.get(name, "") for name in needed}
    if missing := [name for name, value in secrets.items() if not value]:
        raise BadInput(
            f"The record leaves out the job's secrets. Set {', '.join(missing)} to the values that they had."
        )
    with FileLock(folder.path / "resume.lock"):  # Two jobs must never work in one task's folder.
        if (queue := slurm.tasks_of(slurm.jobs(), record.id)) is None:
            raise Unavailable("Slurm does not answer, so it is not known which tasks still run. Try again.")
        found = states.of(folder, record, queue)
        indices = [
            index
            for index, state in enumerate(found)
            if task in (None, index)
            and state.name not in states.UNFINISHED
            and (state.name != "completed" or state.problem)
            and queue.get(index, "FAILED") in states.ENDED
        ]
        if not indices:
            raise BadInput(f"The run {record.id} has no task to resume: {states.summary(found)}.")
        array = [resources.array(indices, at_once or record.job.at_once)] if len(found) > 1 else []
        job = _hand_over(folder, record, [*array, *changes], secrets, progress)
        with suppress(OSError), (folder.path / store.RESUMED).open("a") as stream:
            stream.write(" ".join([f"job {job}", *array, *changes]) + "\n")
    return job, len(indices)


def _hand_over(
    folder: store.Folder, record: Record, more: Sequence[str], secrets: Mapping[str, str], progress: Progress
) -> str:
    assert record.job
    is_array = any(option.startswith("--array") for option in more)
    log = f"{str(folder.path).replace('%', '%%')}/tasks/{'%a' if is_array else 0}.log"
    # The script has most of these too, but there the user's SBATCH_* variables would override them.
    options = [f"--job-name={slurm.job_name(record.id)}", *record.job.resources, *more, "--export=ALL"]
    options += [f"--output={log}", f"--error={log}", "--open-mode=append"]
    job, said = slurm.submit(folder.path / SCRIPT, options, secrets)
    if said:
        progress.note(f"Slurm says: {said}")
    with suppress(OSError), (folder.path / store.JOB_ID).open("a") as stream:  # Its name finds it too.
        stream.write(f"{job}\n")
    return job
