"""Works out how each stack and backend would serve the code, once its pins have moved to suit it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date

from dlstrata.ecosystem import api, companions, compatibility, pytorch
from dlstrata.ecosystem.compatibility import fits
from dlstrata.frameworks import BACKENDS
from dlstrata.gpus import verdicts
from dlstrata.gpus.cards import Gpus
from dlstrata.planning import select_pytorch, tensorflow_helper
from dlstrata.planning.needs import Needs
from dlstrata.planning.pytorch_origin import Origin
from dlstrata.planning.select_versions import Limits, Move, VersionPreferences
from dlstrata.project import knowledge
from dlstrata.project.facts import Declared, Demand, Facts
from dlstrata.stacks import lockfile
from dlstrata.stacks.loader import StackFile
from dlstrata.stacks.lockfile import Lock

# A demand for any other package is met by adding the version that it needs.
OF_A_STACK = {"python", "nvcc", "keras", "numpy", "pymc3", *BACKENDS, *knowledge.UNSERVED}
PYTHON_39 = date(2020, 10, 5)


@dataclass(frozen=True)
class Asked:
    """What the user's options say about versions."""

    packages: Sequence[Declared] = ()
    kept: frozenset[str] = frozenset()  # The pins that --without keeps as they are.
    gpu_mode: bool = False
    held_pytorch: str | None = None


@dataclass(frozen=True)
class Candidate:
    file: StackFile
    backend: str
    held: Mapping[str, str]  # The stack's own versions.
    moves: Mapping[str, Move]
    versions: Mapping[str, str]  # Those after the moves.
    unmet: list[Demand]
    refused: list[Declared]  # The requirements of --packages that this stack cannot satisfy.
    broken: set[str]  # The files that do not load there, or fail.
    on_gpu: bool
    bridged: bool
    has_gpu_wheel: bool  # Whether a moved TensorFlow is a build for the GPU.
    implied: Sequence[Declared]  # The versions of frameworks that packages such as Sonnet point to.
    pytorch: select_pytorch.Pick | None = None
    helper: tensorflow_helper.Helper | None = None

    @property
    def has_python_2(self) -> bool:
        return self.file.stack.python.startswith("2.")


def of(
    facts: Facts,
    needs: Needs,
    stacks: Sequence[tuple[StackFile, Lock]],
    gpus: Gpus,
    backend: str | None,
    cpu_only: bool,
    asked: Asked,
    origin: Origin,
) -> list[Candidate]:
    preferences = VersionPreferences(facts, needs, asked.packages)
    # The pins in a user's own stack are deliberate, so only --packages moves them.
    only_given = VersionPreferences(Facts(), Needs(Facts(), needs.graph, None), asked.packages)
    pairs = [(one, name) for one in stacks for name in one[0].stack.backends if backend in (None, name)]
    if "pytorch" not in needs.frameworks:
        pairs = [pair for pair in pairs if pair[1] != "pytorch"] or pairs
    return [
        _candidate(
            needs,
            preferences if file.shipped else only_given,
            file,
            lock,
            name,
            gpus,
            cpu_only,
            asked,
            origin,
        )
        for (file, lock), name in pairs
    ]


def ended_before(package: str, range_: str, day: date) -> bool:
    """Tell whether only releases from before a day are in the range."""
    companion = companions.table().get(package)
    releases = [(one.version, one.day) for one in companion.releases] if companion else api.releases(package)
    return all(came < day for version, came in releases if fits(version, range_))


def unmet_demands(needs: Needs, versions: Mapping[str, str]) -> list[Demand]:
    return [demand for demand in needs.demands if _is_unmet(demand, needs, versions)]


def _is_unmet(demand: Demand, needs: Needs, versions: Mapping[str, str]) -> bool:
    name, range_ = demand
    if all(place.text in knowledge.ONLY_SIGNS for place in needs.demands[demand]):
        return False
    # PyTorch code gets Python 3.9 only for the card's sake, which must not cost it a package.
    if versions["python"] == "3.9" and "torch" in versions and not name.startswith(("torch", "tensorflow")):
        if needs.is_restored(demand, "3.9"):
            return False
        if name not in versions and api.releases(name):
            return ended_before(name, range_, PYTHON_39)
    return not fits(versions[name], range_) if name in versions else name in OF_A_STACK


def _candidate(
    needs: Needs,
    preferences: VersionPreferences,
    file: StackFile,
    lock: Lock,
    backend: str,
    gpus: Gpus,
    cpu_only: bool,
    asked: Asked,
    origin: Origin,
) -> Candidate:
    stack, held = file.stack, _held(needs, file, lock, backend)
    chosen = helper = None
    refused: list[Declared] = []
    if "pytorch" in stack.layers and (backend == "pytorch" or "pytorch" in needs.frameworks):
        chosen, refused = _pytorch(needs, file, lock, gpus, cpu_only, asked, origin)
        # The names in use are judged by the release whose behaviour the code gets.
        held |= {"pytorch": chosen.version, "torch": chosen.version if chosen.is_too_old else origin.version}
        if "tensorflow" not in stack.layers and (helper := tensorflow_helper.choose(needs, stack.python)):
            held["tensorflow"] = helper.behaves_as
    if chosen and backend == "pytorch":
        on_gpu = bool(chosen.usable) or cpu_only or not gpus.cards
    else:
        on_gpu = verdicts.judge(file, lock, gpus).problem(backend) is None
    bridged = stack.bridged and backend == "tensorflow"
    if bridged and gpus.cards and (cpu_only or needs.eager):
        on_gpu = False
    limits = Limits(stack.python, asked.kept | ({"tensorflow"} if stack.bridged or helper else set()))
    if (gpus.cards or asked.gpu_mode) and on_gpu and not cpu_only:
        limits = replace(limits, cuda=stack.cuda, uses_pygpu=backend == "theano")
    used = {backend, *(name for name, _ in needs.demands)}
    moves = preferences.moves({n: v for n, v in held.items() if n in used or n not in BACKENDS}, limits)
    versions = held | {name: move.version for name, move in moves.items()}
    has_gpu_wheel = False
    if "tensorflow" in moves:
        has_gpu_wheel = (
            limits.cuda is not None and compatibility.tensorflow_cuda(versions["tensorflow"]) == stack.cuda
        )
        on_gpu &= has_gpu_wheel or not gpus.cards or backend != "tensorflow"
    if limits.uses_pygpu and gpus.cards:
        on_gpu &= compatibility.suits_pygpu(versions["numpy"], held["numpy"])
    unmet = unmet_demands(needs, versions)
    refused += [
        one
        for one in preferences.given
        if one.name in versions.keys() - {"torch"} and not fits(versions[one.name], one.specifier)
    ]
    broken = needs.broken_by(unmet)
    return Candidate(
        file,
        backend,
        held,
        moves,
        versions,
        unmet,
        refused,
        broken,
        on_gpu,
        bridged,
        has_gpu_wheel,
        preferences.implied,
        chosen,
        helper,
    )


def _pytorch(
    needs: Needs, file: StackFile, lock: Lock, gpus: Gpus, cpu_only: bool, asked: Asked, origin: Origin
) -> tuple[select_pytorch.Pick, list[Declared]]:
    """Return the stack's choice of PyTorch, and the requirements of --packages that it goes against."""
    given = [one for one in asked.packages if one.name == "torch" and one.specifier]
    is_fixed = "torch" in asked.kept or not (file.shipped or given)
    fixed = lockfile.versions(lock.packages, "pytorch").get("pytorch") if is_fixed else None
    if given and not fits(origin.version, given[0].specifier):  # --pytorch names an earlier behaviour.
        fixed = select_pytorch.requested(given[0].specifier, file.stack.python) or fixed
    fixed = asked.held_pytorch or fixed
    chosen = select_pytorch.pick(origin, needs, file.stack.python, fixed, bool(given), gpus, cpu_only)
    # A release that no index has can only be imitated.
    served = [chosen.version] if pytorch.wheel(origin.version) else [chosen.version, origin.version]
    return chosen, [one for one in given if not any(fits(version, one.specifier) for version in served)]


def _held(needs: Needs, file: StackFile, lock: Lock, backend: str) -> dict[str, str]:
    """Return the versions that the code would find on the stack."""
    held = {
        name: lockfile.versions(lock.packages, name)[name]
        for name in file.stack.backends
        if name != "pytorch"
    }
    held |= lockfile.versions(lock.packages, backend) | {"python": file.stack.python}
    if backend == "pytorch" and "keras" in file.stack.layers:  # The image holds Keras for its other backend.
        held = lockfile.versions(lock.packages, file.stack.backends[0]) | held
    held.pop("lasagne", None)  # It is added as a package, in whichever version the code needs.
    if not needs.imports("pymc3"):
        held.pop("pymc3", None)
    elif "pymc3" in held:
        held["pandas"] = lockfile.importable(lock.packages)["pandas"].version
    # The extra is made for TensorFlow's ops, and must not draw Theano code to that backend.
    is_theano_code = "theano" in needs.frameworks and "tensorflow" not in needs.frameworks
    if backend == "tensorflow" and "nvcc" in file.stack.layers and not is_theano_code:
        held["nvcc"] = file.stack.cuda
    return held
