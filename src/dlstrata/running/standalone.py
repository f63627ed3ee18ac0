"""Makes a project's image stand alone: it holds `run`'s settings, and says what it is for."""

import hashlib
import json
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import date

from pydantic import BaseModel

from dlstrata import files, paths, sharing
from dlstrata.build import marks, usage
from dlstrata.engine import Engine, Image
from dlstrata.errors import BadInput, Failed
from dlstrata.gpus.cards import Card, capability_of
from dlstrata.planning.plan import Plan
from dlstrata.planning.request import Request
from dlstrata.redaction import redact, without_login
from dlstrata.runners.docker.runner import DockerRunner
from dlstrata.runners.interface import Session
from dlstrata.running import settings_layer
from dlstrata.stacks.variant import Variant
from dlstrata.validation import check_format, parse

LABEL = "dlstrata.project"
FORMAT = 1
_UNDER = "dlstrata.under"  # A label, with the id of the image that the settings were added to.
_MOST_MADE = (
    100  # A label must stay small, and some of the files tell whether a copy of the project has them.
)


class Description(BaseModel):
    """What the image was planned with. A machine that cannot build it plans again with the same."""

    format: int = FORMAT
    stack: str | None = None  # The shipped stack that it is or extends.
    cards: list[str] = []  # As `gpus.cards.card_named` reads them.
    as_of: date | None = None
    channels: str | None = None  # The user's own choice.
    pytorch: str | None = None  # The user's --pytorch.
    mode: str | None = None
    workdir: str = "."  # Where the command starts, from the top of the project.
    backend: str
    extras: list[str] = []
    packages: list[str] = []  # The user's --packages, without logins. A wheel has only its file's name.
    without: list[str] = []
    system: list[str] = []  # The user's --system.
    selected: list[str] = []  # The names of the packages that the plan added.
    setup: dict[
        str, list[str]
    ] = {}  # The setup commands that it holds, with the files that each made in /work.


def describe(labels: Mapping[str, str]) -> Description | None:
    """Return None for an image that is no project's."""
    if not labels.get(LABEL):
        return None
    source, cure = f"The image's label {LABEL}", "Export or publish the image again."
    try:
        document = files.parse_json(labels[LABEL])
    except ValueError:
        raise BadInput(f"{source} is damaged. {cure}") from None
    check_format(document, FORMAT, source)
    return parse(Description, document, source, cure)


def provide(
    engine: Engine, under: str, plan: Plan, variant: Variant, setup: Mapping[str, Sequence[str]]
) -> tuple[str, Image]:
    """Add the settings to an image, unless that has been done. Return the new image's tag, and the image."""
    # On a remote engine, `run` mounts nothing over /home.
    layer = settings_layer.make(plan, "notebook" in variant.extras, holds_links=engine.is_local)
    labels = {LABEL: label(plan, variant, setup), _UNDER: under}
    tag = marks.STANDS_ALONE + hashlib.sha256(json.dumps([labels, asdict(layer)]).encode()).hexdigest()[:12]
    usage.hold(engine, tag, project=plan.project)
    if found := engine.image(tag):
        engine.tag(found, tag)  # The engine notes the time, which users of other stores go by.
        return tag, found
    with sharing.lock(paths.cache() / "settings.lock"):
        if not engine.image(tag):
            # The runner sets this too, and it would otherwise be listed with no value.
            variables = {**layer.variables, "TINI_KILL_PROCESS_GROUP": "1"}
            with DockerRunner(engine).create(Session(under, ["true"], environment=variables)) as container:
                container.put(layer.archive())
                engine.commit(container.name, tag, {**labels, marks.TAG_LABEL: tag}, variables)
    if not (found := engine.image(tag)):
        raise Failed("The project's settings could not be added to its image. Run: invoke doctor")
    return tag, found


def remove_above(engine: Engine, under: str) -> None:
    """Remove the images that add settings to one, since they would keep it alive."""
    for image in engine.images(f"{_UNDER}={under}"):
        if (tag := image.labels.get(marks.TAG_LABEL, "")) in image.tags:
            engine.remove_image(tag)


def label(plan: Plan, variant: Variant, setup: Mapping[str, Sequence[str]]) -> str:
    selection, request = plan.selection, plan.request or Request(plan.project)
    file = selection.image.file
    description = Description(
        stack=file.stack.name if file.shipped else file.shipped_parent.stem if file.shipped_parent else None,
        cards=list(dict.fromkeys(filter(None, map(_name_of, plan.gpus.cards)))),
        as_of=selection.as_of,
        channels=selection.channels,
        pytorch=request.pytorch,
        mode=plan.mode,
        workdir=posixpath.relpath(plan.container.workdir, paths.WORK),
        backend=selection.backend,
        extras=list(variant.extras),
        packages=[_portable(text) for text in request.packages],
        without=list(request.without),
        system=[one.name for one in selection.system if one.is_users],
        selected=[one.name for one in selection.packages],
        setup={redact(command): list(made[:_MOST_MADE]) for command, made in setup.items()},
    )
    return json.dumps(description.model_dump(), default=str)


def _name_of(card: Card) -> str | None:
    return card.name if card.capability and capability_of(card.name) == card.capability else card.capability


def _portable(package: str) -> str:
    return (
        posixpath.basename(package.strip())
        if package.strip().endswith(".whl")
        else redact(without_login(package))
    )
