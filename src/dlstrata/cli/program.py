"""The `dlstrata` command, and the same collection for plain `invoke`."""

from invoke.collection import Collection
from invoke.exceptions import Exit, ParseError
from invoke.program import Program

from dlstrata import __version__
from dlstrata.cli import tasks
from dlstrata.cli.output.console import safe
from dlstrata.errors import BadInput

_parse_tasks = Program.parse_tasks


def _parse_tasks_strictly(program: Program) -> None:
    """Exit 2 on wrong usage. Invoke's own status is 1, which here means a failed check."""
    try:
        _parse_tasks(program)
    except ParseError as error:
        names = ", ".join(program.collection.task_names)
        cure = f"`{program.called_as} --help TASK` shows a task's options. The tasks: {names}."
        raise Exit(safe(f"error: {error}\n{cure}"), code=BadInput.status) from None


def collection_for_invoke() -> Collection:
    # A tasks file cannot choose its Program class, but it is loaded before the task's options are parsed.
    Program.parse_tasks = _parse_tasks_strictly  # type: ignore[method-assign, assignment]
    return Collection.from_module(tasks)


def main() -> None:
    Program(version=__version__, namespace=collection_for_invoke(), name="dlstrata", binary="dlstrata").run()
