"""Turns what a task needs into options of sbatch. Each is checked, since it becomes a line of the script."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from dlstrata.errors import BadInput

_NAME = r"[\w.,+@/-]{1,200}"
_COUNT = r"[1-9][0-9]{0,4}"
_OURS = (
    "array",
    "output",
    "error",
    "job-name",
    "open-mode",
    "export",
    "wrap",
    "wait",
    "test-only",
    "clusters",
)
_MINUTES = {"d": 1440, "h": 60, "m": 1}


@dataclass(frozen=True)
class Resources:
    gpus: str
    cpus: str | None = None
    time: str | None = None
    memory: str | None = None
    partition: str | None = None
    account: str | None = None
    sbatch: Sequence[str] = ()

    @property
    def has_gpus(self) -> bool:
        return self.gpus.strip() != "0"

    def options(self) -> list[str]:
        gpus = _checked("--gpus", self.gpus, rf"0|([\w.-]{{1,60}}:)?{_COUNT}", "1, a100:2 or 0")
        others = list(map(_other, self.sbatch))
        names_cards = any(re.match(r"--(gpus|gres=.*gpu)", one) for one in others)
        if names_cards and not self.has_gpus:
            raise BadInput("--sbatch asks for a GPU, and --gpus is 0. Drop one of them.")
        found = {
            "nodes": "1",
            "ntasks": "1",
            "gres": f"gpu:{gpus}" if self.has_gpus and not names_cards else None,
            "cpus-per-task": self.cpus is not None and _checked("--cpus", self.cpus, _COUNT, "4"),
            "time": self.time is not None and _time(self.time),
            "mem": self.memory is not None and _memory(self.memory),
            "partition": self.partition is not None and _checked("--partition", self.partition, _NAME, "gpu"),
            "account": self.account is not None and _checked("--account", self.account, _NAME, "my-lab"),
        }
        for one in others:
            if found.get(name := one[2:].partition("=")[0]):
                raise BadInput(f"--sbatch {one} would replace --{name}={found[name]}. Leave it out.")
        return [*(f"--{name}={value}" for name, value in found.items() if value), *others]


def array(indices: Sequence[int], at_once: str | None) -> str:
    spans: list[list[int]] = []
    for index in indices:
        if spans and spans[-1][1] == index - 1:
            spans[-1][1] = index
        else:
            spans.append([index, index])
    limit = "" if at_once is None else "%" + _checked("--at-once", at_once, _COUNT, "10")
    return "--array=" + ",".join(str(a) if a == b else f"{a}-{b}" for a, b in spans) + limit


def _checked(option: str, text: str, pattern: str, example: str) -> str:
    if not re.fullmatch(pattern, text.strip(), re.ASCII | re.IGNORECASE):
        raise BadInput(f"{option} {text!r} is not a value for Slurm. Give one such as {example}.")
    return text.strip()


def _time(text: str) -> str:
    slurms, ours = r"([0-9]{1,4}-)?[0-9]{1,7}(:[0-9]{1,2}){0,2}", r"([0-9]{1,6} ?[dhm] ?){1,3}"
    text = _checked("--time", text, f"{slurms}|{ours}", "90m, 12h, 2d or 1-12:00:00").lower()
    minutes = sum(int(count) * _MINUTES[unit] for count, unit in re.findall(r"(\d+) ?([dhm])", text))
    if not re.search("[1-9]", text):
        raise BadInput("To Slurm, a --time of 0 means no limit. Give one such as 12h, or leave it out.")
    return str(minutes) if minutes else text


def _memory(text: str) -> str:
    """A unit is required, since Slurm would take `16` for megabytes."""
    found = re.match(
        r"(\d+) ?(.)", _checked("--memory", text, rf"{_COUNT}[0-9]? ?[MGT](i?B)?", "16G or 500M")
    )
    assert found
    return found[1] + found[2].upper()


def _other(text: str) -> str:
    found = re.fullmatch(r"""(?:--)?([a-z][a-z-]+)(?:[= ]([!$-&(-\[\]-~]{1,1000}))?""", text.strip())
    if not found:
        raise BadInput(
            f"--sbatch {text!r} is no long option with a plain value. Give one such as --sbatch=--qos=long."
        )
    # sbatch also takes the start of an option's name.
    if ours := next((name for name in _OURS if name.startswith(found[1])), None):
        raise BadInput(
            f"dlstrata needs sbatch's --{ours} as it is. To change it, edit the script of --dry-run."
        )
    return f"--{found[1]}" + (f"={found[2]}" if found[2] else "")
