"""Makes a project's image stand alone: it holds `run`'s settings, and says what it is for."""

from collections.abc import Mapping
from datetime import date

from pydantic import BaseModel

from dlstrata import files
from dlstrata.errors import BadInput
from dlstrata.validation import check_format, parse

LABEL = "dlstrata.project"
FORMAT = 1


class Description(BaseModel):
    """What the image was planned with. A machine that cannot build it plans again with the same."""

    format: int = FORMAT
    stack: str | None = None  # The shipped stack that it is or extends.
    cards: list[str] = []  # As `gpus.cards.card_named` reads them.
    as_of: date | None = None
    channels: str | None = None  # The user's own choice.
    mode: str | None = None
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
