"""Gathers how runs stand, from their records and from one question to Slurm."""

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from typing import Any

from dlstrata import files
from dlstrata.cluster import slurm, sweep
from dlstrata.errors import BadInput
from dlstrata.progress import Progress
from dlstrata.records import journal, states, store
from dlstrata.records.journal import Journal
from dlstrata.records.schema import Record
from dlstrata.records.states import State

_EXPLAINED = ("failed", "timed out", "out of memory")
_END_OF_A_LOG = 100_000


@dataclass(frozen=True)
class Standing:
    folder: store.Folder
    record: Record
    states: list[State]

    @cached_property
    def journals(self) -> list[Journal]:
        return [journal.read(self.folder.of_task(index, "journal")) for index in range(len(self.states))]

    @property
    def job_ids(self) -> list[str]:
        return self.folder.text(store.JOB_ID).split()

    @property
    def device_kinds(self) -> list[str]:
        return sorted({kind for one in self.journals for kind in one.kinds})

    def outputs(self, index: int) -> str | None:
        """Return the folder with what a job's task wrote."""
        if not (job := self.record.job):
            return None
        return f"{self.folder.path.parent if job.is_by_hand else job.folder}/{job.tasks[index].name}"

    def explain(self, only: int | None) -> list[str]:
        """Return the cause and the cure of the first failed task, as `run` gives them at its end."""
        failed = (n for n, one in enumerate(self.states) if only in (None, n) and one.name in _EXPLAINED)
        if (index := next(failed, None)) is None or not (log := self.folder.of_task(index, "log")).is_file():
            return []
        from dlstrata.doctor import failures  # It is slow to import.
        from dlstrata.doctor.explanation import Context

        text = f"{files.read_ends(log, _END_OF_A_LOG)}\nexit code {self.states[index].status}"
        return list(map(str, failures.explain(text, Context(self.record.image.packages))))

    def summary(self) -> dict[str, Any]:
        names = Counter(one.name for one in self.states)
        unfinished = [name for name in ("running", *states.UNFINISHED) if name in names]
        worst = next((name for name, _ in names.most_common() if name != "completed"), "completed")
        return self.record.model_dump(include={"id", "created", "project", "command"}) | {
            "state": next(iter(unfinished), worst),
            "states": dict(names),
            "jobs": self.job_ids,
            "devices": self.device_kinds,
            "folder": str(self.folder.path),
        }

    def to_json(self, only: int | None) -> dict[str, Any]:
        job = self.record.job
        tasks = [
            {
                "index": index,
                "values": job.tasks[index].values if job else {},
                **{("state" if key == "name" else key): value for key, value in asdict(state).items()},
                **asdict(self.journals[index]),
                "log": str(self.folder.of_task(index, "log")),
                "outputs": self.outputs(index),
            }
            for index, state in enumerate(self.states)
            if only in (None, index)
        ]
        return {**self.summary(), "record": self.record.model_dump(), "tasks": tasks}


def named(name: str) -> tuple[Standing, int | None]:
    folder, index = store.find(name)
    record = folder.record()
    sweep.of_a_task(record, index or 0)
    return _of(folder, record, slurm.jobs), index


def latest(project: str | None, most: int | None, progress: Progress) -> tuple[list[Standing], bool]:
    """Return them, the oldest first, and whether they are all."""
    wanted = project and os.path.realpath(os.path.expanduser(project))  # noqa: PTH111 - It never raises.
    jobs, found = cache(slurm.jobs), list[Standing]()
    for folder in reversed(store.every()):
        try:
            record = folder.record()
        except BadInput as error:  # One record must not hide the others.
            progress.note(f"warning: {error}")
            continue
        if wanted in (None, record.project):
            if len(found) == most:
                return found[::-1], False
            found.append(_of(folder, record, jobs))
    return found[::-1], True


def _of(folder: store.Folder, record: Record, jobs: Callable[[], slurm.Jobs | None]) -> Standing:
    if not record.job:
        return Standing(folder, record, states.of(folder, record, None))
    # A printed script has one name, however often it is submitted.
    only = folder.text(store.JOB_ID).split() or ["none"] if record.job.is_by_hand else []
    return Standing(folder, record, states.of(folder, record, slurm.tasks_of(jobs(), record.id, only)))
