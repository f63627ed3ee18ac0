"""Tells how each task of a record stands, from what it wrote down and from what Slurm says of it."""

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from dlstrata.records.schema import Record
from dlstrata.records.store import JOB_ID, Folder

# Slurm's states by task. It is None if Slurm did not answer.
Queue = Mapping[int, str] | None

UNFINISHED = ("pending", "running", "submitting", "unknown")
_WAITING = ("PENDING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD", "SPECIAL_EXIT")
ENDED = {
    "COMPLETED": "completed",
    "FAILED": "failed",
    "CANCELLED": "cancelled",
    "TIMEOUT": "timed out",
    "DEADLINE": "timed out",
    "OUT_OF_MEMORY": "out of memory",
    "PREEMPTED": "preempted",
    "NODE_FAIL": "node failed",
    "BOOT_FAIL": "node failed",
}
# Slurm forgets a job within minutes, but has written the cause in its log.
_CAUSES = {
    rb" DUE TO TIME LIMIT": "TIMEOUT",
    rb" DUE TO PREEMPTION": "PREEMPTED",
    rb" DUE TO NODE FAILURE": "NODE_FAIL",
    rb"": "CANCELLED",
}
_STOPPED = re.compile(
    rb"\*\*\* JOB \d+ ON \S+ CANCELLED AT \S+( DUE TO (?:TIME LIMIT|PREEMPTION|NODE FAILURE))?"
)
_NOT_LAUNCHED = (
    "The node could not write in the record's folder. Set DLSTRATA_DATA to a shared disk with room."
)
_END_OF_A_LOG = 200_000


@dataclass(frozen=True)
class State:
    name: str
    status: int | None = None
    started: float | None = None
    ended: float | None = None
    node: str | None = None
    problem: str | None = None
    cores: str | None = None


def of(folder: Folder, record: Record, queue: Queue) -> list[State]:
    if not record.job:
        is_in_use, written = folder.is_in_use, folder.state(0)  # In this order, an end is never missed.
        return [_state(_of_a_local_run(written, is_in_use), written)]
    is_known = bool(queue) or (folder.path / JOB_ID).exists()
    unstarted = "never started" if is_known else "submitting" if folder.is_in_use else "not submitted"
    return [_of_a_task(folder, index, queue, unstarted) for index in range(len(record.job.tasks))]


def summary(states: list[State]) -> str:
    if len(states) == 1:
        return describe(states[0])
    counts = Counter(f"{one.name} with a full disk" if _had_no_room(one) else one.name for one in states)
    return ", ".join(f"{count} {name}" for name, count in counts.most_common())


def describe(state: State) -> str:
    status = f" ({state.status})" if state.status and state.name not in UNFINISHED else ""
    return state.name + status + (", disk full" if _had_no_room(state) else "")


def _had_no_room(state: State) -> bool:
    return "disk is full" in (state.problem or "").lower()


def _of_a_local_run(written: Mapping[str, str], is_in_use: bool) -> str:
    if "status" not in written:
        return "running" if is_in_use else "cut off"
    return "interrupted" if written.get("signal") else "completed" if written["status"] == "0" else "failed"


def _of_a_task(folder: Folder, index: int, queue: Queue, unstarted: str) -> State:
    said = queue.get(index) if queue else None
    if said in _WAITING:
        return State("pending")
    written = folder.state(index)
    own = "completed" if written.get("status") == "0" else "failed"
    if written.get("status") not in (None, "137", "143") and not written.get("signal"):
        return _state(own, written)
    if said and said not in ENDED:
        return _state("running", written)
    # A script that saves its work at a signal may exit 0, which does not make it complete.
    last = _last_word(folder, index, said)
    if last and last not in ("COMPLETED", "FAILED"):
        return _state(ENDED[last], written)
    if "status" in written:
        return _state("interrupted" if written.get("signal") else own, written)
    if last == "FAILED":
        return _state("failed", written or {"problem": _NOT_LAUNCHED})
    return _state("unknown" if queue is None else "cut off" if written else unstarted, written)


def _last_word(folder: Folder, index: int, said: str | None) -> str | None:
    kept = folder.of_task(index, "slurm")
    with suppress(OSError):
        if said and not kept.exists():
            kept.write_text(said)
    said = said or folder.text(kept)
    if said in ENDED and said not in ("COMPLETED", "FAILED"):
        return said
    with suppress(OSError), folder.of_task(index, "log").open("rb") as stream:
        stream.seek(max(stream.seek(0, 2) - _END_OF_A_LOG, 0))
        attempt = stream.read().rpartition(b"dlstrata: Task ")[2]
        if b"oom-kill event" in attempt.replace(b"_", b"-"):
            return "OUT_OF_MEMORY"
        if stopped := _STOPPED.search(attempt):
            return _CAUSES[stopped[1] or b""]
    return said if said in ENDED else None


def _state(name: str, written: Mapping[str, str]) -> State:
    def number(key: str) -> float | None:
        return float(written[key]) if re.fullmatch(r"[0-9]{1,11}(\.[0-9]+)?", written.get(key, "")) else None

    status = number("status")
    node, problem = written.get("node"), written.get("problem") or None
    return State(
        name,
        None if status is None else int(status),
        number("started"),
        number("ended"),
        node,
        problem,
        written.get("cores"),
    )
