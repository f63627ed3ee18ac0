"""What `clean` prints."""

import time
from dataclasses import asdict
from typing import Any

from rich.filesize import decimal

from dlstrata import amounts
from dlstrata.build.clean import Cleaned, Removed
from dlstrata.escaping import one_line

_MOST_PROJECTS = 3


def document(done: Cleaned, dry_run: bool) -> dict[str, Any]:
    return {"schema": 1, "dry_run": dry_run, "removed": [item.name for item in done.items], **asdict(done)}


def text(done: Cleaned, dry_run: bool) -> str:
    verb = "Would remove" if dry_run else "Removed"
    lines = [f"{verb} {item.name}{_details(item)}" for item in done.items]
    lines += [f"Kept {item}" for item in done.kept]
    size = decimal(sum(item.size or 0 for item in done.items))
    lines.append(
        f"That {'would free' if dry_run else 'freed'} {size}." if done.items else "Nothing to remove."
    )
    if dry_run and done.counted is not None:
        budget = "off" if done.budget is None else decimal(done.budget)
        lines.append(
            f"The budget ({amounts.BUDGET}) is {budget}, and {decimal(done.counted)} count against it."
        )
    return "\n".join(map(one_line, lines))


def _details(item: Removed) -> str:
    details = [] if item.size is None else [decimal(item.size)]
    if item.last_used:
        details.append(f"last used {_ago(time.time() - item.last_used)}")
    if item.projects:
        more = len(item.projects) - _MOST_PROJECTS
        details.append(
            f"by {', '.join(item.projects[-_MOST_PROJECTS:])}" + (f" and {more} more" if more > 0 else "")
        )
    return f" ({', '.join(details)})" if details else ""


def _ago(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length:.0f} {unit} ago"
    return "just now"
