"""Whether a backend of this image may use the cards that the driver reports."""

from . import MYPY

if MYPY:
    from typing import Mapping, Optional, Tuple  # noqa: F401

    from .driver import Probe  # noqa: F401
    from .manifest import Manifest  # noqa: F401


class Obstacle(object):
    def __init__(self, cause, cure):
        # type: (str, str) -> None
        self.cause, self.cure = cause, cure


def numeric(version):
    # type: (str) -> Tuple[int, ...]
    return tuple(int(part) for part in version.split("."))


def hidden(env):
    # type: (Mapping[str, str]) -> bool
    visible = env.get("CUDA_VISIBLE_DEVICES")
    return visible is not None and visible.strip().lower() in ("", "-1", "none", "nodevfiles")


def obstacle(backend, index, probe, manifest, env):
    # type: (str, Optional[int], Probe, Manifest, Mapping[str, str]) -> Optional[Obstacle]
    """`index` is the card that Theano was given; the other backends may use any that they see."""
    cards = probe["cards"]
    if probe.get("broken"):
        return Obstacle(probe["problem"], "Check nvidia-smi on the host; after a driver upgrade, reboot.")
    if not cards:
        return Obstacle(probe["problem"], "Start it with `docker run --gpus all` (NVIDIA Container Toolkit).")
    if index is not None and index >= len(cards):
        return Obstacle("there is no cuda%d" % index, "The last card is cuda%d." % (len(cards) - 1))
    if probe.get("cuda") and numeric(probe["cuda"]) < numeric(manifest["cuda"]):
        cause = "the driver supports CUDA %s, and this image has %s" % (probe["cuda"], manifest["cuda"])
        return Obstacle(cause, "Install NVIDIA driver %s or newer on the host." % manifest["driver"])
    used = cards if index is None else [cards[index]]
    unsafe = [
        card for card in used if manifest["support"][backend].get(card["capability"], "unsafe") == "unsafe"
    ]
    if unsafe and env.get("DLSTRATA_ALLOW_UNSAFE_GPU") != "1":
        name, capability = unsafe[0]["name"], unsafe[0]["capability"]
        cause = "%s on CUDA %s cannot safely use %s (compute %s)" % (
            backend,
            manifest["cuda"],
            name,
            capability,
        )
        option = manifest["alternatives"][backend].get(capability)
        cure = "Use: invoke build %s." % option if option else "No stack runs %s on that card." % backend
        if len(unsafe) < len(cards):
            cure += " CUDA_VISIBLE_DEVICES can pick another card."
        return Obstacle(
            cause, cure + " DLSTRATA_ALLOW_UNSAFE_GPU=1 runs it anyway, perhaps with wrong numbers."
        )
    for card in used:
        if "fault" in card:
            cause = "%s does not compute (%s)" % (card["name"], card["fault"])
            return Obstacle(
                cause, "Check with nvidia-smi on the host that it is healthy, and has memory free."
            )
    return None


def cpu_name():
    # type: () -> str
    with open("/proc/cpuinfo") as lines:
        return next((line.split(":", 1)[1].strip() for line in lines if line.startswith("model name")), "CPU")
