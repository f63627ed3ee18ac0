"""A run's record as a page of Markdown that can go to a reviewer."""

import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, timezone
from pathlib import Path

from dlstrata import escaping
from dlstrata.cli.output.run_list import duration
from dlstrata.cluster import sweep
from dlstrata.cluster.standings import Standing
from dlstrata.frameworks import BY_PACKAGE
from dlstrata.records import states, store
from dlstrata.records.schema import Mount, Record
from dlstrata.records.secrets import Secrets

_LAST_LINES, _LAST_BYTES, _LINES_OF_A_PATCH, _MOST_FILES = 60, 200_000, 400, 30
_MAIN_PACKAGES = ("python", *BY_PACKAGE, "keras", "numpy", "scipy")


def render(run: Standing, index: int | None) -> str:
    """With no index, a job's page lists its tasks, and has no output of its own."""
    index = 0 if len(run.states) == 1 else index
    record = run.record if index is None else sweep.of_a_task(run.record, index)
    title = record.id + (f".{index}" if index is not None and len(run.states) > 1 else "")
    sections = {
        "Tasks": _tasks(run) if index is None else [],
        "Code": _code(run),
        "Image": _image(record),
        "Devices": _devices(run, index),
        "What could change the numbers": _repairs(run, index),
        "Mounts": _table(
            ("on the machine", "in the container", "access"),
            ((one.source, one.target, _access(one)) for one in record.mounts),
        ),
        "Variables": _block("".join(f"{name}={value}\n" for name, value in sorted(record.variables.items()))),
        "Output": [] if index is None else _output(run.folder.of_task(index, "log")),
    }
    lines = [f"# Run {title}", "", *_block(shlex.join(record.command)), "", *_overview(run, record, index)]
    for name, section in sections.items():
        if body := list(section):
            lines += ["", f"## {name}", "", *body]
    # A reviewer need not learn the user's name.
    return re.sub(rf"(?<![\w/.]){re.escape(str(Path.home()))}(?=/)", "~", "\n".join(lines))


def _overview(run: Standing, record: Record, index: int | None) -> Iterator[str]:
    tasks = run.states if index is None else run.states[index : index + 1]
    options = [
        f"--{name.replace('_', '-')}" + ("" if one is True else f" {shlex.quote(str(one))}")
        for name, value in record.options.items()
        for one in (value if isinstance(value, list) else [value])
    ]
    is_over = not any(one.name in states.UNFINISHED for one in tasks)
    yield from _facts(
        {
            "State": states.summary(tasks),
            "Exit status": index is not None and tasks[0].status is not None and str(tasks[0].status),
            "Problem": index is not None and tasks[0].problem,
            "Submitted": record.job and not record.job.is_by_hand and _time(record.created),
            "Started": _time(min((one.started for one in tasks if one.started), default=None)),
            "Ended": is_over and _time(max((one.ended for one in tasks if one.ended), default=None)),
            "Took": duration(tasks),
            "Machine": index is not None and tasks[0].node,
            "Cores": index is not None and tasks[0].cores,
            "Slurm": record.job
            and " ".join([*(f"job {one}" for one in run.job_ids[:1]), *record.job.resources]),
            "Resumed": "; ".join(run.folder.text(store.RESUMED).splitlines()),
            "Options": " ".join(options),
            "Repeats": record.repeats,
            "Its files": run.outputs(index) if index is not None else str(Path(str(run.outputs(0))).parent),
            "Record": f"{run.folder.path}, format {record.format}, by dlstrata {record.dlstrata}",
        }
    )


def _access(mount: Mount) -> str:
    return "a copy for each task" if mount.is_copy else "read" if mount.read_only else "write"


def _tasks(run: Standing) -> Iterator[str]:
    assert run.record.job
    yield from _table(
        ("task", "values", "state", "node", "device", "took"),
        (
            (
                str(n),
                sweep.label(task.values),
                states.describe(one),
                one.node or "",
                "; ".join(seen.devices),
                duration([one]),
            )
            for n, (task, one, seen) in enumerate(
                zip(run.record.job.tasks, run.states, run.journals, strict=True)
            )
        ),
    )
    name = run.folder.path if run.record.job.is_by_hand else run.record.id
    yield from ["", f"`invoke runs --show {name}.N` gives the task N with its output."]


def _code(run: Standing) -> Iterator[str]:
    record, code = run.record, run.record.code
    changed = "not known" if code.changed is None else ", ".join(code.changed[:_MOST_FILES]) or "none"
    more = len(code.changed or ()) - _MOST_FILES
    yield from _facts(
        {
            "Project": f"{record.project}, from {record.workdir}",
            "Origin": code.origin,
            "Commit": code.commit or "none that git could name",
            "Uncommitted changes": code.commit and changed + (f" and {more} more" if more > 0 else ""),
            "Hashes": f"{len(code.files)}, of code, settings and named files, in record.json",
        }
    )
    yield from (f"- {_cell(gap)}" for gap in code.patch_gaps[:_MOST_FILES])
    if record.job and record.job.is_by_hand:
        yield "- This is the code as it was when the script was printed. Each task copied it when it started."
    if lines := run.folder.text(store.PATCH).splitlines():
        yield from ["", *_block("\n".join(lines[:_LINES_OF_A_PATCH]), "diff")]
        if len(lines) > _LINES_OF_A_PATCH:
            yield from ["", f"The rest is in {store.PATCH}."]


def _image(record: Record) -> Iterator[str]:
    image = record.image
    order = sorted(image.packages, key=lambda name: (name not in _MAIN_PACKAGES, name))
    yield from _facts(
        {
            "Name": image.name,
            "Id": image.id,
            "Stack": image.stack,
            "Lock's SHA-256": image.lock,
            "Runtime": record.runtime,
            "Packages": ", ".join(f"{name} {image.packages[name]}" for name in order),
        }
    )


def _devices(run: Standing, index: int | None) -> Iterator[str]:
    journals = run.journals if index is None else run.journals[index : index + 1]
    cards = [", ".join(one.cards) for one in journals if one.cards] or [", ".join(run.record.cards)]
    drivers = [one.driver for one in journals if one.driver]
    if run.record.driver and not any(run.record.driver in one for one in drivers):
        drivers.insert(0, run.record.driver)
    devices = sorted({device for one in journals for device in one.devices})
    yield from _facts(
        {
            "Computed": "; ".join(devices) or "no framework noted that it computed",
            "Cards": "; ".join(dict.fromkeys(cards)) or "none were seen",
            "Driver": "; ".join(dict.fromkeys(drivers)),
        }
    )


def _repairs(run: Standing, index: int | None) -> Iterator[str]:
    journals = run.journals if index is None else run.journals[index : index + 1]
    repairs = dict.fromkeys(text for one in journals for text in one.repairs)
    settings = (f"{path} is: {' '.join(text.split())}" for path, text in run.record.settings.items())
    yield from (f"- {_cell(text)}" for text in (*repairs, *run.record.decisions, *settings))


def _output(log: Path) -> Iterator[str]:
    with suppress(OSError), log.open("rb") as stream:
        start = stream.seek(max(stream.seek(0, 2) - _LAST_BYTES, 0))
        text = escaping.without_colours(stream.read().decode(errors="replace")).replace("\r\n", "\n")
        # A progress bar redraws its line, and only the last drawing counts.
        lines = [re.split("[\r\b]", line.rstrip("\r\b"))[-1][:500] for line in text.rstrip("\n").split("\n")]
        if start or len(lines) > _LAST_LINES:
            yield from [f"These are the last lines of {log}.", ""]
        yield from _block(Secrets({}).hide("\n".join(lines[-_LAST_LINES:])))


def _facts(facts: dict[str, object]) -> Iterator[str]:
    return (f"- **{name}:** {_cell(str(value))}" for name, value in facts.items() if value)


def _table(head: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> Iterator[str]:
    for row in (head, ("---",) * len(head), *rows):
        yield "| " + " | ".join(_cell(cell).replace("|", r"\|") for cell in row) + " |"


def _cell(text: str) -> str:
    return escaping.one_line(text).replace("<", "&lt;")


def _block(text: str, language: str = "") -> list[str]:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return [fence + language, text.rstrip("\n"), fence]


def _time(seconds: float | None) -> str | None:
    return (
        None if seconds is None else f"{datetime.fromtimestamp(seconds, timezone.utc):%Y-%m-%d %H:%M:%S} UTC"
    )
