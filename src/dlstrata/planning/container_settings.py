"""The part of a plan that describes the container: its command, variables and settings files."""

import json
import posixpath

from dlstrata.errors import BadInput
from dlstrata.frameworks import KERAS_BACKENDS
from dlstrata.gpus import verdicts
from dlstrata.paths import WORK
from dlstrata.planning import pytorch_origin, tensorflow_helper
from dlstrata.planning.author_machine import AuthorMachine
from dlstrata.planning.inputs import Inputs
from dlstrata.planning.plan import ABOVE, Container
from dlstrata.planning.select_stack import Choice
from dlstrata.project.readers import keras_json, theanorc
from dlstrata.stacks.variant import Variant

PASSED_ON = (
    "KERAS_BACKEND",
    "THEANO_FLAGS",
    "CUDA_VISIBLE_DEVICES",
    "DLSTRATA_ALLOW_UNSAFE_GPU",
    "DLSTRATA_ALLOW_OTHER_BACKEND",
    "DLSTRATA_RNN_WEIGHTS",
    "DLSTRATA_THEANO_TUNING",
    "JUPYTER_TOKEN",
    "TF_CPP_MIN_LOG_LEVEL",
    "TERM",
)
# These belong to the shell that they were set in, and not to a job or to the repeat of a run.
OF_THE_MACHINE = ("CUDA_VISIBLE_DEVICES", "JUPYTER_TOKEN", "TERM")
_NOTEBOOK_PORT = 8888


def make(inputs: Inputs, choice: Choice, image: Variant, author: AuthorMachine) -> Container:
    request = inputs.request
    if reasons := [*author.refusals, *choice.doubts]:
        raise BadInput("\n".join(reasons))
    serves_notebook = list(request.command[:1]) == ["notebook"]
    publishes_notebook = serves_notebook and request.network not in ("host", "none")
    environment = {
        "PYTHONPATH": f"{WORK}:{WORK}/src",  # A project often imports itself as an installed package.
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONIOENCODING": "utf-8",  # Python 2 would print only ASCII to a pipe.
        "PYTHONUNBUFFERED": "1",
        "DLSTRATA_KERAS_JSON": "/etc/keras.json",
    }
    mounts = [*inputs.mounts, *author.mounts]
    if inputs.facts.top_package:
        mounts.append((request.project, f"{ABOVE}/{inputs.facts.top_package}", request.read_only))
        environment["PYTHONPATH"] += f":{ABOVE}"
    files = {"/etc/keras.json": _keras_json(inputs, choice)}
    if not serves_notebook:
        environment["MPLBACKEND"] = "agg"  # There is no screen.
    portable = theanorc.read(inputs.facts.theanorc_text) if inputs.facts.theanorc else theanorc.Portable()
    portable.settings |= author.theano_settings
    if portable.settings:
        environment["THEANORC"] = "/etc/theanorc"
        files["/etc/theanorc"] = portable.text()
    # The user's folders come before the project's, and keep them.
    layers = (_users_variables(inputs), author.variables, environment)
    path = ":".join(filter(None, (layer.get("PYTHONPATH") for layer in layers)))
    environment |= author.variables | _safe_cards(inputs, choice, image) | _users_variables(inputs)
    behaviours = _behaviours(choice)
    environment |= behaviours | {"PYTHONPATH": path}
    if _lacks_backend(inputs, image):
        del environment["KERAS_BACKEND"]
    return Container(
        command=(request.mode, *request.command) if request.mode else tuple(request.command),
        workdir=posixpath.normpath(f"{WORK}/{inputs.workdir}"),
        mounts=tuple(mounts),
        environment=environment,
        files=files,
        network=request.network,
        terminal=request.terminal,
        port=_NOTEBOOK_PORT if publishes_notebook and _NOTEBOOK_PORT not in inputs.ports.values() else None,
        # On the host's network, the command takes the port itself.
        relayed={a: b for a, b in inputs.ports.items() if a != b or request.network != "host"},
        of_the_project={**author.variables, **behaviours},
    )


def _behaviours(choice: Choice) -> dict[str, str]:
    """Return the variables that name the releases whose behaviour the code is to get."""
    chosen, helper = choice.candidate.pytorch, choice.candidate.helper
    found = {pytorch_origin.VARIABLE: chosen.behaves_as} if chosen else {}
    if chosen and choice.has_later_pillow and "pillow-resize" in chosen.restored:
        found["DLSTRATA_PYTORCH_SKIP"] = "pillow"
    return found | ({tensorflow_helper.VARIABLE: "1"} if helper and not helper.is_real else {})


def keras_backend(inputs: Inputs) -> str:
    """Return the user's KERAS_BACKEND, or an empty string."""
    return _users_variables(inputs).get("KERAS_BACKEND", "").strip().lower()


def warnings(inputs: Inputs, image: Variant) -> list[str]:
    if not _lacks_backend(inputs, image):
        return []
    name = keras_backend(inputs)
    cause = (
        "the stack lacks it" if name in KERAS_BACKENDS else f"it is not one of {', '.join(KERAS_BACKENDS)}"
    )
    return [f"KERAS_BACKEND={name} is ignored, because {cause}."]


def _lacks_backend(inputs: Inputs, image: Variant) -> bool:
    return keras_backend(inputs) not in ("", *image.backends)


def _users_variables(inputs: Inputs) -> dict[str, str]:
    host = inputs.request.host_environment
    return {name: host[name] for name in PASSED_ON if name in host} | dict(inputs.variables)


def _keras_json(inputs: Inputs, choice: Choice) -> str:
    """Return the container's keras.json, which names the chosen backend."""
    settings: dict[str, object] = {}
    if inputs.facts.keras_json:
        try:
            settings = keras_json.keras_settings(inputs.facts.keras_text)
        except ValueError as error:
            path = inputs.request.project / inputs.facts.keras_json
            raise BadInput(f"{path} is not valid ({error}). Correct it or remove it.") from None
    settings |= keras_json.CHANNELS.get(choice.channels or "", {})
    if choice.backend in KERAS_BACKENDS:
        settings["backend"] = choice.backend
    return json.dumps(settings)


def _safe_cards(inputs: Inputs, choice: Choice, image: Variant) -> dict[str, str]:
    """On a host with mixed cards, hide those on which the backend could give wrong numbers."""
    usable = verdicts.judge(image.file, image.file.lock(), inputs.gpus).usable(choice.backend)
    if choice.backend == "pytorch" and choice.candidate.pytorch:
        usable = list(choice.candidate.pytorch.usable)
    if len(usable) in (0, len(inputs.gpus.cards)):
        return {}
    return {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": ",".join(map(str, usable))}
