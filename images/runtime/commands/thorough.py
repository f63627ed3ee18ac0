"""Plans and runs the rows of `verify --thorough`, which only the GPU modes have."""

import re
from typing import Any, Dict, Iterator, List, Mapping, Set, Tuple

from ..devices import modes
from ..selftest.thorough import HABITS, HABITS_WITH_A_CPU_ANSWER, RNN_KINDS
from ..selftest.thorough.layer_cases import CASES
from . import jobs, output
from .jobs import Job, Row

_HABITS, _LAYERS, _RNNS = "thorough.habits", "thorough.layers", "thorough.cudnn_rnns"
SUITES = (_RNNS, _HABITS, _LAYERS)
# Theano's answers come from its ops' Python code, with no compiler and no rewriting of the graph.
_PLAIN_THEANO = "cxx=,optimizer=None"


def plan(mode: modes.Mode) -> List[Job]:
    if mode.device != "gpu" or mode.backend == "pytorch":
        return []
    is_tensorflow = mode.backend == "tensorflow"
    tasks = {
        _RNNS: [] if mode.name == "theano-gpu" else ["cudnn-rnn:" + kind for kind in RNN_KINDS],
        _HABITS: [],
        _LAYERS: ["layer:" + name for name in CASES if is_tensorflow or not name.startswith("cudnn")],
    }
    if is_tensorflow:
        tasks[_RNNS] += ["cudnn-checkpoint:" + kind for kind in RNN_KINDS]
        tasks[_RNNS] += ["cudnn-{}:{}".format(a, b) for a in ("lengths", "keras") for b in ("lstm", "gru")]
        tasks[_HABITS] = ["habit:" + name for name in HABITS]
    return [Job(mode.name, mode.name, suite, tasks[suite], restarts=True) for suite in SUITES if tasks[suite]]


class Runner:
    """Runs jobs on the GPU, each after the CPU has left its answers in `folder`."""

    def __init__(self, manifest: Mapping[str, Any], folder: str, timeout: int) -> None:
        self._manifest, self._folder, self._timeout = manifest, folder, timeout
        self._answered: Set[Tuple[str, str]] = set()
        self._failures: Dict[Tuple[str, str], str] = {}

    def rows(self, job: Job) -> Iterator[Row]:
        backend = job.mode.partition("-")[0]
        if backend == "tensorflow" and not re.match(
            r"1\.1[2-5]\.", self._manifest["versions"][backend][backend]
        ):
            yield from output.skipped(
                job.label, job.tasks, "these checks are written for TensorFlow 1.12 to 1.15"
            )
            return
        job = job._replace(
            options=dict(job.options, answers=self._folder, starts_itself=job.suite == _HABITS)
        )
        self._ask_the_cpu(job, backend)
        # Many habits change a process for good, or must be the first thing that it does.
        for tasks in [[task] for task in job.tasks] if job.suite == _HABITS else [job.tasks]:
            for row in jobs.rows(job._replace(tasks=tasks), self._timeout):
                cause = self._failures.get((backend, row["name"])) or self._failures.get((backend, "start"))
                if cause and "the CPU gave no answer" in row.get("reason", ""):
                    row["reason"] += ": " + cause
                yield row
                if row["name"] == "start":
                    return

    def _ask_the_cpu(self, job: Job, backend: str) -> None:
        """On the bridge, the answers are those of TensorFlow 1.15's own kernels."""
        tasks = [
            task
            for task in job.tasks
            if (job.suite == _LAYERS or task.partition("habit:")[2] in HABITS_WITH_A_CPU_ANSWER)
            and (backend, task) not in self._answered
        ]
        self._answered.update((backend, task) for task in tasks)
        on_cpu = job._replace(
            mode=backend + "-cpu",
            tasks=tasks,
            theano_flags=_PLAIN_THEANO,
            env={"DLSTRATA_BRIDGE": "0", "DLSTRATA_FAST": "0"},
        )
        for row in jobs.rows(on_cpu, self._timeout):
            if row["status"] == "failed":
                self._failures[backend, row["name"]] = row["reason"]
