"""Decides the backend and the device: the mode, then the environment, then the user's files, then us.

The entrypoint asks before the command starts. The import hooks ask again, since a script may have changed
the environment by then, or may have been started without the entrypoint.
"""

import os
import re
from collections import OrderedDict

from .. import MYPY
from ..errors import UNAVAILABLE, USAGE, Refusal
from ..process import started
from . import cards, cures, fast, job, modes, settings

if MYPY:
    from typing import Callable, List, Mapping, Optional, Sequence  # noqa: F401

    from ..manifest import Manifest  # noqa: F401
    from .driver import Probe  # noqa: F401
    from .settings import Flags  # noqa: F401

_DEVICE_FLAGS = ("device", "init_gpu_device", "contexts")
_KINDS = {"cpu": "the CPU", "gpu": "a CUDA GPU", "opencl": "an OpenCL device"}

_JOB = "this job"

NO_PLAIDML = "The code asks for PlaidML, which no image has. Keras computes on its usual backend."


class Choice(object):
    def __init__(self, backend, device, asker):
        # type: (str, str, Optional[str]) -> None
        self.backend = backend
        self.device = device  # cpu, gpu or opencl
        self.asker = asker  # who chose the device; None if we did
        self.name = ""
        self.card, self.capability = 0, ""
        self.flags = OrderedDict()  # type: Flags  # for THEANO_FLAGS; the user's .theanorc lies under them
        self.notices = []  # type: List[str]
        self.repairs = []  # type: List[str]  # for the journal
        self.cause = ""  # why it is the CPU, if it was to be a GPU
        self.fast = []  # type: List[str]  # what --fast changes
        self.fast_notice = ""

    def take_the_cpu(self, cause, cure=""):
        # type: (str, str) -> None
        self.device, self.cause = "cpu", cause
        self.notices.append(on_the_cpu(self.backend, cause) + cure)

    def refusal(self, cause, cure):
        # type: (str, str) -> Refusal
        who = self.asker or self.backend
        cpu = cures.use_cpu(os.environ, self.backend)
        return Refusal(UNAVAILABLE, "%s needs %s: %s. %s %s" % (who, _KINDS[self.device], cause, cure, cpu))


def on_the_cpu(backend, cause):
    # type: (str, str) -> str
    return "%s on the CPU (%s): %s." % (backend, cards.cpu_name(), cause)


def named_cards(flags):
    # type: (Flags) -> List[int]
    asked = " ".join(flags.get(key, "") for key in _DEVICE_FLAGS)
    return [int(index) for index in re.findall(r"(?:cuda|gpu)(\d+)", asked)]


def _kind(flags, source):
    # type: (Flags, str) -> Optional[str]
    """Return the kind of device that Theano flags ask for, if any."""
    device = flags.get("device")
    if device is not None and not re.match(r"(cpu\d*|(gpu|cuda)\d*|opencl\d+:\d+)$", device):
        raise Refusal(USAGE, "%s has device=%s. Use cpu, cuda, cudaN or openclP:D." % (source, device))
    asked = " ".join(flags.get(key, "") for key in _DEVICE_FLAGS)
    return (
        "opencl"
        if "opencl" in asked
        else "gpu"
        if re.search("gpu|cuda", asked)
        else "cpu"
        if device
        else None
    )


def choose(
    manifest,  # type: Manifest
    env,  # type: Mapping[str, str]
    probe,  # type: Callable[[bool], Probe]
    framework=None,  # type: Optional[str]
    used=None,  # type: Optional[Sequence[int]]
    parent_has_gpu=False,  # type: bool
):
    # type: (...) -> Choice
    """Choose for `framework`, which is being imported, or else for Keras.

    `used` lists the cards that the framework is about to take. It is empty if any card will do, and None if
    the framework takes none yet.
    """
    mode = modes.named(env["DLSTRATA_MODE"], manifest) if env.get("DLSTRATA_MODE") else None
    notices = []  # type: List[str]
    backend = framework or _backend(manifest, env, mode, notices)
    if backend is None:
        return _best(manifest, env, probe)

    if job.requires_gpu(env):
        mode = _mode_of_a_job(backend, mode)
    if mode:
        device = "cpu" if mode.device == "opencl" and backend != "theano" else mode.device
        choice = Choice(backend, device, mode.name)
    else:
        choice = Choice(backend, "gpu", None)
    choice.notices = notices
    if NO_PLAIDML in notices:
        choice.repairs.append("plaidml")
    if backend == "theano":
        _read_theano_settings(choice, manifest, env, mode)
    if (choice.device, choice.asker) == ("gpu", "THEANO_FLAGS") and _is_only_the_codes_wish(env, probe):
        choice.take_the_cpu("the code asks for a GPU, and there is none")
        choice.repairs.append("gpu-code-on-cpu")
    if choice.device == "gpu" and cards.hidden(env):
        if choice.asker and not job.may_leave_gpu(env):
            if job.requires_gpu(env):
                raise _hidden_from_a_job(choice, env)
            message = (
                "CUDA_VISIBLE_DEVICES hides every GPU, but %s asks for one. Unset one of them." % choice.asker
            )
            raise Refusal(USAGE if mode else UNAVAILABLE, message)
        if choice.asker:
            choice.take_the_cpu("a child process hides every GPU")
        choice.device, choice.asker = "cpu", "CUDA_VISIBLE_DEVICES"
    if choice.device == "gpu":
        # A data loader must not die because its parent has left no room on the card.
        required = bool(choice.asker) and not (parent_has_gpu and backend == "theano")
        _find_card(choice, manifest, env, probe, used, required)
    if fast.is_on(env):
        _add_fast(choice, manifest, env, mode)
    if backend == "theano":
        _add_theano_defaults(choice, env, mode, parent_has_gpu)
    return choice


def _mode_of_a_job(backend, mode):
    # type: (str, Optional[modes.Mode]) -> modes.Mode
    """Return the GPU mode that was named, or else one with the flags that a run with no mode has."""
    if mode and mode.device != "gpu":
        cause = "the mode %s does not use one" % mode.name
        raise Choice(backend, "gpu", _JOB).refusal(cause, "Drop the mode.")
    if not mode:
        mode = modes.Mode(backend + "-gpu", modes.PLAIN_THEANO_FLAGS["gpu"], None)
        mode.name = _JOB
    return mode


def _hidden_from_a_job(choice, env):
    # type: (Choice, Mapping[str, str]) -> Refusal
    if job.CARDS in env and not job.cards(env):
        return choice.refusal(
            "the scheduler gave it no card", "Ask for one, as with `invoke submit --gpus 1`."
        )
    return choice.refusal(
        "CUDA_VISIBLE_DEVICES hides every GPU", cures.keep_gpu("Remove that setting", choice.backend)
    )


def _is_only_the_codes_wish(env, probe):
    # type: (Mapping[str, str], Callable[[bool], Probe]) -> bool
    """Tell whether the code itself asks for a GPU on a machine with none. A card that fails is an error."""
    if not started.is_set_by_the_code(env, "THEANO_FLAGS"):
        return False
    answer = probe(False)
    return not (answer["cards"] or answer.get("broken"))


def _backend(manifest, env, mode, notices):
    # type: (Manifest, Mapping[str, str], Optional[modes.Mode], List[str]) -> Optional[str]
    from_env = env.get("KERAS_BACKEND", "").strip().lower()
    if from_env.startswith("plaidml"):
        notices.append(NO_PLAIDML)
        from_env = ""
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
    backends = sorted(manifest["backends"], key=lambda name: name != "tensorflow")  # It is Keras's default.
    options, refusals = [], []
    for backend in backends:
        try:
            options.append(choose(manifest, env, lambda _: answer, str(backend)))
        except Refusal as refusal:
            if refusal.status != UNAVAILABLE or not job.requires_gpu(env):
                raise
            refusals.append(refusal)
    if not options:
        raise refusals[0]
    return next((choice for choice in options if choice.device == "gpu"), options[0])


def _read_theano_settings(choice, manifest, env, mode):
    # type: (Choice, Manifest, Mapping[str, str], Optional[modes.Mode]) -> None
    choice.flags = settings.parse_flags(started.users_value(env, "THEANO_FLAGS"))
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
    elif env_kind == "cpu" != choice.device and job.may_leave_gpu(env):
        choice.asker = "THEANO_FLAGS"
        choice.take_the_cpu("a child process has device=cpu in THEANO_FLAGS")
    elif env_kind and env_kind != choice.device and job.requires_gpu(env):
        cause = "THEANO_FLAGS asks for " + _KINDS[env_kind]
        raise choice.refusal(cause, cures.keep_gpu("Remove its device", choice.backend))
    elif (env_kind, choice.device) == ("gpu", "cpu") and started.has_begun(env):
        choice.notices.append("%s overrides the command's THEANO_FLAGS, which ask for a GPU." % mode.name)
        choice.repairs.append("gpu-code-on-cpu")
    elif env_kind and env_kind != choice.device:
        message = "THEANO_FLAGS asks for %s, which contradicts the mode %s. Drop one of them."
        raise Refusal(USAGE, message % (_KINDS[env_kind], mode.name))
    elif file_kind and not env_kind and file_kind != choice.device:
        choice.notices.append("%s overrides .theanorc, which asks for %s." % (mode.name, _KINDS[file_kind]))

    for key in _DEVICE_FLAGS:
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
            if old.startswith("gpu") and choice.device == "gpu":
                choice.repairs.append("theano-new-gpu-back-end")


def _find_card(choice, manifest, env, probe, used, required):
    # type: (Choice, Manifest, Mapping[str, str], Callable[[bool], Probe], Optional[Sequence[int]], bool) -> None
    # Trying a card takes a second. It is needed before a choice between devices, and before TensorFlow takes
    # a card, since it aborts on one that does not compute. A job tries it before its command starts.
    # Otherwise the guards see the failure.
    answer = probe(not required or used is not None or (job.requires_gpu(env) and not started.has_begun(env)))
    if job.cards(env) and answer["cards"]:
        _keep_to_the_job(choice, len(answer["cards"]))
    named = used or named_cards(choice.flags)
    if choice.backend == "theano" and not named and len(answer["cards"]) > 1:
        answer = probe(True)
    indices = named or [cards.first_usable(choice.backend, answer, manifest, env)]
    obstacle = cards.obstacle(choice.backend, indices, answer, manifest, env)
    if obstacle and required:
        raise choice.refusal(obstacle.cause, obstacle.cure)
    if obstacle:
        choice.take_the_cpu(
            obstacle.cause, " " + obstacle.cure if answer["cards"] or answer.get("broken") else ""
        )
        return
    choice.card = indices[0]
    card = answer["cards"][choice.card]
    choice.name, choice.capability = card["name"], card["capability"]
    passed_over = None if named else cards.obstacle(choice.backend, [0], answer, manifest, env)
    if passed_over and choice.backend != "tensorflow":  # TensorFlow takes every card that it sees.
        choice.notices.append(
            "%s takes card %d, since %s." % (choice.backend, choice.card, passed_over.cause)
        )
    if not choice.asker:
        choice.notices.append("%s on the GPU (%s)." % (choice.backend, choice.name))
    verdict = manifest["support"][choice.backend].get(card["capability"], "unsafe")
    if verdict == "unsafe":
        choice.notices.append("%s is unsafe for this image. Check its numbers with `verify`." % choice.name)
    elif verdict == "jit":
        choice.notices.append("The first start on %s is slow. %s" % (choice.name, cures.keep_cache(env)))


def _keep_to_the_job(choice, count):
    # type: (Choice, int) -> None
    """Move the cards that Theano's flags name onto those that the job has."""
    named = sorted(set(named_cards(choice.flags)))
    if named and named[-1] >= count:
        places = dict(zip(named, job.fit(named, count)))
        for key in set(_DEVICE_FLAGS) & set(choice.flags):
            choice.flags[key] = re.sub(
                r"(?<=cuda)\d+", lambda old: str(places.get(int(old.group()), old.group())), choice.flags[key]
            )
        choice.notices.append(job.MOVED)
        choice.repairs.append("job-cards")


def _add_fast(choice, manifest, env, mode):
    # type: (Choice, Manifest, Mapping[str, str], Optional[modes.Mode]) -> None
    flags = {}  # type: Flags
    if choice.backend == "theano":
        flags.update(settings.theanorc(env))
        flags.update(choice.flags)
        flags.setdefault(
            "dnn.enabled", settings.parse_flags(mode.theano_flags if mode else "").get("dnn.enabled", "")
        )
    changes = fast.Changes(choice.backend, choice.capability, manifest, env, flags)
    choice.fast, choice.fast_notice = changes.made, changes.notice
    choice.flags.update(sorted(changes.flags.items()))
    choice.notices.append(changes.notice)


def _add_theano_defaults(choice, env, mode, parent_has_gpu):
    # type: (Choice, Mapping[str, str], Optional[modes.Mode], bool) -> None
    in_mode = mode and mode.device == choice.device and mode.theano_flags
    defaults = in_mode or modes.PLAIN_THEANO_FLAGS[choice.device]
    from_file = settings.theanorc(env)
    if choice.device == "cpu" and (_kind(choice.flags, "THEANO_FLAGS") == "gpu" or (mode and not in_mode)):
        # A child inherits its parent's flags, and with the cudnn optimizer a convolution on the CPU raises.
        choice.flags.update((key, "") for key in _DEVICE_FLAGS if key in choice.flags)
        choice.flags["device"] = "cpu"
        if choice.flags.get("optimizer_including") == "cudnn":
            del choice.flags["optimizer_including"]
    if parent_has_gpu:
        choice.flags["gpuarray.preallocate"] = "0"
    for key, value in settings.parse_flags(defaults).items():
        if key == "device":
            own_layout = choice.flags.get("contexts") or choice.flags.get("init_gpu_device")
            choice.flags.setdefault(key, "cpu" if own_layout else value)
        elif key not in from_file:
            if key == "floatX" and key not in choice.flags:
                choice.repairs.append("theano-float32")
            choice.flags.setdefault(key, value)
    if choice.card and choice.flags["device"] != "cpu":
        choice.flags["device"] = "cuda%d" % choice.card
    if "cudnn" in defaults and choice.flags.get("dnn.enabled", from_file.get("dnn.enabled")) == "False":
        choice.notices.append("dnn.enabled=False turns cuDNN off, although the mode is theano-gpu-dnn.")
        # With this optimizer, Theano would raise at the first convolution.
        if choice.flags.get("optimizer_including") == "cudnn":
            del choice.flags["optimizer_including"]
