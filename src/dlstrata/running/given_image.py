"""Plans a command for an image that exists already, as on a cluster, where nothing can be built."""

import json
import os
import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache

from dlstrata.ecosystem.compatibility import fits
from dlstrata.errors import BadInput
from dlstrata.escaping import one_line
from dlstrata.frameworks import KERAS_BACKENDS
from dlstrata.gpus.cards import Gpus, card_named
from dlstrata.paths import HOME
from dlstrata.planning import inputs, planner, saved_stack
from dlstrata.planning import request as requests
from dlstrata.planning.plan import NoStack, Plan, requirement
from dlstrata.planning.request import Request
from dlstrata.progress import Progress
from dlstrata.project.facts import Import
from dlstrata.project.scan import scan as scan_project
from dlstrata.runners.interface import ENTRYPOINT
from dlstrata.running import standalone
from dlstrata.running.standalone import Description
from dlstrata.stacks import catalog
from dlstrata.stacks.loader import StackFile
from dlstrata.stacks.lockfile import without_device

_EXPORT = "Make an image for it: invoke export --project DIR --output NAME.sif -- COMMAND"
_SET_UP_FIRST = f'sh -c "$1" >&2 && shift && exec {ENTRYPOINT} "$@"'


@dataclass(frozen=True)
class GivenImage:
    name: str
    id: str
    labels: Mapping[str, str]
    packages: bytes  # Its own list of what was locked.
    held: Mapping[str, list[str]]  # Some packages are there in several versions, each for its backend.
    versions: Mapping[str, Mapping[str, str]]  # Those that each backend imports.
    python: str
    has_cuda: bool
    has_fast: bool = True

    @property
    def extras(self) -> list[str]:
        return self.labels.get("dlstrata.extras", "").split(",")

    @property
    def stack(self) -> str:
        """A project's own stack goes by the name of the shipped one that it extends."""
        made_for = standalone.describe(self.labels)
        return (made_for.stack if made_for else None) or self.labels["dlstrata.stack"]

    def imported(self, backend: str) -> dict[str, str]:
        last = {name: versions[-1] for name, versions in self.held.items()}
        return last | dict(self.versions.get(backend, {})) | {"python": self.python}


def examine(name: str, id: str, labels: Mapping[str, str], read: Callable[[str], bytes | None]) -> GivenImage:
    packages = read("/opt/dlstrata/packages.json") or b""
    held: dict[str, list[str]] = {}
    try:
        manifest = json.loads(read("/opt/dlstrata/manifest.json") or b"")
        for package in json.loads(packages):
            held.setdefault(without_device(package["name"].lower()), []).append(str(package["version"]))
        has_cuda = manifest.get("has_cuda", True)
        has_fast = read("/opt/dlstrata/lib/dlstrata_runtime/devices/fast.py") is not None
        return GivenImage(
            name, id, labels, packages, held, manifest["versions"], manifest["python"], has_cuda, has_fast
        )
    except (ValueError, LookupError, TypeError, AttributeError):
        raise BadInput(f"{name} does not say what it holds. Export or publish the image again.") from None


def plan(request: Request, image: GivenImage, gpus: Gpus, progress: Progress) -> Plan:
    """Plan as the image was planned, so that the command gets the settings that it would get under Docker."""
    made_for = standalone.describe(image.labels)
    _check_options(request, image, made_for)
    if inputs.variables(request).get("DLSTRATA_FAST") == "1" and not image.has_fast:
        raise BadInput(f"{image.name} is from a release that has no --fast. Export or publish it again.")
    shipped = {file.stack.name: file for file in catalog.shipped()}
    if made_for:
        gpus = Gpus(tuple(map(card_named, made_for.cards)))
        # A copy of the project may have lost its git history and its files' times.
        request = replace(
            request,
            as_of=request.as_of or (None if saved_stack.exists(request) else made_for.as_of),
            channels=request.channels or made_for.channels,
            pytorch=request.pytorch or made_for.pytorch,
            mode=request.mode or made_for.mode,
            workdir=_workdir(request, made_for.workdir),
            setup=[*made_for.setup, *request.setup],
        )
    request = replace(request, packages=_kept_pins(request, image, made_for), base=None)
    request = replace(request, held_pytorch=image.versions.get("pytorch", {}).get("pytorch"))
    made = _on_its_stack(request, shipped.get(image.stack), image, gpus, progress)
    for warning in (*made.selection.warnings, *_check_contents(made, image, made_for)):
        progress.note(one_line(f"warning: {warning}"))
    command, environment = made.container.command, dict(made.container.environment)
    for setup in reversed(made.selection.setup):
        if not _is_set_up(setup.command, made, made_for):
            progress.note(
                one_line(f"The image lacks this setup, so it runs before the command: {setup.command}")
            )
            command = ("sh", "-c", _SET_UP_FIRST, "sh", setup.command, *command)
    if made_for:  # Those cards were another machine's, and the image's own .theanorc may be stale.
        own = {**request.host_environment, **inputs.variables(request)}
        for variable in {"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"} & environment.keys():
            environment.pop(variable)
            environment.update({variable: own[variable]} if variable in own else {})
        environment.setdefault("THEANORC", f"{HOME}/.theanorc")
    return replace(made, container=replace(made.container, command=command, environment=environment))


def _workdir(request: Request, own: str) -> str:
    """Return the image's own folder if the command names a file there, and none at the project's top."""

    def has_its_files(folder: str) -> bool:
        paths = (request.project / folder / word for word in request.command if word[:1] != "/")
        return any(map(os.path.isfile, paths))

    return (
        own if request.workdir == "." and has_its_files(own) and not has_its_files(".") else request.workdir
    )


def _on_its_stack(
    request: Request, own: StackFile | None, image: GivenImage, gpus: Gpus, progress: Progress
) -> Plan:
    scan = cache(scan_project)

    def make(asked: Request) -> Plan:
        return planner.make(inputs.read(asked, gpus, scan=scan))

    if own and not (request.stack or saved_stack.exists(request)):
        # Python 2's division, say, runs on Python 3 and gives other numbers.
        try:
            best = make(request)
        except (NoStack, BadInput):  # The plan for the image's own stack tells what is wrong, if anything is.
            best = None
        if best and best.sources and _differs(best, own):
            raise BadInput(
                f"This code is for {best.selection.stack_name}, and {image.name} is {own.stack.name}. "
                f"{_EXPORT}\nTo run it there anyway, add: {own.option}"
            )
        request = replace(request, stack=own)
    made = make(request)
    if (backend := made.selection.backend) in image.versions:
        return made
    other = next((name for name in KERAS_BACKENDS if name in image.versions), "")
    made = make(replace(request, host_environment={"KERAS_BACKEND": other, **request.host_environment}))
    if "keras" in (one.name.partition(".")[0] for one in _imports(made)) and made.selection.backend == other:
        progress.note(f"warning: {image.name} lacks {backend}, so Keras computes on {other}.")
    return made


def _differs(best: Plan, own: StackFile) -> bool:
    other_major, other_python = catalog.difference(best.selection.image.file.stack, own.stack, "tensorflow")
    return other_python or (other_major and any(one.name.startswith("tensorflow") for one in _imports(best)))


def _imports(made: Plan) -> Iterator[Import]:
    return (one for source in made.sources for one in source.imports)


def _is_set_up(command: str, made: Plan, made_for: Description | None) -> bool:
    if not made_for or command not in made_for.setup:
        return False
    return all((found := made.container.on_host(path)) and found.exists() for path in made_for.setup[command])


def _has(image: GivenImage, backend: str | None, name: str, specifier: str) -> bool:
    name = without_device(name)
    imported = image.versions.get(backend or "", {}).get(name)
    return any(fits(version, specifier) for version in ([imported] if imported else image.held.get(name, ())))


def _kept_pins(request: Request, image: GivenImage, made_for: Description | None) -> list[str]:
    """Return the user's packages as ranges. Their wheels and repositories may not be on this machine."""
    earlier = [text for text in (made_for.packages if made_for else ()) if not set(text) & set("/@")]
    ranges = replace(request, packages=[text for text in earlier if not text.endswith(".whl")])
    found = {one.name: one for one in (*requests.packages(ranges), *requests.packages(request))}
    return [one.name + one.specifier for one in found.values() if not one.origin]


def _check_options(request: Request, image: GivenImage, made_for: Description | None) -> None:
    """An option that chooses an image may stay on the command line, if the image is as it asks."""
    stacks = (image.labels["dlstrata.stack"], image.stack)
    unmet = [
        *(["--save"] if request.save else []),
        *([request.stack.option] if request.stack and request.stack.stack.name not in stacks else []),
        *(
            ["--base"]
            if request.base and image.labels.get("org.opencontainers.image.base.name") != request.base
            else []
        ),
        *(f"--extras {name}" for name in request.extra_names if name not in image.extras),
        *(
            f"--packages {shlex.quote(requirement(one))}"
            for one in requests.packages(request)
            if not _has(image, made_for.backend if made_for else None, one.name, one.specifier)
        ),
        *(f"--system {name}" for name in requests.system_packages(request) if name not in image.held),
        *(f"--without {name}" for name in request.without if name.lower() in image.held),
    ]
    if unmet:
        raise BadInput(
            f"{image.name} cannot be changed, so {', '.join(unmet)} would have no effect. Leave that out, "
            "or give it to `invoke export` on a machine with Docker."
        )


def _check_contents(made: Plan, image: GivenImage, made_for: Description | None) -> Iterator[str]:
    """Refuse another release of a framework, which may compute other numbers. Yield the lesser faults."""
    selection = made.selection
    if selection.backend not in image.versions:
        raise BadInput(f"The code needs {selection.backend}, which {image.name} lacks. {_EXPORT}")
    if (chosen := selection.pytorch) and chosen.is_too_old:
        raise BadInput(
            f"The code is for PyTorch {chosen.origin.version}, going by {chosen.origin.evidence}, and "
            f"{image.name} has {chosen.version}. {_EXPORT}\n"
            f"To run it anyway, add: --pytorch {chosen.behaves_as}"
        )
    for extra in {*selection.image.extras, *selection.late_extras} - set(image.extras):
        if extra in selection.late_extras:  # The command itself starts it.
            raise BadInput(f"The command needs the extra {extra}, which {image.name} lacks. {_EXPORT}")
        yield f"{image.name} lacks the extra {extra}, which the code may need. {_EXPORT}"
    left_out = made_for.without if made_for else []
    for one in selection.packages:
        name = without_device(one.name)
        if _has(image, selection.backend, name, one.specifier) or name in left_out:
            continue
        held = image.imported(selection.backend).get(name)
        if name in image.versions[selection.backend]:
            raise BadInput(
                f"The code needs {requirement(one)}, for {one.evidence}, and {image.name} has {held}. "
                f"{_EXPORT}\nTo run it on that release anyway, add: --packages {name}=={held}"
            )
        if not (made_for and one.name in made_for.selected):  # Otherwise the export has told of it.
            has = f"has {name} {held} and not" if held else "lacks"
            yield f"{image.name} {has} {requirement(one)}, which {one.evidence} asks for. {_EXPORT}"
    wanted = {without_device(one.name) for one in selection.packages}
    for name in map(without_device, made_for.selected if made_for and not selection.is_saved else ()):
        held = image.versions[selection.backend].get(name)
        if held and name not in wanted and any(one.name.startswith(name) for one in _imports(made)):
            yield f"{image.name} has {name} {held}, where this command would get another. {_EXPORT}"
