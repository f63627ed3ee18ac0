"""Runs one step of images/export in a container with no network, and checks what it answers."""

import json
import re
import tempfile
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from dlstrata import files, paths
from dlstrata.doctor import failures
from dlstrata.errors import BadInput, Failed
from dlstrata.escaping import one_line
from dlstrata.progress import Progress
from dlstrata.runners.interface import CACHE, ENTRYPOINT, Job, Runner

CODE = paths.IMAGES / "export"
_PACKAGE = "dlstrata_export"
_FOLDER = f"{CACHE}/export"
_KILLED = 137
_Error = Annotated[float, Field(allow_inf_nan=False)]


class Answer(BaseModel):
    """A step's result. The model's own code may have written it, so it is checked like any input."""

    error: str | None = None
    status: Literal[1, 2] = 1
    is_unloadable: bool = False
    notes: list[str] = []
    kind: Literal["keras", "checkpoint", "frozen", "saved-model", "cntk", "pickle"] | None = None
    keras: str = ""
    is_keras_recorded: bool = False
    backend: str = ""
    is_backend_recorded: bool = False
    has_architecture: bool = False
    is_lasagne: bool = False
    python_2: bool = False
    weights: Literal["model", "beside", "weights"] = "model"
    graph: Literal["theano", "tensorflow", "cntk"] | None = None
    inputs: list[str] = []
    outputs: list[str] = []
    shapes: list[list[int | None] | None] = []
    errors: list[_Error] = []
    batch_sizes: list[int] = []
    is_telling: bool = False
    runtime: str = ""
    opset: int | None = None
    pieces: int = 0  # The layers that a PyTorch export traces.
    differs: tuple[Literal["output", "gradient"], str, _Error] | None = (
        None  # In which layer, and by how much.
    )
    fitting: list[tuple[str, str]] = []  # Each is a value for --model, and what else it needs.
    unread: list[str] = []  # The scripts that may build a model, and are for another Python.
    others: list[tuple[str, str]] = []  # Each is a value for --model, and why it does not fit.


class Unloadable(BadInput):
    """A Keras file's architecture cannot be built."""


@dataclass(frozen=True)
class Place:
    """Where a step runs."""

    image: str
    package: Literal["loaders", "converters", "pytorch"]
    mode: str | None = None
    folders: Sequence[tuple[Path, str]] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, str] = field(
        default_factory=dict
    )  # A variable, and the text of the file it names.


class Steps:
    def __init__(self, runner: Runner, scratch: Path, model: str, progress: Progress) -> None:
        self._runner, self._scratch, self._model, self._progress = runner, scratch, model, progress
        self.notes: list[str] = []

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)
            self._progress.note(one_line(message))

    def run(
        self, place: Place, task: Mapping[str, Any], given: Mapping[str, Path]
    ) -> tuple[Answer, dict[str, Path]]:
        """Return the step's answer, and the files that it made."""
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        (folder / "task.json").write_text(json.dumps(task))
        code = {f"{_PACKAGE}/{path.relative_to(CODE).as_posix()}": path for path in CODE.rglob("*.py")}
        sent = {**code, **given, "task.json": folder / "task.json"}
        environment = {**place.environment, **{name: f"{_FOLDER}/{name}" for name in place.settings}}
        for name, text in place.settings.items():
            sent[name] = self._scratch / name
            sent[name].write_bytes(files.encode(sent[name], text))
        search = ":".join(filter(None, [_FOLDER, place.environment.get("PYTHONPATH")]))
        job = Job(
            place.image,
            [*filter(None, [place.mode]), "python", "-m", f"{_PACKAGE}.{place.package}"],
            entrypoint=[ENTRYPOINT] if place.mode else ["env"],
            environment={**environment, "PYTHONPATH": search, "HOME": CACHE, "PYTHONHASHSEED": "0"},
            uploads={f"{_FOLDER}/{name}": path for name, path in sent.items()},
            folders=place.folders,
            download=(f"{_FOLDER}/out", folder),
        )
        log: deque[str] = deque(maxlen=30)
        status, _ = self._runner.run(job, log.append)
        try:
            answer = Answer.model_validate_json(files.read_bytes(folder / "result.json", files.LARGEST))
        except (FileNotFoundError, ValueError, ValidationError):
            raise self._crash(status, list(log)) from None
        if answer.error is not None:
            raise (Unloadable if answer.is_unloadable else BadInput if answer.status == 2 else Failed)(
                one_line(f"{self._model}: {answer.error}")
            )
        for message in answer.notes:
            self.note(message)
        return answer, {p.name: p for p in folder.iterdir() if p.name not in ("task.json", "result.json")}

    def _crash(self, status: int, log: list[str]) -> Failed:
        known = [str(failure) for failure in failures.explain("\n".join(log))]
        cure = "Give the engine more memory." if status == _KILLED else "Check that its files are whole."
        lines = [line for line in log if re.match(r"[\w.]+Error: ", line)] or list(filter(str.strip, log))
        last = one_line(lines[-1] if lines else "no output")[:300]
        cause = f"{self._model}: The container ended with status {status} ({last})."
        return Failed("\n".join([cause, *known]) if known else f"{cause} {cure}")
