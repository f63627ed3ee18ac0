"""Exports a model: identifies it, runs it in its own stack, converts it, and proves the result."""

import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from dlstrata import files, scratch
from dlstrata.engine import Engine
from dlstrata.errors import BadInput, Failed
from dlstrata.escaping import one_line
from dlstrata.export import images
from dlstrata.export.model_files import ModelFiles
from dlstrata.export.steps import Answer, Place, Steps
from dlstrata.planning.request import Request
from dlstrata.progress import Progress
from dlstrata.project.scan import scan
from dlstrata.runners.docker.runner import DockerRunner
from dlstrata.stacks import lockfile

TOLERANCE = 1e-4
_NAMED = re.compile(r"(?<![a-z])(th|tf)[_-]kernels")  # Such a name outranks the backend that wrote the file.


@dataclass(frozen=True)
class Asked:
    name: str
    model: ModelFiles
    output: Path
    request: Request  # Its project counts only if `has_project` is set.
    has_project: bool = False
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    sample: Path | None = None
    backend: str | None = None


class Differs(Failed):
    def __init__(self, message: str, layer: str, error: float) -> None:
        super().__init__(message)
        self.layer, self.error = layer, error


def export(engine: Engine, asked: Asked, progress: Progress) -> dict[str, Any]:
    """Write the output, and return what there is to report. On any failure, nothing is written."""
    with scratch.folder() as folder:
        if not asked.has_project:
            (folder / "empty").mkdir()
            asked = replace(asked, request=replace(asked.request, project=folder / "empty"))
        steps = Steps(DockerRunner(engine), folder, asked.name, progress)
        work = _Export(engine, asked, steps, progress)
        report, made = work.weights() if asked.output.suffix.lower() == ".npz" else work.onnx()
        with files.draft(asked.output) as draft:
            shutil.copyfile(made, draft)
        return work.source | report | {"notes": work.steps.notes}


class _Export:
    def __init__(self, engine: Engine, asked: Asked, steps: Steps, progress: Progress) -> None:
        self._engine, self._asked, self.steps, self._progress = engine, asked, steps, progress
        self._places: dict[str, Place] = {}
        self._scan = cache(scan)
        self._model, self._files = self._identify()
        self.source: dict[str, Any] = {"format": self._model.kind, "backend": self._model.backend or None}

    def _converter(self, with_tensorflow: bool) -> Place:
        return images.converter(self._engine, with_tensorflow, self._progress)

    def _identify(self) -> tuple[Answer, dict[str, Path]]:
        given = self._asked.model
        model, made = Answer.model_validate({"kind": given.kind}), dict[str, Path]()
        if not given.kind:
            model, made = self.steps.run(self._converter(False), {"action": "identify"}, given.files)
        if model.kind != "keras":
            if "weights" in given.files:
                raise BadInput(f"{self._asked.name} is not a Keras model. Leave out --weights.")
            if self._asked.backend:
                raise BadInput(f"{self._asked.name} is not a Keras model. Leave out --backend.")
            backend = {"cntk": "cntk", "pickle": ""}.get(str(model.kind), "tensorflow")
            return model.model_copy(update={"backend": backend}), given.files
        if model.weights == "beside":
            self.steps.note(f"The weights are those of {given.files['beside']}.")
        weights = given.files[model.weights]
        if not model.is_backend_recorded and (named := _NAMED.search(weights.name.lower())):
            model = model.model_copy(update={"backend": "theano" if named[1] == "th" else "tensorflow"})
        model = model.model_copy(update={"backend": self._asked.backend or model.backend})
        return model, made | {"weights.h5": weights}

    def _loader(self, backend: str) -> Place:
        if backend not in self._places:
            planned = images.plan(self._model, backend, self._asked.request, self._scan)
            place, image = images.loader_place(self._engine, planned, self._progress)
            self._places[backend] = place if self._asked.has_project else replace(place, folders=())
            if backend == self._model.backend:
                held = lockfile.versions(image.file.lock().packages, backend)
                has_own_keras = self._model.kind == "keras" and not images.is_tf_keras(self._model)
                names = [backend, "keras"] if has_own_keras else [backend]
                versions = {name: held[name] for name in names}
                self.source |= {"stack": planned.selection.stack_name, "versions": versions}
                if versions.get("keras", self._model.keras) != self._model.keras:
                    self.steps.note(
                        f"Keras {self._model.keras} saved the model, and {held['keras']} loads it."
                    )
        return self._places[backend]

    def weights(self) -> tuple[dict[str, Any], Path]:
        model, given = self._model, self._files
        task: dict[str, Any] = {"action": "weights", "kind": model.kind, "backend": model.backend}
        asked = self._asked.request
        chooses = [asked.stack, asked.base, asked.extras, asked.packages, asked.without, asked.system]
        if asked.as_of or asked.channels or (any(chooses) and model.kind != "cntk"):
            raise BadInput("These weights are read with no stack. Leave out the options that choose one.")
        if model.kind == "cntk":
            listed, given = self.steps.run(self._loader("cntk"), task, given)
            task["outputs"] = listed.outputs
        needs_tensorflow = model.backend == "tensorflow" and model.kind != "keras"
        answer, made = self.steps.run(self._converter(needs_tensorflow), task, given)
        return {"weights": dict(zip(answer.outputs, answer.shapes, strict=True))}, made["model"]

    def onnx(self) -> tuple[dict[str, Any], Path]:
        self._require_a_graph()
        if self._model.kind != "keras" and self._asked.request.channels:
            raise BadInput(f"{self._asked.name} is not a Keras model. Leave out --channels.")
        proof, made = self._prove(layers=False)
        worst = max(proof.errors)
        layers = None
        if worst > TOLERANCE or not proof.is_telling:
            self._progress.note("Comparing every layer")
            try:
                layers, _ = self._prove(layers=True)
            except (Failed, BadInput) as problem:
                if worst <= TOLERANCE:
                    raise Failed(
                        "The outputs hardly change with these inputs, so their agreement proves nothing. "
                        f"Give real inputs with --sample. The layers could not be compared: {problem}"
                    ) from None
                self.steps.note(f"Only the outputs could be compared. {problem}")
        for checked in filter(None, [layers, proof]):
            for name, error in zip(checked.outputs, checked.errors, strict=True):
                if error > TOLERANCE:
                    raise Differs(self._difference(name, error), name, error)
        if not proof.is_telling:
            self.steps.note("The outputs hardly change with these inputs, so every layer was compared too.")
        report = {"inputs": proof.inputs, "outputs": proof.outputs, "relative_error": worst}
        return report | {"batch_sizes": proof.batch_sizes, "onnxruntime": proof.runtime}, made["model"]

    def _require_a_graph(self) -> None:
        name, weights = self._asked.name, "--output FILE.npz writes its weights"
        if self._model.kind == "pickle":
            raise BadInput(f"{name} is a pickle, which is not converted to ONNX. {weights}.")
        if self._model.kind == "keras" and not self._model.has_architecture:
            raise BadInput(
                f"{name} holds weights alone. Give its JSON as --model and this as --weights, or have its "
                f"code call model.save under `invoke run`. {weights}."
            )
        if self._model.kind == "checkpoint" and "model.meta" not in self._files:
            raise BadInput(f"{name} has no .meta file, and so no graph. Put that beside it. {weights}.")

    def _prove(self, layers: bool) -> tuple[Answer, dict[str, Path]]:
        """With `layers`, the outputs are those of every layer, in order."""
        asked, model = self._asked, self._model
        task: dict[str, Any] = {"action": "load", "kind": model.kind}
        task |= {"backend": model.backend, "inputs": asked.inputs, "outputs": asked.outputs}
        task |= {"layers": layers, "has_project": asked.has_project, "tf_keras": images.is_tf_keras(model)}
        given = self._files | ({"sample.npz": asked.sample} if asked.sample else {})
        # CNTK cannot export the graphs that Keras builds on it. TensorFlow takes the same weights.
        writer = "tensorflow" if (model.kind, model.backend) == ("keras", "cntk") else model.backend
        task |= {"channels": asked.request.channels}
        task |= {"is_backend_given": bool(asked.backend) or not model.is_backend_recorded}
        place = self._loader(model.backend)
        self._progress.note(f"Running the original on {model.backend}")
        ran, made = self.steps.run(place, task | {"run": True, "write": writer == model.backend}, given)
        graph = ran.graph
        if writer != model.backend:
            written, more = self.steps.run(self._loader(writer), task | {"run": False, "write": True}, given)
            graph, made = written.graph, made | more
        task = ran.model_dump(include={"inputs", "outputs", "shapes"})
        task |= {"action": "convert", "graph": graph, "tolerance": TOLERANCE}
        return self.steps.run(self._converter(graph == "tensorflow"), task, made)

    def _difference(self, layer: str, error: float) -> str:
        how = (
            f"by a relative {error:.1e}, over {TOLERANCE:.0e}" if error < 1e29 else "in its shape or its NaNs"
        )
        cure = "" if self._asked.sample else "Try real inputs with --sample. "
        return one_line(
            f"{self._asked.name}: The export would differ from the original, so nothing was written. "
            f"The first layer that differs is {layer}, {how}. {cure}--outputs can end the model before it."
        )
