"""Runs an image file's own `verify` under Apptainer."""

import os
import re
from collections import deque
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from dlstrata.apptainer import convert, program
from dlstrata.errors import Failed, Unavailable
from dlstrata.progress import Progress
from dlstrata.reports.schema import Report
from dlstrata.runners.interface import ENTRYPOINT

_APPTAINERS_OWN = re.compile(r"(?:FATAL|ERROR) *: *(.*)")


def verify(image: Path, gpus: bool, scratch: Path, progress: Progress) -> Report:
    """Return the report of an image that passed. Nothing of the user's is in its sight."""
    apptainer = program.provide(progress)
    (scratch / "writable").mkdir()
    # Apptainer starts in the scratch folder, whose path may hold a comma or a colon.
    options = ["--cleanenv", "--contain", "--workdir=writable", "--pwd=/work", *(["--nv"] if gpus else [])]
    if re.fullmatch(r"[\w,/-]+", cards := os.environ.get("CUDA_VISIBLE_DEVICES", "")):
        options.append(f"--env=CUDA_VISIBLE_DEVICES={cards}")
    said: deque[str] = deque(maxlen=20)

    def relay(line: str) -> None:
        said.append(line)
        if not _APPTAINERS_OWN.search(line):
            progress.output(line)

    # Trying is the only sure test. A root that lacks a capability needs a user namespace, and an image that
    # cannot be mounted, as where FUSE is denied, must be unpacked.
    for way in [[], ["--unsquash"]] if os.geteuid() else [[], ["--userns"], ["--userns", "--unsquash"]]:
        said.clear()
        arguments = [
            "--silent",
            "--nocolor",
            "exec",
            *way,
            *options,
            str(image),
            ENTRYPOINT,
            "verify",
            "--json",
        ]
        status, stdout = program.call(apptainer, arguments, scratch, relay)
        if status and convert.is_out_of_room("\n".join([*said, stdout])):
            raise convert.no_room(scratch)
        with suppress(ValidationError):
            return _passed(Report.model_validate_json(stdout), status)
        if not (refusals := _APPTAINERS_OWN.findall("\n".join(said))):
            raise Failed(
                f"`verify` exited with {status} and no report, so nothing was written. {' '.join(said)}"
            )
    raise Unavailable(
        f"Apptainer cannot start a container here ({refusals[0].strip()}), so nothing was verified or "
        "written. It needs user namespaces, or an installation with setuid. Or push the image with "
        "`invoke publish`, and name it on the cluster with --image."
    )


def _passed(report: Report, status: int) -> Report:
    if status or not report.ok:
        failed = [f"{one.mode} {one.name}: {one.reason}" for one in report.failed]
        lines = [f"The image did not pass verify, so nothing was written. {report.summary}", *failed[:5]]
        raise (Unavailable if status == 3 else Failed)("\n  ".join(lines))
    return report
