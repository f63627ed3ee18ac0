"""`export` of a model and of a folder. Each checks its options, and returns its report and a summary."""

import os
import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dlstrata import files
from dlstrata.cli import portable_image
from dlstrata.engine import connect
from dlstrata.errors import BadInput, DlstrataError
from dlstrata.escaping import one_line
from dlstrata.export import environment as environments
from dlstrata.export import model as models
from dlstrata.export import model_files, output_folder
from dlstrata.export.asked import Asked, Differs, NeedsCode
from dlstrata.frameworks import KERAS_BACKENDS
from dlstrata.planning.request import Request, project_folder
from dlstrata.progress import Progress

Outcome = tuple[dict[str, Any], str]
_FILES = ("onnx", "npz", "safetensors")
_OPSETS = range(11, 24)


@dataclass(frozen=True)
class ModelOptions:
    weights: str | None = None
    inputs: str | None = None
    outputs: str | None = None
    sample: str | None = None
    backend: str | None = None
    format: str | None = None
    opset: str | None = None


def names_a_model(output: str) -> bool:
    return output.lower().endswith(tuple(f".{suffix}" for suffix in _FILES))


def model(
    name: str, options: ModelOptions, request: Request, has_project: bool, output: str, progress: Progress
) -> Outcome:
    kind = _format(options.format, output)
    found = model_files.gather(name, options.weights)
    if kind in ("npz", "safetensors"):
        if options.inputs or options.outputs or options.sample:
            raise BadInput("--inputs, --outputs and --sample are for ONNX and PyTorch. Leave them out.")
        if found.code:
            raise BadInput(
                "Weights are written as they are stored, with no code. Give their file as --model."
            )
        if has_project or options.backend:
            raise BadInput("Weights are written as they are stored. Leave out --project and --backend.")
    if request.command:
        raise BadInput("A model's export runs no command. Leave out the words from -- on.")
    backend = options.backend and options.backend.strip().lower()
    if backend not in (None, *KERAS_BACKENDS):
        raise BadInput(f"There is no backend {backend!r}. Choose from: {', '.join(KERAS_BACKENDS)}.")
    if options.sample is not None and not os.path.isfile(options.sample):  # noqa: PTH113 - It never raises.
        raise BadInput(f"--sample {options.sample!r} is not a file. Name one that numpy.savez wrote.")
    if found.code and not has_project:
        request = replace(request, project=project_folder(str(found.code.path.parent)))
    asked = Asked(
        name,
        found,
        Path(os.path.realpath(output)) if kind == "torch" else files.to_write(output, "--output"),
        kind,
        request,
        has_project or bool(found.code),
        _names(options.inputs),
        _names(options.outputs),
        sample=Path(options.sample) if options.sample else None,
        backend=backend,
        opset=_opset(options.opset, kind),
    )
    read = [*found.files.values(), *filter(None, [asked.sample, found.code.path if found.code else None])]
    if asked.output.exists() and any(map(asked.output.samefile, read)):
        raise BadInput(f"--output {output} is one of the files to read, and would be lost. Name another.")
    if kind == "torch":
        output_folder.check(asked.output)
    asked.code_file()
    with connect() as engine:
        report = models.export(engine, asked, progress)
    return report, _summary(report, output)


def _format(given: str | None, output: str) -> str:
    by_name = output.lower().rpartition(".")[2] if names_a_model(output) else None
    kind = by_name if given is None else given.strip().lower().replace("pytorch", "torch")
    if kind is None:
        raise BadInput(
            f"--output {output} must end in .onnx for the model, or in .npz or .safetensors for its weights. "
            "For a folder of PyTorch code, add --format torch."
        )
    if kind not in (*_FILES, "torch"):
        raise BadInput(f"There is no format {given!r}. Choose from: {', '.join(_FILES)}, torch.")
    if kind != (by_name or "torch"):
        wanted = "a folder" if kind == "torch" else f"a file that ends in .{kind}"
        raise BadInput(f"--format {kind} does not write {output}. As --output, name {wanted}.")
    return kind


def _opset(text: str | None, kind: str) -> int | None:
    if text is not None and kind != "onnx":
        raise BadInput("--opset is for ONNX. Leave it out, or write an .onnx file.")
    if text is not None and text.strip() not in map(str, _OPSETS):
        raise BadInput(f"--opset {text!r} is not served. Give a number from {_OPSETS[0]} to {_OPSETS[-1]}.")
    return None if text is None else int(text)


def _summary(report: dict[str, Any], output: str) -> str:
    if "weights" in report:
        return f"Wrote {len(report['weights'])} arrays to {output}."
    original = " on ".join(f"{name} {version}" for name, version in reversed(report["versions"].items()))
    sizes = " and ".join(map(str, dict.fromkeys(report["batch_sizes"])))
    runtime = f"PyTorch {report['torch']}" if "torch" in report else f"ONNX Runtime {report['onnxruntime']}"
    gradients = f", and its gradients to {report['gradient_error']:.1e}" if "torch" in report else ""
    return one_line(
        f"Wrote {output}, from {', '.join(report['inputs'])} to {', '.join(report['outputs'])}."
    ) + (
        f"\n{runtime} agrees with {original} to a relative {report['relative_error']:.1e}{gradients}, "
        f"in batches of {sizes}."
    )


def _names(text: str | None) -> list[str]:
    return [word.strip() for word in (text or "").split(",") if word.strip()]


def environment(
    request: Request, output: str, gpu: list[str] | None, cpu_only: bool, progress: Progress
) -> Outcome:
    folder = Path(os.path.realpath(output))
    output_folder.check(folder)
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
    if isinstance(error, Differs):
        return {"error": str(error), "layer": error.layer, "relative_error": error.error}
    return {"error": str(error), **({"candidates": error.fitting} if isinstance(error, NeedsCode) else {})}
