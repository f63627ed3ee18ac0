"""Whether a backend of this image may use the cards that the driver reports."""

from .. import MYPY
from . import cures, job

if MYPY:
    from typing import Mapping, Optional, Sequence, Tuple  # noqa: F401

    from ..manifest import Manifest  # noqa: F401
    from .driver import Probe  # noqa: F401


class Obstacle(object):
    def __init__(self, cause, cure):
        # type: (str, str) -> None
        self.cause, self.cure = cause, cure


def numeric(version):
    # type: (str) -> Tuple[int, ...]
    return tuple(int(part) for part in version.split("."))


def hidden(env):
    # type: (Mapping[str, str]) -> bool
    if job.CARDS in env:
        return not job.places(env.get(job.VISIBLE), job.cards(env))[0]
    visible = env.get("CUDA_VISIBLE_DEVICES")
    return visible is not None and visible.strip().lower() in ("", "-1", "none", "nodevfiles")


def toolkit(backend, manifest):
    # type: (str, Manifest) -> Manifest
    """Return the table with the backend's `cuda` and `driver`. PyTorch brings its own CUDA."""
    found = manifest.get("own_cuda", {}).get(backend, manifest)  # type: Manifest
    return found


def first_usable(backend, probe, manifest, env):
    # type: (str, Probe, Manifest, Mapping[str, str]) -> int
    """Return the first card that the backend can use.

    If there is none, return 0, so that its fault is reported.
    """
    indices = range(len(probe["cards"]))
    return next((index for index in indices if not obstacle(backend, [index], probe, manifest, env)), 0)


def obstacle(backend, indices, probe, manifest, env):
    # type: (str, Sequence[int], Probe, Manifest, Mapping[str, str]) -> Optional[Obstacle]
    """Return why the backend cannot use the cards with these indices, or None if it can."""
    cards = probe["cards"]
    if not manifest.get("has_cuda", True):
        return Obstacle("this image was built without CUDA", cures.add_cuda(env))
    if cards and backend in manifest.get("cpu_only", ()):
        if backend == "theano":
            cause = "Theano's GPU back end does not load with this image's NumPy %s" % manifest["other_numpy"]
            return Obstacle(cause, "If the code runs on NumPy 1.16, add --packages numpy==1.16.2.")
        cause = "this image has the CPU build of %s %s" % (backend, manifest["versions"][backend][backend])
        return Obstacle(cause, "If the code runs on a later version, ask for that one with --packages.")
    if probe.get("broken"):
        return Obstacle(probe["problem"], cures.mend_driver(env))
    if not cards:
        return Obstacle(probe["problem"], cures.give_gpu(env))
    if max(indices) >= len(cards):
        return Obstacle("there is no cuda%d" % max(indices), "The last card is cuda%d." % (len(cards) - 1))
    own = toolkit(backend, manifest)
    if probe.get("cuda") and numeric(probe["cuda"]) < numeric(own.get("driver_cuda", own["cuda"])):
        cause = "the driver supports CUDA %s, and this image has %s" % (probe["cuda"], own["cuda"])
        return Obstacle(cause, cures.newer_driver(env, own["driver"]))
    used = [cards[index] for index in indices]
    # Theano touches only the cards that it is given. The others may use any that they see.
    support, reached = manifest["support"][backend], used if backend == "theano" else cards
    unsafe = [card for card in reached if support.get(card["capability"], "unsafe") == "unsafe"]
    if unsafe and env.get("DLSTRATA_ALLOW_UNSAFE_GPU") != "1":
        name, capability = unsafe[0]["name"], unsafe[0]["capability"]
        cause = "%s on CUDA %s cannot safely use %s (compute %s)" % (
            backend,
            own["cuda"],
            name,
            capability,
        )
        option = manifest["alternatives"][backend].get(capability)
        cure = (
            cures.suit_card(env, capability, option) if option else "No stack runs %s on that card." % backend
        )
        if len(unsafe) < len(cards):
            cure += " CUDA_VISIBLE_DEVICES can pick another card."
        return Obstacle(
            cause, cure + " DLSTRATA_ALLOW_UNSAFE_GPU=1 runs it anyway, perhaps with wrong numbers."
        )
    for card in used:
        if "fault" in card:
            cause = "%s does not compute (%s)" % (card["name"], card["fault"])
            cure = "Check with nvidia-smi on the host that it is healthy, and has memory free."
            return Obstacle(cause, cure + " CUDA_VISIBLE_DEVICES can pick another card." * (len(cards) > 1))
    return None


def cpu_name():
    # type: () -> str
    with open("/proc/cpuinfo") as lines:
        return next((line.split(":", 1)[1].strip() for line in lines if line.startswith("model name")), "CPU")
