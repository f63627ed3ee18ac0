"""Turns --each into the tasks of a job array, and fills their values in."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from itertools import product

from dlstrata.errors import BadInput
from dlstrata.records.schema import Record, Task

MOST_TASKS = 10_000
PLACEHOLDER = re.compile(r"(?<!\$)\{([A-Za-z_]\w{0,39})\}", re.ASCII)  # ${NAME} belongs to a shell.
_RANGE = re.compile(r"(-?[0-9]{1,18})\.\.(-?[0-9]{1,18})")
# How Slurm, a shell and Python write a range or a list.
_OTHER_SPELLING = re.compile(
    r"\d+(-|:|\.\.\d+:)\d+(:\d+)?|(range)?[\[({][-\d.].*[\])}]|[-\d.e]+( +[-\d.e]+)+"
)
_TOO_MANY = f"--each makes over {MOST_TASKS:,} tasks. Split the sweep."


def tasks(each: Sequence[str]) -> list[Task]:
    """Return a task for each combination. The last --each changes fastest."""
    axes: dict[str, list[str]] = {}
    for text in each:
        name, equals, values = (part.strip() for part in text.partition("="))
        if not (equals and PLACEHOLDER.fullmatch(f"{{{name}}}")):
            raise BadInput(f"--each {text!r} is not NAME=VALUES. Give one such as seed=1..5 or lr=0.1,0.01.")
        if name in axes:
            raise BadInput(f"--each names {name} twice. Give all its values at once, as in {name}=1..3,7.")
        if _OTHER_SPELLING.fullmatch(values):
            raise BadInput(
                f"--each {text!r} would not sweep. Write a range as {name}=1..3, and a list as {name}=1,2."
            )
        axes[name] = [value for part in values.split(",") for value in _values(part.strip(), text)]
        if len(set(axes[name])) < len(axes[name]):
            raise BadInput(f"--each {text!r} has a value twice. Give each once.")
    if math.prod(map(len, axes.values())) > MOST_TASKS:
        raise BadInput(_TOO_MANY)
    rows = [dict(zip(axes, row, strict=True)) for row in product(*axes.values())]
    names = [re.sub(r"[^\w.,=+-]", "_", label(row), flags=re.ASCII)[:100] or "task" for row in rows]
    if len({name.lower() for name in names}) < len(names):
        names = [f"{index}-{name}" for index, name in enumerate(names)]
    return [Task(name=name, values=row) for name, row in zip(names, rows, strict=True)]


def label(values: Mapping[str, str]) -> str:
    return ",".join(f"{name}={value}" for name, value in values.items())


def _values(part: str, text: str) -> list[str]:
    if found := _RANGE.fullmatch(part):
        first, last = int(found[1]), int(found[2])
        if last < first:
            raise BadInput(f"--each {text!r} counts down. Write {found[2]}..{found[1]}.")
        if last - first >= MOST_TASKS:
            raise BadInput(_TOO_MANY)
        width = len(found[1]) if found[1].startswith("0") else 0
        return [str(number).zfill(width) for number in range(first, last + 1)]
    if not part or re.fullmatch(r"[-+.\deE]*\d ?\.\.[-+.\deE ]*", part):
        raise BadInput(
            f"--each {text!r} has {part!r}. A range is of whole numbers, and other values are listed."
        )
    return [part]


def check_use(names: Collection[str], command: Sequence[str], variables: Sequence[str]) -> None:
    """Refuse a sweep whose tasks would all compute the same, or that no one plan serves."""
    used = {name for text in (*command, *variables) for name in PLACEHOLDER.findall(text)}
    for name in names:
        if name not in used:
            raise BadInput(
                f"Nothing uses --each {name}. Put {{{name}}} in the command, or in a value of --env."
            )
    for position, word in enumerate(command):
        whole = PLACEHOLDER.fullmatch(re.sub(r"^--?[\w-]+=", "", word))
        if whole and whole[1] not in names:
            raise BadInput(f"The command has {whole[0]}, which has no values. Add: --each {whole[1]}=VALUES")
        is_a_module = re.fullmatch(r"python[\d.]*( -u)? -m", " ".join(command[:position]))
        is_a_program = position == 0 or is_a_module or re.fullmatch(r"[^\s=]+\.(py|sh|ipynb)", word)
        if is_a_program and not set(PLACEHOLDER.findall(word)).isdisjoint(names):
            raise BadInput(
                f"{word} would start different scripts, which may need different plans. Submit each."
            )


def filled(text: str, values: Mapping[str, str]) -> str:
    return PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), text)


def of_a_task(record: Record, index: int) -> Record:
    """Return the record with one task's values in its command and its variables."""
    count = len(record.job.tasks) if record.job else 1
    if index >= count:
        raise BadInput(f"The run {record.id} has no task {index}. Its last is {record.id}.{count - 1}.")
    values, given = record.job.tasks[index].values if record.job else {}, record.options.get("env")
    env = {"env": [filled(text, values) for text in given]} if isinstance(given, list) else {}
    changes = {
        "command": [filled(word, values) for word in record.command],
        "variables": {name: filled(text, values) for name, text in record.variables.items()},
        "options": record.options | env,
    }
    return record.model_copy(update=changes)
