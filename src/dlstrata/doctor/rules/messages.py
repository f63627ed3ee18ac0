"""Explains the errors that name nothing to look up, by the rules in message_tables/."""

import re
from dataclasses import dataclass
from datetime import date
from functools import cache, cached_property
from pathlib import Path

from dlstrata import files
from dlstrata.doctor.explanation import Context, Failure
from dlstrata.doctor.log_errors import Error
from dlstrata.doctor.rules import options, pytorch

_TABLES = (
    "installation",
    "docker",
    "cluster",
    "pytorch",
    "gpu",
    "machine",
    "saved_files",
    "theano",
    "keras",
    "packages",
    "frameworks",
    "python",
)


@dataclass(frozen=True)
class Message:
    name: str
    says: list[str]  # Patterns for the error, of which one must match. A cure can use their named groups.
    cause: str
    cure: str = "Run with {option}."  # {python2} is the option for Python 2.7.
    cure_after_run: str = ""  # For a failure of `invoke run` itself, if the other cure is to use that.
    elsewhere: bool = False  # The cause cannot occur under `invoke run`.
    symptom: bool = False  # It applies only if nothing else in the log is known.
    near: str = ""  # A pattern that the error or its traceback must match,
    unless: str = ""  # and one that they must not.
    package: str = ""  # The package, or "python", of which another version cures it,
    version: str = ""  # the version that {option} brings,
    works: str = ""  # and all that do not fail so. The rule does not apply if one of those is installed.
    before: date | None = None  # It does not apply to code from this day on.
    anywhere: bool = False  # It also applies to a line after which the program went on.
    # Its patterns, in lower case, are searched in the whole log, and each such rule that fits is reported.
    whole_log: bool = False
    source: str = ""  # A public GitHub thread.
    inferred: bool = False  # The source does not confirm the cause.

    @cached_property
    def patterns(self) -> list[re.Pattern[str]]:
        """Return `says`, compiled. The tables have more patterns than the cache of `re` holds."""
        return [re.compile(says) for says in self.says]


@cache
def known() -> list[Message]:
    paths = (Path(__file__).with_name("message_tables") / f"{name}.toml" for name in _TABLES)
    tables = (files.parse_toml(path.read_text(encoding="utf-8")) for path in paths)
    return [
        Message(**entry, whole_log=table.get("whole_log", False))
        for table in tables
        for entry in table["rule"]
    ]


def find_in_log(log: str) -> list[tuple[int, Failure]]:
    """Return the failures of the rules for a whole log, each with its position."""
    lower, found = log.lower(), []
    for rule in (rule for rule in known() if rule.whole_log):
        # Terminals and mail wrap lines anywhere.
        if match := re.search("|".join(rule.says).replace(" ", r"\s+"), lower):
            found.append(
                (match.start(), Failure(rule.name, rule.cause, rule.cure, rule.source, rule.inferred))
            )
    return found


def explain(error: Error, context: Context) -> Failure | None:
    return _explain(error, context, symptom=False)


def explain_symptom(error: Error, context: Context) -> Failure | None:
    return _explain(error, context, symptom=True)


def _explain(error: Error, context: Context, symptom: bool) -> Failure | None:
    for rule in (rule for rule in known() if not rule.whole_log and rule.symptom == symptom):
        found = next(filter(None, (pattern.search(error.text) for pattern in rule.patterns)), None)
        if found and _applies(rule, error, context):
            python2 = options.for_python("2.7", context)
            words = {"option": _option(rule, context), "python2": python2, **found.groupdict()}
            cure = rule.cure_after_run if context.versions and rule.cure_after_run else rule.cure
            cause, cure = rule.cause.format(**words), cure.format(**words)
            return Failure(rule.name, cause, cure, rule.source, rule.inferred)
    return None


def _applies(rule: Message, error: Error, context: Context) -> bool:
    is_absent = rule.package and context.versions and rule.package not in context.versions
    return not (
        (error.is_aside and not rule.anywhere)
        or (rule.elsewhere and context.versions)
        or not re.search(rule.near, error.whole)
        or (rule.unless and re.search(rule.unless, error.whole))
        or (rule.works and (is_absent or options.has(rule.package, rule.works, context)))
        or (rule.package == "torch" and not _option(rule, context))
        or (rule.before and context.day and context.day >= rule.before)
    )


def _option(rule: Message, context: Context) -> str | None:
    if rule.package == "python":
        return options.for_python(rule.version, context)
    if rule.package == "torch" and rule.works.startswith("<"):
        return pytorch.up_to(rule.version, context)
    return options.for_package(rule.package, rule.version, context) if rule.version else None
