"""The model that is to be exported: what it is, and the image in which it runs."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from dlstrata import __version__
from dlstrata.downloads.store import sha256_of
from dlstrata.engine import Engine
from dlstrata.errors import BadInput
from dlstrata.export import images
from dlstrata.export.asked import TOLERANCE, Asked
from dlstrata.export.steps import Answer, Place, Steps
from dlstrata.progress import Progress
from dlstrata.project.scan import scan
from dlstrata.stacks import lockfile

METADATA_FORMAT = 1
_NAMED = re.compile(r"(?<![a-z])(th|tf)[_-]kernels")  # Such a name outranks the backend that wrote the file.
Files = dict[str, Path]


class Original:
    def __init__(self, engine: Engine, asked: Asked, steps: Steps, progress: Progress) -> None:
        self.engine, self.asked, self.steps, self.progress = engine, asked, steps, progress
        self._places: dict[str, Place] = {}
        self._scan = cache(scan)
        file = asked.code_file()
        # The packages are those that this file reaches.
        self._request = replace(
            asked.request, command=["python", file] if file and file.endswith(".py") else []
        )
        self._read = dict(asked.model.files)
        self.model, self.files = self._identify()
        kind = "code" if asked.model.code else self.model.kind
        self.source: dict[str, Any] = {"format": kind, "backend": self.model.backend or None}

    def converter(self, with_tensorflow: bool) -> Place:
        return images.converter(self.engine, with_tensorflow, self.progress)

    def _identify(self) -> tuple[Answer, Files]:
        asked, given = self.asked, self.asked.model
        model, made = Answer.model_validate({"kind": given.kind or "pickle"}), Files()
        if not given.kind:
            # Code that loads the weights itself may read any format.
            with suppress(*[BadInput] if given.code and given.code.loads_itself else []):
                model, made = self.steps.run(self.converter(False), {"action": "identify"}, given.files)
        files = given.files | made  # A compressed file has been unpacked.
        if model.kind != "keras":
            if "weights" in files:
                raise BadInput(f"{asked.name} is not a Keras model. Leave out --weights.")
            if asked.backend and model.kind != "pickle":
                raise BadInput(f"{asked.name} is not a Keras model. Leave out --backend.")
            if given.code and model.kind in ("cntk", "frozen"):
                raise BadInput(
                    f"{given.files['model']} is a whole model, and needs no code. Give it as --model."
                )
            backend = {"cntk": "cntk", "pickle": asked.backend or ""}.get(str(model.kind), "tensorflow")
            return model.model_copy(update={"backend": backend}), files
        if model.weights == "beside":
            self.steps.note(f"The weights are those of {given.files['beside']}.")
        elif "weights" in files or not model.has_architecture:
            self._read.pop("beside", None)
        if not model.is_backend_recorded and (
            named := _NAMED.search(given.files[model.weights].name.lower())
        ):
            model = model.model_copy(update={"backend": "theano" if named[1] == "th" else "tensorflow"})
        model = model.model_copy(update={"backend": asked.backend or model.backend})
        kept = {name: path for name, path in made.items() if name == "architecture.json"}
        return model, kept | {"weights.h5": files[model.weights]}

    @property
    def has_graph(self) -> bool:
        if self.model.kind == "checkpoint":
            return "model.meta" in self.files
        return self.model.kind != "pickle" and (self.model.kind != "keras" or self.model.has_architecture)

    def prepare_arrays(self) -> None:
        """Make a pickle's arrays readable for the code that builds their model."""
        code = self.asked.model.code
        if self.model.kind != "pickle":
            return
        if not self.model.backend:
            self.model = self.model.model_copy(
                update={"backend": images.backend_of(self._request, self._scan)}
            )
            self.source["backend"] = self.model.backend
        # Code may go by the file's suffix.
        suffix = "".join(re.findall(r"\.\w{1,12}", self.asked.model.files["model"].name, re.ASCII)[-1:])
        arrays = self.files.pop("model")
        self.files[f"given{suffix}"] = self.asked.model.files["model"]
        if not (code and code.loads_itself):
            self.files |= self.steps.run(self.converter(False), {"action": "arrays"}, {"model": arrays})[1]

    def loader(self, backend: str) -> Place:
        if backend not in self._places:
            planned = images.plan(self.model, backend, self._request, self._scan)
            place, image = images.loader_place(self.engine, planned, self.progress)
            self._places[backend] = place if self.asked.has_project else replace(place, folders=())
            if backend == self.model.backend:
                held = lockfile.versions(image.file.lock().packages, backend)
                has_own_keras = self.model.kind == "keras" and not images.is_tf_keras(self.model)
                names = [
                    backend,
                    "keras" if has_own_keras else "lasagne" if self.model.kind == "pickle" else "",
                ]
                versions = {name: held[name] for name in names if name in held}
                self.source |= {"stack": planned.selection.stack_name, "versions": versions}
                is_known = self.model.is_keras_recorded or self.model.has_architecture
                if is_known and versions.get("keras", self.model.keras) != self.model.keras:
                    self.steps.note(
                        f"Keras {self.model.keras} saved the model, and {held['keras']} loads it."
                    )
        return self._places[backend]

    @property
    def writer(self) -> str:
        """CNTK cannot export the graphs that Keras builds on it. TensorFlow takes the same weights."""
        return (
            "tensorflow" if self.model.backend == "cntk" and self.model.kind != "cntk" else self.model.backend
        )

    def run(self, backend: str, **settings: Any) -> tuple[Answer, Files]:
        """Load the model on a backend, and do there what the settings say."""
        asked, model, code = self.asked, self.model, self.asked.model.code
        weights = next((name for name in self.files if name.startswith(("given", "weights.h5"))), "model")
        task = {
            "kind": model.kind,
            "backend": model.backend,
            "is_backend_given": bool(asked.backend) or not model.is_backend_recorded,
            "tf_keras": images.is_tf_keras(model),
            "has_project": asked.has_project,
            "channels": asked.request.channels,
            "code": code and [asked.code_file(), code.expression],
            "loads_itself": bool(code and code.loads_itself),
            "weights_file": weights,
            "inputs": asked.inputs,
            "outputs": asked.outputs,
            "layers": False,
        }
        given = self.files | ({"sample.npz": asked.sample} if asked.sample else {})
        answer, made = self.steps.run(self.loader(backend), task | settings, given)
        if not answer.is_lasagne:  # An image may hold it unused.
            self.source["versions"].pop("lasagne", None)
        return answer, made

    def proof_settings(self) -> dict[str, Any]:
        """Return what a converter needs to judge its result, and to say in the file where that came from."""
        code = self.asked.model.code
        read = [*self._read.values(), *([code.path] if code else [])]
        facts = {"format": METADATA_FORMAT, "version": __version__}
        facts |= {"source": {path.name: sha256_of(path) for path in read}}
        facts |= {"code": code.expression} if code else {}
        facts |= {
            name: self.source[name] for name in ("backend", "stack", "versions") if self.source.get(name)
        }
        return {"tolerance": TOLERANCE, "metadata": facts}
