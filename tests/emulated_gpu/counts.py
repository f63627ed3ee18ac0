"""Reads the emulated GPU's counters, in a container that has it. It runs on Python 2.7 too."""

import ctypes
import re
from collections import Counter
from contextlib import contextmanager

# A call belongs to the first kind that fits it.
KINDS = [
    ("launches", r"cu(da)?LaunchKernel|cuMemset"),
    ("library calls", r"cublas([SD][a-z]|Gemm)|cudnn(?!Get|Find).*(Forward|Backward|Tensor$|Execute)"),
    ("waits", r"cu(da)?(Ctx|Stream|Event|Device)Synchronize|cu(da)?(StreamWaitEvent|EventRecord)"),
    ("copies", r"cu(da)?Memcpy"),
    ("allocations", r"cuMemAlloc|cudaMalloc"),
    ("events made", r"cu(da)?EventCreate"),
    ("other calls", ""),
]
_LIBRARIES = [ctypes.CDLL(name) for name in ("libcuda.so.1", "/emu/libemulated.so")]


def calls():
    """Return how often each function has been called."""
    found = Counter()
    for library in _LIBRARIES:
        names = ctypes.string_at(ctypes.addressof(ctypes.c_char.in_dll(library, "emu_names"))).split()
        for name, count in zip(names, (ctypes.c_uint64 * len(names)).in_dll(library, "emu_calls")):
            found[name.decode()] += count
    return found


def by_kind(counted):
    found = {kind: 0 for kind, _ in KINDS}
    for name, count in counted.items():
        found[next(kind for kind, pattern in KINDS if re.match(pattern, name))] += count
    return found


@contextmanager
def idle():
    """Skip the card's work. What is computed meanwhile is garbage, but the host does as it always does."""
    switches = [ctypes.c_int.in_dll(library, "emu_idle") for library in _LIBRARIES]
    for switch in switches:
        switch.value = 1
    try:
        yield
    finally:
        for switch in switches:
            switch.value = 0
