"""Asks the NVIDIA driver which cards it has. Run as a script, it prints the answer as JSON."""

import ctypes
import json
import os
import re
import signal
import sys

MYPY = False  # It is not imported, since this file also runs as a script.
if MYPY:
    from typing import Any, Dict, Mapping, Optional  # noqa: F401

    # cards: [{name, capability, address, fault}], cuda and driver: the driver's versions, problem: text
    Probe = Dict[str, Any]

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76
_NO_DEVICE = 100
_PATIENCE = 60
_NO_DRIVER = "no NVIDIA driver in the container"


def present(soname="libcuda.so.1"):
    # type: (str) -> bool
    try:
        ctypes.CDLL(soname)
    except OSError:
        return False
    return True


def probe(try_context=False, env=None, is_recorded=True):
    # type: (bool, Optional[Mapping[str, str]], bool) -> Probe
    """List the cards. With `try_context`, also try them in turn until one computes.

    This runs in a separate process, since cuInit would freeze CUDA_VISIBLE_DEVICES and break CUDA in forked
    children.
    """
    if not present():
        return {"cards": [], "problem": _NO_DRIVER}
    import subprocess

    script = os.path.splitext(os.path.abspath(__file__))[0] + ".py"
    command = [sys.executable, "-B", "-E", "-S", script] + ["context"] * try_context
    child = subprocess.Popen(command, stdout=subprocess.PIPE, env=env)
    output = child.communicate()[0].decode("utf-8", "replace")
    if child.returncode:
        how = "hangs" if child.returncode == -signal.SIGALRM else "crashes"
        return {"cards": [], "problem": "the NVIDIA driver %s when asked for its cards" % how, "broken": True}
    answer = json.loads(output.strip().splitlines()[-1])  # type: Probe
    if answer["cards"] and is_recorded:
        from .. import journal

        shown = [{key: card[key] for key in ("name", "capability")} for card in answer["cards"]]
        journal.write("cards", cards=shown, cuda=answer["cuda"], driver=answer["driver"])
    return answer


def version():
    # type: () -> Optional[str]
    """Return the loaded driver's version. Apptainer binds its library under a name without it."""
    places = {"/proc/self/maps": r"/libcuda\.so\.", "/proc/driver/nvidia/version": r"NVRM version:.*? "}
    for path in filter(lambda path: os.access(path, os.R_OK), sorted(places, reverse=True)):
        with open(path, "rb") as stream:
            found = re.search(places[path] + r"(\d{3,}\.[\d.]+)", stream.read().decode("latin-1"))
        if found:
            return found.group(1)
    return None


def _ask(try_context):
    # type: (bool) -> Probe
    if not present():  # the caller had loaded a stub
        return {"cards": [], "problem": _NO_DRIVER}
    cuda = ctypes.CDLL("libcuda.so.1")

    def error(call, code):
        # type: (str, int) -> str
        name = ctypes.c_char_p()
        if hasattr(cuda, "cuGetErrorName"):
            cuda.cuGetErrorName(code, ctypes.byref(name))
        return "%s: %s" % (call, name.value.decode() if name.value else "error %d" % code)

    def number(function, *arguments):
        # type: (Any, *int) -> int
        result = ctypes.c_int()
        function(ctypes.byref(result), *arguments)
        return result.value

    def text(function, device):
        # type: (str, int) -> str
        result = ctypes.create_string_buffer(256)
        if hasattr(cuda, function):
            getattr(cuda, function)(result, len(result), device)
        return result.value.decode("utf-8", "replace")

    code = cuda.cuInit(0)
    if code and code != _NO_DEVICE:
        return {
            "cards": [],
            "problem": "the NVIDIA driver does not start (%s)" % error("cuInit", code),
            "broken": True,
        }
    cards = []
    for index in range(0 if code else number(cuda.cuDeviceGetCount)):
        device = number(cuda.cuDeviceGet, index)
        capability = [
            number(cuda.cuDeviceGetAttribute, a, device) for a in (_CAPABILITY_MAJOR, _CAPABILITY_MINOR)
        ]
        cards.append({"name": text("cuDeviceGetName", device), "capability": "%d.%d" % tuple(capability)})
        cards[-1]["address"] = text("cuDeviceGetPCIBusId", device).lower()
    if not cards:
        return {"cards": [], "problem": "the NVIDIA driver shows no GPU"}
    for index, card in enumerate(cards if try_context else []):
        retain = getattr(cuda, "cuDevicePrimaryCtxRetain", None)
        code = retain(ctypes.byref(ctypes.c_void_p()), number(cuda.cuDeviceGet, index)) if retain else 801
        if not code:
            break
        card["fault"] = error("cuDevicePrimaryCtxRetain", code)
    level = number(cuda.cuDriverGetVersion) if hasattr(cuda, "cuDriverGetVersion") else 0
    cuda_level = "%d.%d" % (level // 1000, level % 1000 // 10) if level else None
    return {"cards": cards, "cuda": cuda_level, "driver": version()}


if __name__ == "__main__":
    signal.alarm(_PATIENCE)
    print(json.dumps(_ask("context" in sys.argv)))
