"""Chooses the release that has a missing name or keyword, and says so."""

from itertools import groupby

from packaging.version import Version

from dlstrata.doctor.explanation import Context, Failure, derived
from dlstrata.doctor.rules import options, pytorch
from dlstrata.ecosystem import api
from dlstrata.ecosystem.api import Span

_USUAL_KERAS = "2.2.4"  # Most stacks have it, with every backend.


def lacking(spans: list[Span], context: Context) -> list[Span]:
    """Keep the spans that can explain the failure: their package is installed, in a version outside them."""
    return [
        span
        for span in spans
        if span.versions
        and (not context.versions or span.package in context.versions)
        and not options.has(span.package, span.specifier, context)
    ]


def explain(span: Span, subject: str, context: Context, inferred: bool = False) -> Failure:
    """Explain that only some releases have the subject, which is a name or a keyword in words."""
    package, runs = span.package, _runs(span)
    surveyed = [version for version, _ in api.releases(package)]
    now = options.installed(package, context)
    cause = f"{subject} is in {package} {', '.join(_in_words(run, surveyed) for run in runs)}"
    cause += f", and this run has {now}." if now else "."
    versions = [version for run in runs for version in run]
    was_added = now < Version(versions[0]) if now else versions[-1] == surveyed[-1]
    name = "api-too-new" if was_added else "removed-api"
    for version in _best_first(package, versions, was_added, context):
        if option := options.for_package(package, version, context):
            return derived(name, cause, f"Run on {package} {version}, with {option}.", inferred)
    return derived(name, cause, f"No stack can have such a version of {package}. Port that line.", inferred)


def _runs(span: Span) -> list[list[str]]:
    """Split a span into its unbroken runs of releases."""
    surveyed = [version for version, _ in api.releases(span.package)]
    runs = [list(run) for has, run in groupby(surveyed, span.versions.__contains__) if has]
    # What the survey could not see into counts as present, and that is mostly in the oldest releases.
    is_doubtful = len(runs) > 1 and runs[0][0] == surveyed[0] and len(runs[0]) <= len(runs[1])
    return runs[1:] if is_doubtful else runs


def _best_first(package: str, versions: list[str], was_added: bool, context: Context) -> list[str]:
    """Order the versions by how near they are to the installed one, or else to the code's day."""
    surveyed = api.releases(package)
    place = {version: index for index, (version, _) in enumerate(surveyed)}
    if imitated := pytorch.imitated(package, context):
        here = sum(Version(version) < Version(imitated) for version in place)
    elif now := options.installed(package, context):
        here = sum(Version(version) < now for version in place)
    elif context.day:
        here = sum(day <= context.day for _, day in surveyed) - 1
    elif package == "keras" and _USUAL_KERAS in versions:
        here = place[_USUAL_KERAS]
    else:
        here = 0 if was_added else len(surveyed)
        if package == "tensorflow":  # A stack's own has the GPU, and a moved one may not.
            versions = [version for version in versions if options.is_fixed(package, version)] or versions
    return sorted(versions, key=lambda version: abs(place[version] - here))


def _in_words(run: list[str], surveyed: list[str]) -> str:
    if run[-1] == surveyed[-1]:
        return f"{run[0]} and newer"
    if run[0] == surveyed[0]:
        return f"{run[-1]} and older"
    return run[0] if len(run) == 1 else f"{run[0]} to {run[-1]}"
