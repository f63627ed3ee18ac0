"""Exports a model: identifies it, runs it in its own stack, converts it, and proves the result."""

import shutil
from dataclasses import replace
from typing import Any

from dlstrata import files, scratch
from dlstrata.engine import Engine
from dlstrata.errors import BadInput, Failed
from dlstrata.export import images, needed_code, output_folder
from dlstrata.export.asked import TOLERANCE, Asked, Differs
from dlstrata.export.original import Files, Original
from dlstrata.export.steps import Answer, Steps, Unloadable
from dlstrata.progress import Progress
from dlstrata.runners.docker.runner import DockerRunner

Report = dict[str, Any]
_EVERY_LAYER = "The outputs hardly change with these inputs, so every layer was compared too."


def export(engine: Engine, asked: Asked, progress: Progress) -> Report:
    """Write the output, and return what there is to report. On any failure, nothing is written."""
    with scratch.folder() as folder:
        if not asked.has_project:
            (folder / "empty").mkdir()
            asked = replace(asked, request=replace(asked.request, project=folder / "empty"))
        steps = Steps(DockerRunner(engine), folder, asked.name, progress)
        original = Original(engine, asked, steps, progress)
        try:
            report, made = {"onnx": _onnx, "torch": _torch}.get(asked.format, _weights)(original)
        except Unloadable as error:
            raise needed_code.error(original, str(error)) from None
        if asked.format == "torch":
            output_folder.replace(asked.output, {}, {n: made[n] for n in ("model.py", "model.safetensors")})
        else:
            with files.draft(asked.output) as draft:
                shutil.copyfile(made["model"], draft)
        return original.source | report | {"notes": steps.notes}


def _weights(original: Original) -> tuple[Report, Files]:
    model, given, asked = original.model, original.files, original.asked.request
    task: dict[str, Any] = {"action": "weights", "kind": model.kind, "backend": model.backend}
    chooses = [asked.stack, asked.base, asked.extras, asked.packages, asked.without, asked.system]
    if asked.as_of or asked.channels or (any(chooses) and model.kind != "cntk"):
        raise BadInput("These weights are read with no stack. Leave out the options that choose one.")
    if model.kind == "cntk":
        listed, given = original.steps.run(original.loader("cntk"), task, given)
        task["outputs"] = listed.outputs
    task |= {"format": original.asked.format, **original.proof_settings()}
    needs_tensorflow = model.backend == "tensorflow" and model.kind != "keras"
    answer, made = original.steps.run(original.converter(needs_tensorflow), task, given)
    return {"weights": dict(zip(answer.outputs, answer.shapes, strict=True))}, made


def _prepare(original: Original) -> None:
    asked, code = original.asked, original.asked.model.code
    if not (code.expression if code else original.has_graph):
        raise needed_code.error(original)
    if original.model.kind not in ("keras", "pickle") and asked.request.channels:
        raise BadInput(f"{asked.name} is not a Keras model. Leave out --channels.")
    original.prepare_arrays()


def _onnx(original: Original) -> tuple[Report, Files]:
    _prepare(original)
    proof, made = _prove_onnx(original, layers=False)
    worst = max(proof.errors)
    layers = None
    if worst > TOLERANCE or not proof.is_telling:
        original.progress.note("Comparing every layer")
        try:
            layers, _ = _prove_onnx(original, layers=True)
        except (Failed, BadInput) as problem:
            if worst <= TOLERANCE:
                raise Failed(
                    "The outputs hardly change with these inputs, so their agreement proves nothing. "
                    f"Give real inputs with --sample. The layers could not be compared: {problem}"
                ) from None
            original.steps.note(f"Only the outputs could be compared. {problem}")
    for checked in filter(None, [layers, proof]):
        for name, error in zip(checked.outputs, checked.errors, strict=True):
            if error > TOLERANCE:
                raise Differs(original.asked, name, error)
    if not proof.is_telling:
        original.steps.note(_EVERY_LAYER)
    report = {"inputs": proof.inputs, "outputs": proof.outputs, "relative_error": worst}
    return report | {
        "batch_sizes": proof.batch_sizes,
        "onnxruntime": proof.runtime,
        "opset": proof.opset,
    }, made


def _run(original: Original, **settings: Any) -> tuple[Answer, Files]:
    """Run the original on its own backend, and have its graph written."""
    backend, writer = original.model.backend, original.writer
    original.loader(backend)
    original.progress.note(f"Running the original on {backend}")
    try:
        ran, made = original.run(backend, run=True, write=writer == backend, **settings)
    except Failed as error:
        if str(error).endswith("Name an earlier output with --outputs.") and not settings.get("layers"):
            # With every layer as an output, the error names the last one that is not random.
            original.run(backend, action="load", run=True, write=False, layers=True)
        raise
    if writer != backend and (settings["action"] == "load" or ran.pieces):
        written, more = original.run(writer, run=False, write=True, **settings)
        return ran.model_copy(update={"graph": written.graph}), made | more
    return ran, made


def _prove_onnx(original: Original, layers: bool) -> tuple[Answer, Files]:
    """With `layers`, the outputs are those of every layer, in order."""
    ran, made = _run(original, action="load", layers=layers)
    task = ran.model_dump(include={"inputs", "outputs", "shapes", "graph"}) | original.proof_settings()
    task |= {
        "action": "convert",
        "opset": original.asked.opset,
        "ends_at_tensors": original.model.kind != "keras",
    }
    return original.steps.run(original.converter(ran.graph == "tensorflow"), task, made)


def _torch(original: Original) -> tuple[Report, Files]:
    if original.model.kind == "cntk":
        raise BadInput(
            f"{original.asked.name} is CNTK's own, which has no PyTorch export. Use --output FILE.onnx."
        )
    _prepare(original)
    ran, made = _run(original, action="describe")
    given = {name: made[name] for name in ("network.json", "original.npz")}
    if ran.pieces:
        pieces = {name: path for name, path in made.items() if name.startswith("piece")}
        task = {"action": "pieces", "graph": ran.graph}
        given |= original.steps.run(original.converter(ran.graph == "tensorflow"), task, pieces)[1]
    task = {"action": "write", "backend": original.model.backend, **original.proof_settings()}
    proof, made = original.steps.run(images.pytorch(original.engine, original.progress), task, given)
    if proof.differs:
        what, layer, error = proof.differs
        raise Differs(original.asked, layer, error, in_gradient=what == "gradient")
    outputs, gradients, end_to_end = proof.errors
    if not proof.is_telling:
        original.steps.note(_EVERY_LAYER)
    if end_to_end > TOLERANCE:
        original.steps.note(
            f"From end to end the gradients differ by {end_to_end:.1e}, as rounding flips a ReLU or a "
            "maximum. So they were compared with the original's values at each layer."
        )
    report = {
        "inputs": ran.inputs,
        "outputs": ran.outputs,
        "relative_error": outputs,
        "gradient_error": gradients,
    }
    return report | {"batch_sizes": proof.batch_sizes, "torch": proof.runtime}, made
