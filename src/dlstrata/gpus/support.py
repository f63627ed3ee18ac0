"""Which cards each backend of a stack serves, derived from the measurements in its lock."""

from collections.abc import Iterable
from typing import Literal

from dlstrata.ecosystem import compatibility, pytorch
from dlstrata.frameworks import FRAMEWORKS
from dlstrata.stacks.features import chosen_layers
from dlstrata.stacks.lockfile import DeviceCode, Lock, versions
from dlstrata.stacks.schema import Stack
from dlstrata.versions import numeric

Support = Literal["native", "jit", "unsafe"]

# The compute capabilities of x86-64 cards.
FAMILIES = {
    "2.0": "Fermi",
    "2.1": "Fermi",
    "3.0": "Kepler",
    "3.5": "Kepler",
    "3.7": "Kepler",
    "5.0": "Maxwell",
    "5.2": "Maxwell",
    "6.0": "Pascal",
    "6.1": "Pascal",
    "7.0": "Volta",
    "7.5": "Turing",
    "8.0": "Ampere",
    "8.6": "Ampere",
    "8.9": "Ada",
    "9.0": "Hopper",
    "10.0": "Blackwell",
    "10.3": "Blackwell",
    "12.0": "Blackwell",
}

_BRANCH_WIDTH = 5  # Windows, whose driver WSL2 reports, numbers the later releases of 470 up to 475.
# The first and the last branch of NVIDIA's Linux driver that serves a card. 0 stands for no limit.
_DRIVERS = {
    **dict.fromkeys(["2.0", "2.1"], (0, 390)),
    **dict.fromkeys(["3.0", "3.5", "3.7"], (0, 470)),
    **dict.fromkeys(["5.0", "5.2", "6.0", "6.1"], (0, 580)),
    "7.0": (384, 580),
    "7.5": (410, 0),
    "8.0": (450, 0),
    "8.6": (455, 0),
    **dict.fromkeys(["8.9", "9.0"], (520, 0)),
    **dict.fromkeys(["10.0", "10.3", "12.0"], (570, 0)),
}


def nvrtc_targets(stack: Stack, lock: Lock) -> list[str]:
    """Return the targets that NVRTC accepted. A stack that needs --base has no toolkit, and declares them."""
    return next((p.gpu.nvrtc for p in lock.packages if p.gpu and p.gpu.nvrtc), stack.architectures)


def judge(capability: str, libraries: Iterable[DeviceCode], targets: list[str], compiles: bool) -> Support:
    """Tell how the libraries serve a card. `compiles` marks a backend that builds its kernels with NVRTC."""
    card, known = numeric(capability), [numeric(target) for target in targets]
    # Old PTX does load on a newer card, but users report NaNs and wrong output there.
    if not known or not min(known) <= card <= max(known) or (compiles and card not in known):
        return "unsafe"
    verdict: Support = "native"
    for library in libraries:
        if any(sass[0] == card[0] and sass <= card for sass in map(numeric, library.sass)):
            continue
        if not any(numeric(ptx) <= card for ptx in library.ptx):
            return "unsafe"
        verdict = "jit"
    return verdict


def lacks_gpu_code(stack: Stack, lock: Lock, backend: str) -> bool:
    """Tell whether a moved version keeps a backend on the CPU: TensorFlow's own, or Theano's NumPy."""
    if backend == "theano":
        numpy = {p.use: p.version for p in lock.packages if p.name == "numpy"}
        return "moved" in numpy and not compatibility.suits_pygpu(numpy["moved"], numpy["install"])
    if not FRAMEWORKS[backend].has_cpu_build or (stack.bridged and backend == "tensorflow"):
        return False
    return any(p.name == backend and p.gpu and not p.gpu.libraries for p in lock.packages)


def own_wheel(lock: Lock, backend: str) -> pytorch.Wheel | None:
    """Return the locked release of a backend that brings its own CUDA."""
    version = versions(lock.packages, backend).get(backend) if FRAMEWORKS[backend].has_own_cuda else None
    return pytorch.wheel(version) if version else None


def of_wheel(wheel: pytorch.Wheel | None) -> dict[str, Support]:
    code = [DeviceCode(sass=wheel.sass, ptx=wheel.ptx)] if wheel else []
    targets = [wheel.sass[0], wheel.newest_card] if wheel else []
    return {card: judge(card, code, targets, False) for card in FAMILIES}


def support(stack: Stack, lock: Lock) -> dict[str, dict[str, Support]]:
    """Return a verdict for each backend and compute capability."""
    targets = nvrtc_targets(stack, lock)
    table = {}
    for backend in stack.backends:
        framework = FRAMEWORKS[backend]
        if framework.has_own_cuda:
            table[backend] = of_wheel(own_wheel(lock, backend))
            continue
        libraries = [
            code
            for package in lock.in_layers(chosen_layers([backend]))
            if package.gpu
            for name, code in package.gpu.libraries.items()
            if name.startswith(framework.deciding_libraries)
        ]
        known = [] if lacks_gpu_code(stack, lock, backend) else targets
        table[backend] = {
            card: judge(card, libraries, known, framework.compiles_kernels) for card in FAMILIES
        }
    return table


def describe(verdicts: dict[str, Support]) -> str:
    """Summarise the verdicts, as in `3.5-7.0, JIT 7.5`."""
    runs: list[tuple[Support, list[str]]] = []
    for card, verdict in verdicts.items():
        if runs and runs[-1][0] == verdict:
            runs[-1][1].append(card)
        else:
            runs.append((verdict, [card]))
    spans = [
        ("JIT " if verdict == "jit" else "") + "-".join(dict.fromkeys([cards[0], cards[-1]]))
        for verdict, cards in runs
        if verdict != "unsafe"
    ]
    return ", ".join(spans) or "none"


def is_dropped(capability: str | None, driver: str) -> bool:
    last = _DRIVERS.get(capability or "", (0, 0))[1]
    return bool(last) and numeric(driver)[0] > last + _BRANCH_WIDTH


def driver_problem(capability: str | None, driver: str | None) -> str | None:
    """Return why a driver cannot drive a card, with the cure."""
    if not driver or capability not in _DRIVERS:
        return None
    first, last = _DRIVERS[capability]
    if is_dropped(capability, driver):
        return f"NVIDIA's drivers for {FAMILIES[capability]} end at {last}. Install driver {last}"
    return f"it needs driver {first} or newer. Install that" if numeric(driver)[0] < first else None
