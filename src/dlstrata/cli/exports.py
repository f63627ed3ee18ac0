"""`export` of a model and of a folder. Each checks its options, and returns its report and a summary."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dlstrata import files
from dlstrata.cli import portable_image
from dlstrata.engine import connect
from dlstrata.errors import BadInput, DlstrataError
from dlstrata.export import environment as environments
from dlstrata.export import model as models
from dlstrata.export import model_files
from dlstrata.frameworks import KERAS_BACKENDS
from dlstrata.planning.request import Request
from dlstrata.progress import Progress

Outcome = tuple[dict[str, Any], str]


@dataclass(frozen=True)
class ModelOptions:
    weights: str | None = None
    inputs: str | None = None
    outputs: str | None = None
    sample: str | None = None
    backend: str | None = None


def names_a_model(output: str) -> bool:
    return output.lower().endswith((".onnx", ".npz"))


def model(
    name: str, options: ModelOptions, request: Request, has_project: bool, output: str, progress: Progress
) -> Outcome:
    if not names_a_model(output):
        raise BadInput(f"--output {output} must end in .onnx for the model, or in .npz for its weights.")
    if output.lower().endswith(".npz") and (options.inputs or options.outputs or options.sample):
        raise BadInput(
            "--inputs, --outputs and --sample are for ONNX. Leave them out, or write an .onnx file."
        )
    if output.lower().endswith(".npz") and (has_project or options.backend):
        raise BadInput("Weights are written as they are stored. Leave out --project and --backend.")
    if request.command:
        raise BadInput("A model's export runs no command. Leave out the words from -- on.")
    backend = options.backend and options.backend.strip().lower()
    if backend not in (None, *KERAS_BACKENDS):
        raise BadInput(f"There is no backend {backend!r}. Choose from: {', '.join(KERAS_BACKENDS)}.")
    if options.sample is not None and not os.path.isfile(options.sample):  # noqa: PTH113 - It never raises.
        raise BadInput(f"--sample {options.sample!r} is not a file. Name one that numpy.savez wrote.")
    asked = models.Asked(
        name,
        model_files.gather(name, options.weights),
        files.to_write(output, "--output"),
        request,
        has_project,
        _names(options.inputs),
        _names(options.outputs),
        sample=Path(options.sample) if options.sample else None,
        backend=backend,
    )
    read = [*asked.model.files.values(), *filter(None, [asked.sample])]
    if asked.output.exists() and any(map(asked.output.samefile, read)):
        raise BadInput(f"--output {output} is one of the files to read, and would be lost. Name another.")
    with connect() as engine:
        report = models.export(engine, asked, progress)
    if "weights" in report:
        return report, f"Wrote {len(report['weights'])} arrays to {output}."
    original = " on ".join(f"{name} {version}" for name, version in reversed(report["versions"].items()))
    sizes = " and ".join(map(str, dict.fromkeys(report["batch_sizes"])))
    return report, (
        f"Wrote {output}, from {', '.join(report['inputs'])} to {', '.join(report['outputs'])}.\n"
        f"ONNX Runtime {report['onnxruntime']} agrees with {original} to a relative "
        f"{report['relative_error']:.1e}, in batches of {sizes}."
    )


def _names(text: str | None) -> list[str]:
    return [word.strip() for word in (text or "").split(",") if word.strip()]


def environment(
    request: Request, output: str, gpu: list[str] | None, cpu_only: bool, progress: Progress
) -> Outcome:
    folder = Path(os.path.realpath(output))
    environments.check_folder(folder)
    locked = portable_image.lock(request, gpu, cpu_only, progress)
    environments.write(locked, folder, progress)
    selection = locked.plan.selection
    if selection.setup:
        progress.note("The image lacks what the setup commands do. devcontainer.json runs them.")
    return (
        selection.to_json(),
        f"Wrote {output}. To build it: docker build --tag my-project {shlex.quote(output)}",
    )


def failure(error: DlstrataError) -> dict[str, Any]:
    where = {"layer": error.layer, "relative_error": error.error} if isinstance(error, models.Differs) else {}
    return {"error": str(error), **where}
