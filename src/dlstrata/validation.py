"""What the file formats share: strict keys in any letter case, and errors that name the key."""

import re
from typing import Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator

from dlstrata.errors import BadInput


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _fold_case(cls, value: Any) -> Any:
        return {str(k).lower(): v for k, v in value.items()} if isinstance(value, dict) else value


def matching(pattern: str, wanted: str) -> AfterValidator:
    """Accept only text that fits `pattern`, since it ends up in file names, tags and build arguments."""
    fits = re.compile(pattern, re.ASCII).fullmatch

    def check(text: str) -> str:
        if not fits(text) or ".." in text.split("/"):
            raise ValueError(f"{text!r} is not {wanted}")
        return text

    return AfterValidator(check)


M = TypeVar("M", bound=BaseModel)

_PLAINLY = {
    "extra_forbidden": "unknown key",
    "missing": "missing",
    "string_type": 'must be text in quotes, as in "9.2"',
}


def parse(model: type[M], value: object, source: str, cure: str) -> M:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        problems = [
            ".".join(str(part) for part in problem["loc"] if part != "[key]")
            + ": "
            + _PLAINLY.get(problem["type"], problem["msg"].removeprefix("Value error, "))
            for problem in error.errors()[:5]
        ]
        raise BadInput(f"{source} is not valid ({'; '.join(problems).lstrip(': ')}). {cure}") from None


class NewerFormat(BadInput):
    """A later release wrote this file, so it must be neither read nor overwritten."""


def check_format(found: object, known: int, source: str) -> None:
    """Refuse a newer format. `found` is the format's number, or the document that states it."""
    if isinstance(found, dict):
        found = next((value for key, value in found.items() if key.lower() == "format"), None)
    if isinstance(found, int) and found > known:
        raise NewerFormat(
            f"{source} has format {found}, and this dlstrata reads up to {known}. Upgrade dlstrata."
        )
