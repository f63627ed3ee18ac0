"""Rewrites the Dockerfile so that `podman build` makes the same image of it as BuildKit.

Podman 4 skips a stage that only an argument names. Its cache also ignores an argument's value and the content
of a step's mounts, so it would reuse a layer that holds other packages.
"""

import hashlib
import json
import re
from collections.abc import Mapping

from dlstrata.engine.podman.builds import word

STEP_LABEL = "dlstrata.step"  # Only the builder stages have it, and so `clean` finds them by it.
_FROM = re.compile(r"FROM (\S+) AS (\S+)")
_MOUNT = re.compile(r"--mount=type=bind,(?:from=([\w-]+),)?source=([^,]+)")
_PLAIN = re.compile(r"[\w.,:=/-]+")
_COPY = re.compile(r"COPY (?:--from=([\w-]+) )?(\S+)")
_STAGE = re.compile(r"(?:(?<=from=)|(?<=^FROM ))[\w-]+(?=[ ,])")


def adapt(
    text: str, arguments: Mapping[str, str], labels: Mapping[str, str], hashes: Mapping[str, str]
) -> str:
    """`hashes` has the SHA-256 of each file in the context, by its path."""
    keys: dict[str, str] = {}  # For each stage, a hash of all that has gone into it so far.
    stage, lines = "", []
    for line in _without_aliases(_without_arguments(_instructions(text), dict(arguments))):
        if started := _FROM.fullmatch(line):
            stage = started[2]
            keys[stage] = keys.get(started[1], started[1])
        else:
            read = [
                keys[origin] if origin else _under(path, hashes)
                for origin, path in (_MOUNT if line.startswith("RUN") else _COPY).findall(line)
            ]
            keys[stage] = hashlib.sha256(json.dumps([keys[stage], line, read]).encode()).hexdigest()
        if line.startswith("RUN"):
            lines.append(f"LABEL {STEP_LABEL}={keys[stage]}")
        lines.append(line)
    # With --label, each builder stage would get them too. The Dockerfile's last instruction must stay last.
    lines.insert(-1, "LABEL " + " ".join(f"{name}={word(value)}" for name, value in labels.items()))
    return "\n".join([*lines, ""])


def _instructions(text: str) -> list[str]:
    lines = re.sub(r" *\\\n *", " ", text).splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def _without_arguments(lines: list[str], values: dict[str, str]) -> list[str]:
    kept = []
    for line in lines:
        if declared := re.fullmatch(r'ARG (\w+)(?:="(.*)")?', line):
            values.setdefault(declared[1], declared[2])
        else:
            kept.append(_filled_in(line, values))
    return kept


def _without_aliases(lines: list[str]) -> list[str]:
    """Drop the stages that only rename another. With no cache, Podman 4 would remove their image twice."""
    aliases: dict[str, str] = {}
    kept = []
    for line, after in zip(lines, [*lines[1:], ""], strict=True):
        if (started := _FROM.fullmatch(line)) and _FROM.fullmatch(after):
            aliases[started[2]] = started[1]
        else:
            kept.append(_STAGE.sub(lambda found: aliases.get(found[0], found[0]), line))
    return kept


def _filled_in(line: str, values: Mapping[str, str]) -> str:
    """Only the values that are whole words of the Dockerfile hold a space, so only those need quotes."""

    def value(found: re.Match[str]) -> str:
        text = values.get(found[1])
        return found[0] if text is None else text if _PLAIN.fullmatch(text) else word(text)

    return re.sub(r"\$\{(\w+)\}", value, line)


def _under(folder: str, hashes: Mapping[str, str]) -> list[tuple[str, str]]:
    return sorted(item for item in hashes.items() if f"{item[0]}/".startswith(f"{folder}/"))
