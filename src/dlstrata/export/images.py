"""Provides the images of an export: the model's own stack, and the converters."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from dlstrata.build import build
from dlstrata.ecosystem import compatibility
from dlstrata.engine import Engine
from dlstrata.errors import BadInput
from dlstrata.export import steps
from dlstrata.export.steps import Answer, Place
from dlstrata.frameworks import KERAS_BACKENDS
from dlstrata.gpus.cards import Gpus
from dlstrata.planning import inputs, planner, project_stack, saved_stack
from dlstrata.planning.plan import Plan
from dlstrata.planning.project_stack import Scopes
from dlstrata.planning.request import Request
from dlstrata.planning.select_stack import Choice, Unserved
from dlstrata.progress import Progress
from dlstrata.project.facts import Facts
from dlstrata.running import lock_plan
from dlstrata.running.build_image import build_bare
from dlstrata.stacks import catalog, loader, lockfile
from dlstrata.stacks.loader import StackFile
from dlstrata.stacks.variant import Variant

# TensorFlow 1.15 reads every earlier graph, and CNTK 2.7 every earlier model.
_USUAL, _FOR_TENSORFLOW_2 = "cuda10.0-cudnn7", "cuda11.8-cudnn8"
_PASSED_ON = ("PYTHONPATH", "MPLBACKEND", "THEANO_FLAGS", "DLSTRATA_WINDOWS_PATHS", "DLSTRATA_ENCODING")
_ON_PYTHON_2 = {"theano": "cuda10.0-cudnn7-py27", "tensorflow": "cuda10.0-cudnn7-py27-tf1"}


def converter(engine: Engine, with_tensorflow: bool, progress: Progress) -> Place:
    file = loader.load(steps.CODE / "onnx.toml")
    image = Variant(file, ("tensorflow",) if with_tensorflow else (), cpu_only=True)
    options = build.Options(tag="-".join(["dlstrata:onnx", *image.backends]))
    built = build.build(engine, image, file.lock(), options, progress)
    return Place(built.id, "converters", environment={"DLSTRATA_MODE": "tensorflow-cpu"})


def pytorch(engine: Engine, progress: Progress) -> Place:
    file = loader.load(steps.CODE / "torch.toml")
    options = build.Options(tag="dlstrata:torch")
    return Place(
        build.build(engine, Variant(file, (), cpu_only=True), file.lock(), options, progress).id, "pytorch"
    )


def keras_version(model: Answer) -> Version:
    found = re.match(r"[0-2]\.[0-9]{1,2}(\.[0-9]{1,2})?", model.keras)
    if not found or model.backend not in KERAS_BACKENDS:
        raise BadInput(
            f"Keras {model.keras[:20]} on {model.backend[:20]} saved this model, and only Keras 0.3 to 2 on "
            f"{', '.join(KERAS_BACKENDS)} is served. Use that Keras's own export."
        )
    return Version(found[0])


def is_tf_keras(model: Answer) -> bool:
    return model.kind == "keras" and (model.keras.endswith("-tf") or keras_version(model) >= Version("2.4"))


def backend_of(request: Request, scan: Callable[[Path], Facts]) -> str:
    """Return the backend of the code that builds a model, for weights that are plain arrays."""
    given = inputs.read(replace(request, cuda="optional"), Gpus(), scan=scan)
    scopes = project_stack.gather_needs(given)
    # Where a project has several frameworks, it is Theano's users who save such files.
    if any(map((scopes.started or scopes.whole).imports, ("lasagne", "nolearn"))):
        return "theano"
    choice = project_stack.choose(given, scopes)
    return choice.backend if isinstance(choice, Choice) else "theano"


def stack_for(model: Answer, backend: str, python_2: bool) -> tuple[StackFile, str | None]:
    """Return the stack, and the Keras to take there. That is the model's own, since releases differ."""
    if is_tf_keras(model):
        is_of_tensorflow_1 = keras_version(model) < Version("2.3")
        python_2, keras = python_2 and is_of_tensorflow_1, None
        name = _USUAL if is_of_tensorflow_1 else _FOR_TENSORFLOW_2
    else:
        name, keras = _USUAL, None
        # Keras 1 records no release in a file of weights, so the code that builds the model must tell.
        if model.kind == "keras" and (model.has_architecture or model.is_keras_recorded):
            keras = str(max(keras_version(model), Version(KERAS_BACKENDS[model.backend].oldest_keras)))
            # These pin a keras-applications with which TensorFlow 1.15 cannot be imported.
            keras = "2.2.4" if keras in ("2.2.0", "2.2.1", "2.2.2") else keras
    return catalog.by_name(_ON_PYTHON_2.get(backend, name) if python_2 else name), keras


def plan(model: Answer, backend: str, request: Request, scan: Callable[[Path], Facts]) -> Plan:
    """Plan the image that loads the model. A project adds its packages, and a saved stack is taken whole."""
    request = replace(request, mode=f"{backend}-cpu", read_only=True, cuda="optional")
    if request.stack is None and saved_stack.exists(request) and backend == (model.backend or backend):
        return planner.make(inputs.read(request, Gpus(), scan=scan))
    given = inputs.read(request, Gpus(), use_saved=False, scan=scan)
    scopes = project_stack.gather_needs(given)
    choice = project_stack.choose(given, scopes)
    own = choice.file.stack if isinstance(choice, Choice) else None
    file, keras = stack_for(model, backend, model.python_2 or bool(own and own.python < "3"))
    if own and model.kind == "keras" and not model.has_architecture and _is_for_tensorflow_2(choice, scopes):
        file, keras = catalog.by_name(_FOR_TENSORFLOW_2), None
    file = request.stack or file
    held = lockfile.versions(file.lock().packages, backend)
    # A project's date must not move these pins, and the user's own --packages may.
    pins = {"keras": keras} if keras and (own or keras != held.get("keras")) else {}
    if own and compatibility.movable(backend, file.stack.python):
        pins[backend] = held[backend]
    asked = {one.name for one in given.packages}
    packages = [f"{name}=={version}" for name, version in pins.items() if name not in asked]
    if own and "numpy" not in asked:  # The stack's SciPy and h5py cannot be imported with an older one.
        packages.append("numpy>=1.16")
    request = replace(request, stack=file, packages=[*packages, *request.packages])
    return planner.make(inputs.read(request, Gpus(), use_saved=False, scan=scan))


def _is_for_tensorflow_2(choice: Choice | Unserved, scopes: Scopes) -> bool:
    """An author may have moved the code on to tf.keras, which still reads the earlier weights."""
    needs = scopes.started or scopes.whole
    if not isinstance(choice, Choice) or choice.backend != "tensorflow" or needs.imports("keras"):
        return False
    moved = [one.specifier for one in choice.moves if one.name.startswith("tensorflow")]
    held = lockfile.versions(choice.file.lock().packages, "tensorflow")["tensorflow"]
    return (moved[0].lstrip("=") if moved else held).startswith("2")


def loader_place(engine: Engine, planned: Plan, progress: Progress) -> tuple[Place, Variant]:
    built = build_bare(engine, lock_plan.lock(planned, progress, explains_versions=False), progress)
    folders: list[tuple[Path, str]] = [(source, target) for source, target, _ in planned.container.mounts]
    given, texts = planned.container.environment, planned.container.files
    settings = {name: texts[path] for name, path in given.items() if path in texts}
    environment = {name: given[name] for name in _PASSED_ON if name in given}
    mode = f"{planned.selection.backend}-cpu"
    return Place(built.id, "loaders", mode, folders, environment, settings), built.image
