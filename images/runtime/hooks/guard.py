"""What the hooks share: the chosen device, and stopping the process when that device cannot be used."""

import ctypes
import glob
import os
import sys
from contextlib import contextmanager

from .. import MYPY, journal, manifest, notices, paths
from ..devices import cards, choice, cures, driver, fast, job
from ..errors import UNAVAILABLE, Refusal, say

if MYPY:
    from typing import Dict, Iterator, List, Mapping, Optional, Sequence, Tuple, Union  # noqa: F401

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# What each imported framework was given.
CHOICES = {}  # type: Dict[str, choice.Choice]
_probes = {}  # type: Dict[Tuple[object, ...], driver.Probe]
_causes = {}  # type: Dict[str, str]  # why a framework left the GPU after its import
_driver_env = {}  # type: Dict[str, str]  # as it was when the driver started, which fixed the cards
_driver_owners = []  # type: List[int]  # the processes that started the driver; a fork inherits the list


@contextmanager
def stopping():
    # type: () -> Iterator[None]
    """End the process on a refusal.

    An exception is not enough, since old scripts catch everything and go on.
    """
    try:
        yield
    except Refusal as refusal:
        sys.stdout.flush()
        say(str(refusal))
        journal.refusal(refusal)
        if "ipykernel" in sys.modules:  # Jupyter would show only that the kernel died, without the reason.
            raise
        os._exit(refusal.status)


def fail_after_exit(refusal):
    # type: (Refusal) -> None
    """Give a process that is ending the status of a refusal, and let it finish its files first."""
    say(str(refusal))
    # These run in reverse, once Python has closed the script's files.
    libc = ctypes.CDLL("libc.so.6")
    for function, argument in ((libc._exit, refusal.status), (libc.fflush, None)):
        libc["__cxa_atexit"](function, ctypes.c_void_p(argument), None)


def probe(try_context, env):
    # type: (bool, Mapping[str, str]) -> driver.Probe
    """Ask the driver once and keep the answer, since this process may later fill the card itself."""
    if _is_forked():
        return {"cards": [], "problem": "a forked process cannot use the GPU that its parent has started"}
    view = (env.get("CUDA_VISIBLE_DEVICES"), env.get("CUDA_DEVICE_ORDER"))
    if view + (True,) in _probes:
        try_context = True
    if view + (try_context,) not in _probes:
        _probes[view + (try_context,)] = driver.probe(try_context, env)
    return _probes[view + (try_context,)]


def driver_starts():
    # type: () -> None
    if not _driver_owners:
        _driver_env.update(os.environ)
    _driver_owners.append(os.getpid())


def _is_forked():
    # type: () -> bool
    return bool(_driver_owners) and _driver_owners[0] != os.getpid()


def choose(framework=None, env=os.environ, used=None):
    # type: (Optional[str], Mapping[str, str], Optional[Sequence[int]]) -> choice.Choice
    # Theano sets this variable once it has a GPU.
    parent_has_gpu = _is_forked() or (env.get("THEANO_GPU_IS_ALREADY_ACTIVE") == "Yes" and not _driver_owners)
    chosen = choice.choose(
        manifest.load(), env, lambda try_context: probe(try_context, env), framework, used, parent_has_gpu
    )
    notices.announce(chosen.notices)
    for name in chosen.repairs:
        journal.repair(name)
    if framework:
        CHOICES[framework] = chosen
        fast.set_tf32(chosen.fast, os.environ)
        if chosen.fast:
            journal.repair("fast", framework, " and ".join(chosen.fast))
        _keep_freed_memory()
        if chosen.device == "gpu" and job.requires_gpu(env):
            os.environ.setdefault(job.ON_GPU, str(os.getpid()))
    return chosen


def choose_again(chosen, env, used=()):
    # type: (choice.Choice, Mapping[str, str], Sequence[int]) -> choice.Choice
    """Check the cards that a framework is about to use. The script may have changed them."""
    if chosen.asker and chosen.device == "cpu":
        return chosen
    if cards.hidden(env) and chosen.device == "gpu" and not job.may_leave_gpu(env):
        if chosen.asker:
            raise failed(chosen, "it made no GPU device, since the script hid them in CUDA_VISIBLE_DEVICES")
        announce_cpu(chosen.backend, "the script hid every GPU")
    return choose(chosen.backend, env, used)


def announce_cpu(framework, cause):
    # type: (str, str) -> None
    notices.announce([choice.on_the_cpu(framework, cause)])
    _causes[framework] = cause


def record_cpu(framework, cause=""):
    # type: (str, str) -> None
    """Tell the journal that a framework has taken the CPU."""
    if journal.is_kept():
        cause = cause or CHOICES[framework].cause or _causes.get(framework, "")
        journal.device(framework, "cpu", cards.cpu_name(), cause)


def record_cards(framework, taken):
    # type: (str, Sequence[Union[int, str]]) -> None
    """Tell the journal that a framework has taken the cards with these numbers or names."""
    env = _driver_env or os.environ
    shown = probe(False, env)["cards"] if journal.is_kept() else []
    for card in (card for index, card in enumerate(shown) if index in taken or card["name"] in taken):
        journal.device(framework, "gpu", card["name"])
        if manifest.load()["support"][framework].get(card["capability"], "unsafe") == "unsafe":
            journal.repair("unsafe-card", framework, card["name"])
        elif cards.numeric(card["capability"]) >= (8, 0) and env.get("NVIDIA_TF32_OVERRIDE") == "0":
            journal.repair("no-tf32")


def _keep_freed_memory():
    # type: () -> None
    """Make glibc keep freed memory. Otherwise a third of each training step is spent on page faults."""
    if not any(name.startswith("MALLOC_") or name == "GLIBC_TUNABLES" for name in os.environ):
        mallopt = ctypes.CDLL("libc.so.6").mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # This is the largest threshold that glibc accepts.
        mallopt(_M_TRIM_THRESHOLD, 512 << 20)


def load_driver_stubs(framework):
    # type: (str) -> None
    """Load a stub for each missing driver library, since GPU wheels cannot even be imported without them."""
    for stub in glob.glob("%s/stubs/%s/*" % (paths.HOME, framework)):
        if not driver.present(os.path.basename(stub)):
            ctypes.CDLL(stub)


@contextmanager
def environment(**values):
    # type: (**str) -> Iterator[None]
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})


def failed(chosen, cause):
    # type: (choice.Choice, object) -> Refusal
    text = " ".join(str(cause).split())[:400].rstrip(".")
    return chosen.refusal(
        "%s cannot use it (%s)" % (chosen.backend, text), "`verify` shows which part fails."
    )


def escaped(chosen):
    # type: (choice.Choice) -> Refusal
    message = "%s was to compute on the CPU, but the script gave it a GPU that dlstrata could not check. "
    cure = "Start the container with no %s." % cures.gpu_option(os.environ).split()[0]
    return Refusal(UNAVAILABLE, message % chosen.backend + cure)
