"""Ranks the candidates for a project's stack. The first criterion on which two differ decides."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dlstrata.ecosystem import compatibility
from dlstrata.frameworks import KERAS_DEFAULT, VERSIONS
from dlstrata.planning import candidates, python_2, version_distance
from dlstrata.planning.candidates import Candidate
from dlstrata.planning.needs import Needs
from dlstrata.project.facts import Declared, Facts
from dlstrata.stacks.loader import StackFile

_SAME_ON_EVERY_STACK = {name for name, one in VERSIONS.items() if one.is_same_on_every_stack}


class Project:
    """What the criteria know of a project."""

    def __init__(
        self,
        facts: Facts,
        needs: Needs,
        declared: Sequence[Declared],
        backend: str | None,
        usual: StackFile | None,
    ) -> None:
        self.needs, self.day = needs, facts.day
        self.backend = backend  # The one that the project points to.
        self.usual = usual  # The whole project's stack, while one script's is chosen.
        self.declared = [one for one in declared if one.name not in _SAME_ON_EVERY_STACK]
        self.has_dated_framework = any(VERSIONS[name].generations for name in needs.frameworks)
        self.is_for_python_2 = python_2.is_needed(facts, needs, declared, facts.day)
        self.is_before_python_39 = bool(facts.day and facts.day < candidates.PYTHON_39) or any(
            package not in {*candidates.OF_A_STACK, "scipy", "h5py"}
            and candidates.ended_before(package, range_, candidates.PYTHON_39)
            for package, range_ in needs.demands
        )


@dataclass(frozen=True)
class Criterion:
    name: str
    winner: str  # What is true of the candidate that it prefers.
    cost: Callable[[Project, Candidate], float]  # Less is better.


@dataclass(frozen=True)
class Decision:
    """Why the chosen stack beat the next best one."""

    criterion: str
    reason: str
    over: str


def _needless_python_2(project: Project, one: Candidate) -> bool:
    is_wanted = project.is_for_python_2 or one.file is project.usual
    return one.has_python_2 and one.file.stack.has_tensorflow_1 and not is_wanted


def _wrong_python(project: Project, one: Candidate) -> bool:
    is_keras_1 = "keras" in project.needs.frameworks and one.versions.get("keras", "2") < "2"
    return one.has_python_2 != (project.is_for_python_2 or (is_keras_1 and one.backend == "theano"))


def _distances(project: Project, one: Candidate) -> list[float]:
    return [
        version_distance.distance(declared, one.versions) for declared in (*project.declared, *one.implied)
    ]


def _years_apart(project: Project, one: Candidate) -> float:
    if not project.has_dated_framework:
        return 0
    return version_distance.years_apart(one.versions, project.day, one.backend)


def _has_other_cuda(project: Project, one: Candidate) -> bool:
    move = one.moves.get("tensorflow")
    return move is not None and compatibility.tensorflow_cuda(move.version) != one.file.stack.cuda


def _pytorch_distance(project: Project, one: Candidate) -> float:
    if one.pytorch is None or one.pytorch.is_real:
        return 0
    major, minor = compatibility.series(one.pytorch.version)
    return major + minor / 100


GPU = Criterion("gpu", "it can use the card", lambda p, c: not c.on_gpu)
CRITERIA = (
    Criterion("requested-packages", "it can have what --packages asks for", lambda p, c: len(c.refused)),
    Criterion(
        "tensorflow-on-python-3",
        "the other is TensorFlow on Python 2.7, which the project does not call for",
        _needless_python_2,
    ),
    Criterion(
        "files-that-load",
        "more of the files that use a framework load on it",
        lambda p, c: len(p.needs.unloadable_without(c.unmet) & p.needs.files_using_framework),
    ),
    Criterion(
        "files-that-run",
        "more of the files that use a framework run on it",
        lambda p, c: len(c.broken & p.needs.files_using_framework),
    ),
    Criterion(
        "named-backend",
        "it runs the code on the backend that the project points to",
        lambda p, c: p.backend not in (None, c.backend),
    ),
    Criterion("other-files", "more of the project's other files run on it", lambda p, c: len(c.broken)),
    Criterion("names-in-use", "it has more of the names that the code uses", lambda p, c: len(c.unmet)),
    Criterion(
        "major-versions",
        "it has more of the declared major versions",
        lambda p, c: sum(distance >= 1 for distance in _distances(p, c)),
    ),
    Criterion(
        "pytorch-not-earlier",
        "the other has no PyTorch as late as the code's",
        lambda p, c: bool(c.pytorch and c.pytorch.is_too_old),
    ),
    Criterion(
        "pytorch-on-python-2",
        "it has the Python 2 that the code was written for, and Python 3 would divide otherwise",
        lambda p, c: c.backend == "pytorch" and p.is_for_python_2 and not c.has_python_2,
    ),
    GPU,
    Criterion(
        "usual-python",
        "it has the same major Python as the rest of the project",
        lambda p, c: p.usual is not None and c.file.stack.python[0] != p.usual.stack.python[0],
    ),
    Criterion("python", "it has the major Python that the code was written for", _wrong_python),
    Criterion("usual-stack", "the rest of the project uses it", lambda p, c: c.file is not p.usual),
    Criterion(
        "default-backend",
        "it runs the code on TensorFlow, which is Keras's default",
        lambda p, c: c.backend != KERAS_DEFAULT,
    ),
    Criterion("pytorch-release", "its PyTorch is the code's own, or nearer to that", _pytorch_distance),
    Criterion(
        "pytorch-stack",
        "it holds PyTorch without Keras",
        lambda p, c: c.backend == "pytorch" and "keras" in c.file.stack.layers,
    ),
    Criterion(
        "minor-versions",
        "its versions are nearer to the declared ones",
        lambda p, c: round(sum(_distances(p, c)), 2),
    ),
    Criterion("date", "its framework is nearer to the code's date", _years_apart),
    Criterion(
        "wheels",
        "the other has Python 3.9, for which the packages of the code's day have no wheels",
        lambda p, c: p.is_before_python_39 and c.file.stack.python == "3.9",
    ),
    Criterion("no-bridge", "it needs no bridge", lambda p, c: c.bridged),
    Criterion("own-tensorflow", "its own TensorFlow suits the code", lambda p, c: "tensorflow" in c.moves),
    Criterion("tensorflow-cuda", "it has the CUDA that the chosen TensorFlow was built for", _has_other_cuda),
    Criterion(
        "own-keras",
        "the other is for Python 2.7, and would need another Keras than its own",
        lambda p, c: "keras" in c.moves and c.has_python_2,
    ),
    Criterion("default-stack", "it is the default stack of its CUDA", lambda p, c: not c.file.stack.default),
)
TIE = Criterion("order", "nothing else tells them apart, and `invoke stacks` lists it first", lambda p, c: 0)


class Ranking:
    def __init__(self, project: Project, options: Sequence[Candidate]) -> None:
        self._rows = [({rule: rule.cost(project, one) for rule in CRITERIA}, one) for one in options]

    def best(self, ignoring: Criterion | None = None) -> Candidate:
        return self._sorted(ignoring)[0][1]

    def best_on_gpu(self) -> Candidate | None:
        backend = self.best().backend
        return next((one for _, one in self._sorted(None) if one.on_gpu and one.backend == backend), None)

    def decision(self) -> Decision | None:
        (costs, best), *others = self._sorted(None)
        for other_costs, other in others:
            if other.file is not best.file:
                deciding = next((rule for rule in CRITERIA if costs[rule] != other_costs[rule]), TIE)
                return Decision(deciding.name, deciding.winner, other.file.stack.name)
        return None

    def _sorted(self, ignoring: Criterion | None) -> list[tuple[dict[Criterion, float], Candidate]]:
        return sorted(self._rows, key=lambda row: [row[0][rule] for rule in CRITERIA if rule is not ignoring])
