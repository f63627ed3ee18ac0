"""`run --again`: takes the options from a record, and names what differs now."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dlstrata.cluster import sweep
from dlstrata.errors import BadInput
from dlstrata.escaping import one_line
from dlstrata.planning.container_settings import OF_THE_MACHINE, PASSED_ON
from dlstrata.progress import Progress
from dlstrata.records import differences, journal, store
from dlstrata.records.schema import Option, Record
from dlstrata.records.secrets import HIDDEN

_WITH_PATHS = ("mount", "image", "stack", "packages")


@dataclass(frozen=True)
class Earlier:
    folder: store.Folder
    record: Record  # That of the one task, with a sweep's values filled in.
    task: int

    @classmethod
    def named(cls, name: str) -> "Earlier":
        folder, task = store.find_own(name)
        record = folder.record()
        if task is None and record.job and len(record.job.tasks) > 1:
            last = len(record.job.tasks) - 1
            raise BadInput(f"That job has several tasks. Name one, from {record.id}.0 to {record.id}.{last}.")
        return cls(folder, sweep.of_a_task(record, task or 0), task or 0)

    def arguments(self, given: Mapping[str, Any], command: list[str]) -> tuple[dict[str, Any], list[str]]:
        """Return the run's options and command, with what was typed now in place of the recorded."""
        record, typed = self.record, {name: value for name, value in given.items() if value}
        if "project" not in typed and not os.path.isdir(record.project):  # noqa: PTH112 - It never raises.
            raise BadInput(f"The project was in {record.project}, which is gone. Add: --project DIR")
        recorded = {name: self._from_its_folder(name, value) for name, value in record.options.items()}
        options: dict[str, Any] = {**given, "project": record.project, **recorded, **typed}
        restored = {text.partition("=")[0]: self._restored(text) for text in _list(recorded.get("env"))}
        variables = restored | {text.partition("=")[0]: text for text in typed.get("env", [])}
        options["env"] = list(variables.values())
        mounts = [*_list(recorded.get("mount")), *typed.get("mount", [])]
        options["mount"] = list({text.partition(":")[2].partition(":")[0]: text for text in mounts}.values())
        hidden = [f"--env {n}" for n in options["env"] if n in record.variables and n not in os.environ]
        hidden += [f"--{n}" for n in options.keys() - {*typed, "env"} if HIDDEN in str(options[n])]
        if not command and HIDDEN in " ".join(record.command):
            hidden.append("the command after --")
        if hidden:
            raise BadInput(
                f"The record leaves out what may be a secret. Give this again: {', '.join(hidden)}"
            )
        for name in set(PASSED_ON).difference(OF_THE_MACHINE):
            os.environ.pop(name, None)
            os.environ.update({name: record.variables[name]} if name in record.variables else {})
        return options, command or record.command

    def _from_its_folder(self, name: str, value: Option) -> Option:
        """Make the paths in an option independent of the folder in which the run was started."""
        if name not in _WITH_PATHS or isinstance(value, bool):
            return value
        if isinstance(value, list):
            return [str(self._from_its_folder(name, one)) for one in value]
        is_a_path = (name == "mount" and value[:1] != "~") or os.path.isfile(Path(self.record.folder, value))  # noqa: PTH113
        return os.path.join(self.record.folder, value) if is_a_path else value  # noqa: PTH118 - A mount is no path.

    def _restored(self, text: str) -> str:
        name, equals, value = text.partition("=")
        value = value if equals else self.record.variables.get(name, HIDDEN)
        return name if HIDDEN in value else f"{name}={value}"

    def compare_before(self, new: Record, progress: Progress, *, has_setup: bool) -> None:
        """With setup commands, the image is not known yet, and is left to `compare_image`."""
        new.repeats = self.record.id + (f".{self.task}" if self.record.job else "")
        found = differences.before_the_start(self.record, new, with_image=not has_setup)
        if self.record.code.files != new.code.files and self.record.code.commit:
            patch = self.folder.path / store.PATCH
            then = f", with {patch}" if patch.exists() else ""
            found.append(f"Its code was the commit {self.record.code.commit}{then}.")
        self._tell(found, f"This differs from the run {new.repeats}:", progress)
        if not found:
            image = "packages" if has_setup else "image"
            progress.note(f"The code, the {image} and the settings are those of the run {new.repeats}.")
        if hidden := [name for name, value in new.variables.items() if HIDDEN in value]:
            progress.note(f"Records hide {', '.join(hidden)}, so a change there would not show.")

    def compare_image(self, new: Record, progress: Progress) -> None:
        found = differences.of_the_image(self.record, new)
        self._tell(found, f"Once it is set up, this differs from the run {new.repeats}:", progress)

    def compare_after(self, folder: store.Folder, progress: Progress) -> None:
        old, new = self.folder.of_task(self.task, "journal"), folder.of_task(0, "journal")
        found = differences.after_the_end(journal.read(old), journal.read(new))
        before, now = self.folder.state(self.task), folder.state(0)
        for key, what in (("cores", "The number of cores"), ("status", "The exit status")):
            if key in before and before[key] != now.get(key):
                found.append(f"{what} was {before[key]}, and is {now.get(key)} now.")
        self._tell(found, "This differed while it ran:", progress)

    @staticmethod
    def _tell(lines: list[str], title: str, progress: Progress) -> None:
        if lines:
            progress.note("\n  ".join([title, *map(one_line, lines)]))


def _list(option: object) -> list[str]:
    return option if isinstance(option, list) else []
