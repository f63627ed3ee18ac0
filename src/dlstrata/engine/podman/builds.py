"""Builds with `podman build`, and the small images that only change another's settings."""

import json
import os
import re
import signal
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from dlstrata.engine.buildkit import BuildKit, build_error, follow
from dlstrata.engine.connection import PLATFORM
from dlstrata.engine.podman.connection import by_name
from dlstrata.engine.podman.images import PodmanImages, local_name
from dlstrata.engine.storage import Storage
from dlstrata.errors import BadInput, Unavailable

STAGE_STARTED = re.compile(r"\[(\d+)/\d+\] STEP 1/\d+: FROM \S+ AS ([\w-]+)$")
_STEP = re.compile(r"\[(\d+)/\d+\] STEP \d+/\d+: (RUN .*)")
_FAILED = re.compile(r'^Error: .*?at STEP "(RUN [^"]*)": while running runtime: exit status', re.MULTILINE)
_PIECE = 8000  # In characters.
# Docker's format keeps all of an image's settings, and is what a push from Docker holds too.
_BUILD = ("build", f"--platform={PLATFORM}", "--format=docker", "--pull=never", "--identity-label=false")


class PodmanBuilds(PodmanImages, Storage, BuildKit):
    @property
    def copies_layers(self) -> bool:
        """Tell whether the store holds a whole copy of the image for each layer and each container."""
        return bool(self.info.get("Driver") == "vfs")

    def can_build(self) -> bool:
        with suppress(Unavailable):
            return bool(self.client)
        return False

    def disk_usage(self, with_volumes: bool) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
        """Podman has no cache records, since it keeps each step as an image.

        Its copy of Docker's answer gives volumes no labels or dates, and may call every one used.
        """
        if not with_volumes:
            return [], []
        usage = self.api._result(self.api._get(self._libpod("/system/df")), json=True)
        sizes = {
            one["VolumeName"]: {"Size": one["Size"], "RefCount": one["Links"]}
            for one in usage.get("Volumes") or []
        }
        listed = self.api.volumes().get("Volumes") or []
        return [], [{**volume, "UsageData": sizes.get(volume["Name"])} for volume in listed]

    def build(
        self, context: Path, options: Sequence[str], on_output: Callable[[str], None], load: bool = True
    ) -> None:
        # A copy of the image for each of a hundred steps would fill any disk.
        layers = f"--layers={str(not self.copies_layers).lower()}"
        # SELinux would deny the steps their mounts of the context.
        closed = ("--network=none", "--http-proxy=false", "--security-opt=label=disable")
        names: dict[str, str] = {}  # By each stage's number. A stage may begin and then wait for another.
        stages: dict[str, str | None] = {}  # By each of their commands.
        last: dict[str, str | None] = {}  # The stage that ran a command last, and that which gave an error.

        def read(line: str) -> None:
            if started := STAGE_STARTED.match(line):
                names[started[1]] = started[2]
            elif step := _STEP.match(line):
                stages[step[2]] = last["ran"] = names.get(step[1])
            elif line.startswith("ERROR: "):
                last["failed"] = last.get("ran")
            on_output(line)

        command = [*self.client, *_BUILD, layers, *closed, *options, str(context)]
        if (tail := follow(command, {}, read, _stop)) is not None:
            failed = _FAILED.search("\n".join(tail))
            # After a step has failed, Podman 4 sometimes crashes before it names the step.
            raise build_error(tail, _cause(tail), stages.get(failed[1]) if failed else last.get("failed"))

    def build_containers(self) -> dict[str, str]:
        """Return the image of each container that a build works in, by the container's id."""
        asked = {"all": "true", "external": "true"}
        listed = self.api._result(self.api._get(self._libpod("/containers/json"), params=asked), json=True)
        return {one["Id"]: one["ImageID"] for one in listed or [] if one["Command"] == ["buildah"]}

    def copy_with_label(self, source: str, tag: str, label: str) -> None:
        self._derive(self._full_name(source), tag, [f"LABEL {label}", 'CMD ["bash"]'])

    def commit(self, container: str, tag: str, labels: Mapping[str, str], variables: Collection[str]) -> None:
        """Podman's commit takes over each variable, and so any secret. A second step takes them out."""
        before = self.api.inspect_image(self.api.inspect_container(container)["Image"])["Config"]
        draft = self._draft(container)
        try:
            held, now = by_name(before["Env"]), by_name(self.api.inspect_image(draft)["Config"]["Env"])
            lines = [f"ENV {name}={word(value)}" for name, value in held.items() if now.get(name) != value]
            lines += [f"LABEL {name}={word(value)}" for name, value in labels.items()]
            lines += [
                f"WORKDIR {before.get('WorkingDir') or '/'}",
                f"ENTRYPOINT {json.dumps(before.get('Entrypoint') or [])}",
                f"CMD {json.dumps(before.get('Cmd') or [])}",
                f"USER {before.get('User') or 0}",
            ]
            unwanted = [f"--unsetenv={name}" for name in now if name not in held and name not in variables]
            self._derive(draft, tag, lines, *unwanted)
        finally:
            self.api.remove_image(draft, noprune=True)

    def _draft(self, container: str) -> str:
        asked = {"container": container, "format": "docker"}
        answer = self.api.post(self._libpod("/commit"), params=asked, timeout=None)
        return str(self.api._result(answer, json=True)["Id"])

    def _derive(self, parent: str, tag: str, lines: Sequence[str], *options: str) -> None:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "Dockerfile").write_text("\n".join([f"FROM {parent}", *lines, ""]))
            words = [*_BUILD, "--layers=false", "--quiet", f"--tag={local_name(tag)}", *options, folder]
            self._call(f"Making {tag} failed", *words)


def word(value: str) -> str:
    """Write a value so that a Dockerfile reads it as one word, and expands nothing in it."""
    if re.search(r"[\r\n]", value):
        raise BadInput(f"Podman cannot put a line break in an image's settings: {value!r}. Leave it out.")
    # At a line of 64 KB, Podman 4 stops reading the file and reports no error.
    pieces = (value[start : start + _PIECE] for start in range(0, len(value) or 1, _PIECE))
    return "\\\n".join('"' + re.sub(r'["$\\]', r"\\\g<0>", piece) + '"' for piece in pieces)


def _stop(pid: int) -> None:
    """Podman may exit before it has ended the step's container, so that is killed first."""
    parents = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            parents[int(path.parent.name)] = int(path.read_bytes().rpartition(b")")[2].split()[1])
    family = [pid]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
    for member in family:
        with suppress(OSError):
            if Path(f"/proc/{member}/ns/pid").readlink() != Path("/proc/self/ns/pid").readlink():
                os.kill(member, signal.SIGKILL)
    os.killpg(pid, signal.SIGTERM)


def _cause(output: Sequence[str]) -> str:
    """Return the last error that a step printed, or else Podman's own."""
    of_steps = [line.removeprefix("ERROR: ") for line in output if line.startswith("ERROR: ")]
    return [*of_steps[-1:], *(line.removeprefix("Error: ") for line in output[-1:]), "see above"][0]
