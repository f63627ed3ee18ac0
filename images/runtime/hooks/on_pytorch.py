"""PyTorch: gives code the behaviour of its own release, and sees that a GPU which was chosen is really used.

CUDA is not touched at the import, since many scripts name their card only after it.
"""

from __future__ import absolute_import

import atexit
import gc
import os
import re
import sys
from contextlib import contextmanager

from .. import MYPY, journal, notices, versions
from ..devices import fast, job
from ..errors import USAGE, Refusal
from ..old_pytorch import install, table, wrapping
from ..old_pytorch.callers import is_old
from . import guard, pytorch_on_cpu

if MYPY:
    from typing import Any, Iterator, List, Optional  # noqa: F401

    from ..devices.choice import Choice  # noqa: F401

WRITTEN_FOR = "DLSTRATA_PYTORCH_AS"
_NOT_MOVED = "the code has put nothing on the GPU"
_CURE = "PyTorch moves nothing by itself, so look for an option of the script, such as --cuda or --gpu."


def written_for():
    # type: () -> Optional[table.Release]
    text = os.environ.get(WRITTEN_FOR, "").strip()
    if text and not re.match(r"[0-9]\.[0-9]{1,2}(\.\w+)*$", text):
        raise Refusal(USAGE, "%s is '%s'. Set it to a release of PyTorch, such as 0.4." % (WRITTEN_FOR, text))
    return table.release(text) if text else None


def at_start():
    # type: () -> None
    with guard.stopping():
        release = written_for()
    if release:
        install.at_start(release)


@contextmanager
def torch():
    # type: () -> Iterator[None]
    chosen = guard.choose("pytorch")
    yield
    _restore_behaviours()
    if chosen.device == "cpu":
        _take_the_cpu(chosen)
    else:
        _Gpu(chosen).install()


def _restore_behaviours():
    # type: () -> None
    running, version = versions.series("torch"), sys.modules["torch"].__version__.partition("+")[0]
    release = written_for() or running
    short = os.environ.get(WRITTEN_FOR, "").strip()
    if release > running:
        message = "%s is %s, and this image has the earlier PyTorch %s. Unset it, or use a later image."
        raise Refusal(USAGE, message % (WRITTEN_FOR, short, version))
    names = [row.name for row in install.after_import(release) if row.kind != "refused"]
    if names:
        journal.repair("old-pytorch", version, short, ", ".join(names))
        if not journal.is_kept():  # Otherwise `run` has said it.
            notices.announce(["PyTorch %s has the behaviour of %s." % (version, short)])


def _take_the_cpu(chosen):
    # type: (Choice) -> None
    guard.record_cpu("pytorch")
    pytorch_on_cpu.install(chosen)


class _Gpu(object):
    """Checks the cards when PyTorch first asks for them, and notices code that then computes on the CPU."""

    def __init__(self, chosen):
        # type: (Choice) -> None
        self._chosen, self._torch = chosen, sys.modules["torch"]  # type: Choice, Any
        self._process = os.getpid()
        self._is_checked = self._is_judged = False

    def install(self):
        # type: () -> None
        torch = self._torch
        self._is_available = torch.cuda.is_available
        for name in ("is_available", "device_count", "_lazy_init", "set_device"):
            self._check_before(torch.cuda, name)
        for name in ("cuda", "to"):
            self._check_before(torch.nn.Module, name)
        self._watch_training()
        atexit.register(self._at_exit)
        if fast.TF32 in self._chosen.fast:
            torch.backends.cuda.matmul.allow_tf32 = True

    def _check_before(self, owner, name):
        # type: (Any, str) -> None
        plain, inner = wrapping.behaviours(owner, name)

        def checked(*args, **kwargs):
            # type: (*Any, **Any) -> Any
            if not self._is_checked and not _is_pytorchs_own_question(name):
                with guard.stopping():
                    self._check()
                if self._chosen.device == "cpu":
                    return getattr(owner, name)(*args, **kwargs)
            return (inner if is_old() else plain)(*args, **kwargs)

        wrapping.replace(owner, name, checked)

    def _check(self):
        # type: () -> None
        self._is_checked = True
        self._chosen = guard.choose_again(self._chosen, os.environ)
        if self._chosen.device == "gpu" and not self._is_available():
            if self._chosen.asker:
                raise guard.failed(self._chosen, "torch.cuda.is_available() is false")
            guard.announce_cpu("pytorch", "it finds no card that it can use")
            self._chosen.device = "cpu"
        if self._chosen.device == "cpu":
            _take_the_cpu(self._chosen)
        else:
            guard.driver_starts()

    def _watch_training(self):
        # type: () -> None
        plain, inner = wrapping.behaviours(self._torch.autograd, "backward")

        def backward(*args, **kwargs):
            # type: (*Any, **Any) -> Any
            if not self._is_judged:
                with guard.stopping():
                    self._at_first_backward()
            return (inner if is_old() else plain)(*args, **kwargs)

        wrapping.replace(self._torch.autograd, "backward", backward)

    def _cards_in_use(self):
        # type: () -> List[int]
        cuda = self._torch.cuda
        used = [
            card
            for card in range(cuda.device_count() if cuda._initialized else 0)
            if cuda.max_memory_allocated(card)
        ]
        if used:
            guard.record_cards("pytorch", used)
        return used

    def _left_on_the_cpu(self):
        # type: () -> Optional[Refusal]
        """Return the refusal if a GPU was asked for. Otherwise say that the CPU computes."""
        if self._chosen.asker and not job.may_leave_gpu(os.environ):
            return self._chosen.refusal(_NOT_MOVED, _CURE)
        guard.announce_cpu("pytorch", "%s. %s" % (_NOT_MOVED, _CURE.rstrip(".")))
        guard.record_cpu("pytorch")
        return None

    def _at_first_backward(self):
        # type: () -> None
        self._is_judged = True
        refusal = self._chosen.device == "gpu" and not self._cards_in_use() and self._left_on_the_cpu()
        if refusal:
            raise refusal

    def _has_computed(self):
        # type: () -> bool
        """Tell whether the process has a model. One that only prepares data needs no GPU."""
        return any(issubclass(type(one), self._torch.nn.Parameter) for one in gc.get_objects())

    def _at_exit(self):
        # type: () -> None
        """Record every card that was used, and judge code that never trains."""
        if os.getpid() != self._process or self._chosen.device == "cpu" or self._cards_in_use():
            return
        # Python sets last_value when it prints a traceback. A launcher leaves the GPU to its children.
        if self._is_judged or hasattr(sys, "last_value") or journal.names_a_gpu() or not self._has_computed():
            return
        refusal = self._left_on_the_cpu()
        if refusal:
            journal.refusal(refusal)
            guard.fail_after_exit(refusal)


def _is_pytorchs_own_question(name):
    # type: (str) -> bool
    """PyTorch asks for the cards as it loads its own parts, which may be before the script names its card."""
    return name in ("is_available", "device_count") and not is_old(3)
