"""What a check of `doctor` found."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["ok", "warning", "problem"]


@dataclass(frozen=True)
class Finding:
    name: str
    status: Status
    found: str
    remedy: str | None = None
