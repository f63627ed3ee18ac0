"""The table of `invoke runs`."""

import shlex
import textwrap
import time
from pathlib import Path

from rich.table import Table

from dlstrata.cli.output.tables import new_table
from dlstrata.cluster.standings import Standing
from dlstrata.escaping import one_line
from dlstrata.records import states
from dlstrata.records.states import State


def table(runs: list[Standing]) -> Table:
    found = new_table("id", "Slurm", "state", "device", "took", "project", "command")
    found.columns[0].no_wrap = True
    for run in runs:
        found.add_row(
            run.record.id,
            ",".join(run.job_ids),
            states.summary(run.states),
            ", ".join(run.device_kinds),
            duration(run.states),
            one_line(Path(run.record.project).name),
            textwrap.shorten(shlex.join(run.record.command), 70, placeholder=" ..."),
        )
    return found


def duration(tasks: list[State]) -> str:
    """Return the time from the first start to the last end, or until now."""
    starts = [one.started for one in tasks if one.started]
    ends = [time.time() if one.name == "running" else one.ended or 0 for one in tasks]
    if not starts or max(ends) < min(starts):
        return ""
    minutes, seconds = divmod(round(max(ends) - min(starts)), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
