"""What the hooks share: the choice of device, and the way out when it cannot be kept."""

import ctypes
import glob
import os
import sys
from contextlib import contextmanager

from ...common import MYPY, choice, driver, manifest, notices
from ...common.errors import Refusal, say

if MYPY:
    from typing import Dict, Iterator, Optional  # noqa: F401

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# What each imported framework was given.
CHOICES = {}  # type: Dict[str, choice.Choice]


@contextmanager
def stopping():
    # type: () -> Iterator[None]
    """Ends the process on a refusal. An exception would not do: old scripts catch everything, and go on."""
    try:
        yield
    except Refusal as refusal:
        sys.stdout.flush()
        say(str(refusal))
        if "ipykernel" in sys.modules:  # a dead kernel would not show the reason
            raise
        os._exit(refusal.status)


def choose(framework=None):
    # type: (Optional[str]) -> choice.Choice
    chosen = choice.choose(manifest.load(), os.environ, driver.probe, framework)
    notices.announce(chosen.notices)
    if framework:
        CHOICES[framework] = chosen
        _keep_freed_memory()
    return chosen


def _keep_freed_memory():
    # type: () -> None
    """glibc gives each step's arrays back to the kernel, and a third of the next step is page faults."""
    if not any(name.startswith("MALLOC_") or name == "GLIBC_TUNABLES" for name in os.environ):
        mallopt = ctypes.CDLL("libc.so.6").mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # the most that it takes
        mallopt(_M_TRIM_THRESHOLD, 512 << 20)


def load_driver_stubs(framework):
    # type: (str) -> None
    """GPU wheels need the driver just to import. A stub is loaded only where the real library is missing."""
    for stub in glob.glob("/opt/dlstrata/stubs/%s/*" % framework):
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
