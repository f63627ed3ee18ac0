"""Decides the backend and the device: the mode, then the environment, then the user's files, then us.

The entrypoint asks before the command starts. The import hooks ask again, since a script may have changed
the environment by then, or may have been started without the entrypoint.
"""

import re
from collections import OrderedDict

from . import MYPY, cards, modes, settings
from .errors import UNAVAILABLE, USAGE, Refusal

if MYPY:
    from typing import Callable, List, Mapping, Optional  # noqa: F401

    from .driver import Probe  # noqa: F401
    from .manifest import Manifest  # noqa: F401
    from .settings import Flags  # noqa: F401

_KERAS_ORDER = ("tensorflow", "theano", "cntk")  # Keras's own default comes first
_KINDS = {"cpu": "the CPU", "gpu": "a CUDA GPU", "opencl": "an OpenCL device"}


class Choice(object):
    def __init__(self, backend, device, asker):
        # type: (str, str, Optional[str]) -> None
        self.backend = backend
        self.device = device  # cpu, gpu or opencl
        self.asker = asker  # who chose the device; None if we did
        self.name = ""
        self.flags = OrderedDict()  # type: Flags  # for THEANO_FLAGS; the user's .theanorc lies under them
        self.notices = []  # type: List[str]

    def refusal(self, cause, cure):
        # type: (str, str) -> Refusal
        who = self.asker or self.backend
        cpu = "To compute on the CPU, use the mode %s-cpu." % self.backend
        return Refusal(UNAVAILABLE, "%s needs %s: %s. %s %s" % (who, _KINDS[self.device], cause, cure, cpu))


def _kind(flags, source):
    # type: (Flags, str) -> Optional[str]
    """The kind of device that Theano flags ask for, if any."""
    device = flags.get("device")
    if device is not None and not re.match(r"(cpu\d*|(gpu|cuda)\d*|opencl\d+:\d+)$", device):
        raise Refusal(USAGE, "%s has device=%s. Use cpu, cuda, cudaN or openclP:D." % (source, device))
    asked = " ".join(flags.get(key, "") for key in ("device", "init_gpu_device", "contexts"))
    return (
        "opencl"
        if "opencl" in asked
        else "gpu"
        if re.search("gpu|cuda", asked)
        else "cpu"
        if device
        else None
    )


def choose(manifest, env, probe, framework=None):
    # type: (Manifest, Mapping[str, str], Callable[[bool], Probe], Optional[str]) -> Choice
    """`framework` is the one being imported; without it, the choice is for Keras."""
    mode = modes.named(env["DLSTRATA_MODE"], manifest) if env.get("DLSTRATA_MODE") else None
    notices = []  # type: List[str]
    backend = framework or _backend(manifest, env, mode, notices)
    if backend is None:
        return _best(manifest, env, probe)

    if mode:
        device = "cpu" if mode.device == "opencl" and backend != "theano" else mode.device
        choice = Choice(backend, device, mode.name)
    else:
        choice = Choice(backend, "gpu", None)
    choice.notices = notices
    if backend == "theano":
        _read_theano_settings(choice, manifest, env, mode)
    if choice.device == "gpu" and cards.hidden(env):
        if choice.asker:
            message = (
                "CUDA_VISIBLE_DEVICES hides every GPU, but %s asks for one. Unset one of them." % choice.asker
            )
            raise Refusal(USAGE if mode else UNAVAILABLE, message)
        choice.device, choice.asker = "cpu", "CUDA_VISIBLE_DEVICES"
    if choice.device == "gpu":
        # An automatic choice must know beforehand whether the card computes, and so must TensorFlow,
        # which aborts on one that does not. The guards do the rest.
        _find_card(choice, manifest, env, probe(choice.asker is None or framework == "tensorflow"))
    if backend == "theano":
        _add_theano_defaults(choice, env, mode)
    return choice


def _backend(manifest, env, mode, notices):
    # type: (Manifest, Mapping[str, str], Optional[modes.Mode], List[str]) -> Optional[str]
    from_env = env.get("KERAS_BACKEND", "").strip().lower()
    from_file = settings.keras_json(env).get("backend")  # type: Optional[str]
    if mode and from_env and from_env != mode.backend:
        raise Refusal(
            USAGE, "KERAS_BACKEND=%s contradicts the mode %s. Drop one of them." % (from_env, mode.name)
        )
    backend = mode.backend if mode else from_env or from_file
    source = mode.name if mode else "KERAS_BACKEND" if from_env else settings.keras_path(env)
    if from_file and from_file != backend:
        notices.append("%s overrides the backend %s in %s." % (source, from_file, settings.keras_path(env)))
    if backend and backend not in manifest["backends"]:
        here = ", ".join(manifest["backends"])
        raise Refusal(USAGE, "%s asks for %s, and this image has only: %s." % (source, backend, here))
    # Whoever names a device for Theano means to use Theano.
    if not backend and "theano" in manifest["backends"]:
        flags = settings.parse_flags(env.get("THEANO_FLAGS", ""))
        if _kind(flags, "THEANO_FLAGS") or _kind(settings.theanorc(env), ".theanorc"):
            return "theano"
    return backend


def _best(manifest, env, probe):
    # type: (Manifest, Mapping[str, str], Callable[[bool], Probe]) -> Choice
    answer = {"cards": []} if cards.hidden(env) else probe(True)  # type: Probe
    options = [choose(manifest, env, lambda _: answer, b) for b in _KERAS_ORDER if b in manifest["backends"]]
    return next((choice for choice in options if choice.device == "gpu"), options[0])


def _read_theano_settings(choice, manifest, env, mode):
    # type: (Choice, Manifest, Mapping[str, str], Optional[modes.Mode]) -> None
    choice.flags = settings.parse_flags(env.get("THEANO_FLAGS", ""))
    from_file = settings.theanorc(env)
    env_kind, file_kind = _kind(choice.flags, "THEANO_FLAGS"), _kind(from_file, ".theanorc")
    if not mode:
        if env_kind or file_kind:
            choice.device, choice.asker = (
                env_kind or str(file_kind),
                "THEANO_FLAGS" if env_kind else ".theanorc",
            )
        if choice.device == "opencl":
            modes.named("theano-opencl", manifest)
    elif env_kind and env_kind != choice.device:
        message = "THEANO_FLAGS asks for %s, which contradicts the mode %s. Drop one of them."
        raise Refusal(USAGE, message % (_KINDS[env_kind], mode.name))
    elif file_kind and not env_kind and file_kind != choice.device:
        choice.notices.append("%s overrides .theanorc, which asks for %s." % (mode.name, _KINDS[file_kind]))

    for key in ("device", "init_gpu_device", "contexts"):
        if key in from_file and key not in choice.flags:
            if file_kind == choice.device:
                choice.flags[key] = from_file[key]
            elif key != "device":
                choice.flags[key] = ""
        old = choice.flags.get(key, "")
        if re.match(r"gpu\d*$|cpu\d+$", old):
            choice.flags[key] = "cpu" if old.startswith("cpu") else "cuda" + old[3:]
            choice.notices.append(
                "Theano 1.0 has no %s=%s, so it is read as %s." % (key, old, choice.flags[key])
            )


def _find_card(choice, manifest, env, answer):
    # type: (Choice, Manifest, Mapping[str, str], Probe) -> None
    named = re.search(r"cuda(\d+)", " ".join(choice.flags.get(k, "") for k in ("device", "init_gpu_device")))
    index = int(named.group(1)) if named else 0
    one_card = choice.backend == "theano" and not choice.flags.get("contexts")
    obstacle = cards.obstacle(choice.backend, index if one_card else None, answer, manifest, env)
    if obstacle and choice.asker:
        raise choice.refusal(obstacle.cause, obstacle.cure)
    if obstacle:
        choice.device = "cpu"
        cure = " " + obstacle.cure if answer["cards"] or answer.get("broken") else ""
        choice.notices.append(
            "%s on the CPU (%s): %s.%s" % (choice.backend, cards.cpu_name(), obstacle.cause, cure)
        )
        return
    card = answer["cards"][index]
    choice.name = card["name"]
    if not choice.asker:
        choice.notices.append("%s on the GPU (%s)." % (choice.backend, choice.name))
    verdict = manifest["support"][choice.backend].get(card["capability"], "unsafe")
    if verdict == "unsafe":
        choice.notices.append("%s is unsafe for this image. Check its numbers with `verify`." % choice.name)
    elif verdict == "jit":
        choice.notices.append(
            "The first start on %s is slow. Keep /var/cache/dlstrata in a volume." % choice.name
        )


def _add_theano_defaults(choice, env, mode):
    # type: (Choice, Mapping[str, str], Optional[modes.Mode]) -> None
    defaults = (mode and mode.theano_flags) or modes.PLAIN_THEANO_FLAGS[choice.device]
    from_file = settings.theanorc(env)
    for key, value in settings.parse_flags(defaults).items():
        if key == "device":
            own_layout = choice.flags.get("contexts") or choice.flags.get("init_gpu_device")
            choice.flags.setdefault(key, "cpu" if own_layout else value)
        elif key not in from_file:
            choice.flags.setdefault(key, value)
    if "cudnn" in defaults and choice.flags.get("dnn.enabled", from_file.get("dnn.enabled")) == "False":
        choice.notices.append("dnn.enabled=False turns cuDNN off, although the mode is theano-gpu-dnn.")
        # With this optimizer, Theano would raise at the first convolution.
        if choice.flags.get("optimizer_including") == "cudnn":
            del choice.flags["optimizer_including"]
