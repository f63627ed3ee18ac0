"""Runs an image's own `verify` or `bench`, and brings back its report."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import ValidationError

from dlstrata.doctor import failures
from dlstrata.engine import Engine, Image
from dlstrata.errors import BadInput, Failed, Unavailable
from dlstrata.progress import Progress
from dlstrata.reports.growing import GrowingReport
from dlstrata.reports.schema import Report
from dlstrata.runners.interface import ENTRYPOINT, GpusRefused, Job, Runner

_DATA = "/var/cache/dlstrata/data"
_PASSED_ON = ("DLSTRATA_ALLOW_UNSAFE_GPU", "THEANO_FLAGS", "CUDA_VISIBLE_DEVICES")


@dataclass(frozen=True)
class Outcome:
    report: Report
    status: int


def find(engine: Engine, name: str, cure: str) -> Image:
    """Return the image. `cure` tells the user how to get it if the engine lacks it."""
    image = engine.image(name)
    if image is None:
        raise Unavailable(f"The engine has no image {name}. {cure}")
    if "dlstrata.stack" not in image.labels:
        raise BadInput(f"{name} was not built by dlstrata, so it holds no checks. Name an image that was.")
    return image


def collect(
    runner: Runner,
    image: Image,
    command: Sequence[str],
    progress: Progress,
    data: Path | None = None,
    file: GrowingReport | None = None,
) -> Outcome:
    job = Job(
        image.id,
        [*command, "--json", *([f"--data={_DATA}"] if data else []), *(["--stream"] if file else [])],
        entrypoint=[ENTRYPOINT],  # An image built FROM ours may have another entrypoint.
        gpus=True,
        environment={name: os.environ[name] for name in _PASSED_ON if name in os.environ},
        uploads={_DATA: data} if data else {},
    )
    last = [""]

    def relay(line: str) -> None:
        if not (file and file.take(line)):
            last[0] = line
            progress.output(line)

    # Trying is the only sure test, since `docker info` does not show a toolkit that is set up as a hook.
    try:
        status, stdout = runner.run(job, relay)
    except GpusRefused as refusal:
        cures = [failure.cure for failure in failures.explain(str(refusal))]
        progress.note(" ".join([f"The engine offers no GPU ({refusal}), so this runs without one.", *cures]))
        status, stdout = runner.run(replace(job, gpus=False), relay)

    try:
        report = Report.model_validate_json(stdout)
    except ValidationError:
        error = {2: BadInput, 3: Unavailable}.get(status)
        if error:
            raise error(last[0].removeprefix("dlstrata: ")) from None
        raise Failed(
            f"The image exited with status {status} and no report. Its last line: {last[0]}"
        ) from None
    return Outcome(report, 0 if report.ok and status == 0 else 3 if status == 3 else 1)
