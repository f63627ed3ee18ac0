"""Which releases of a package have which names, as measured by scripts/survey-api.

A table starts with a comment, a line of the surveyed releases and a line of all those published among them.
Then each module or class has a section, which lists only what differs from the module itself:

    [keras.layers]
    Merge -2.1.6                      the releases up to 2.1.6 have it
    Dense(units,use_bias) 2.0.5-      those from 2.0.5 on accept these keywords

What the survey could not see into, such as a function that takes any keyword, counts as present.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cache
from itertools import groupby
from pathlib import Path

from packaging.version import Version

TABLES = Path(__file__).with_name("api_tables")

PACKAGES: Mapping[str, str] = {
    "PIL": "pillow",
    "arviz": "arviz",
    "gensim": "gensim",
    "h5py": "h5py",
    "keras": "keras",
    "lasagne": "lasagne",
    "librosa": "librosa",
    "matplotlib": "matplotlib",
    "networkx": "networkx",
    "numpy": "numpy",
    "pandas": "pandas",
    "pymc3": "pymc3",
    "scipy": "scipy",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "tensorflow": "tensorflow",
    "theano": "theano",
    "torch": "torch",
    "torchvision": "torchvision",
}
_ROOTS = {package: root for root, package in PACKAGES.items()}


@dataclass(frozen=True)
class Span:
    package: str  # as PyPI names it
    name: str  # the dotted name, or the prefix of it, that decides
    versions: tuple[str, ...]  # the surveyed releases that have it, ascending
    specifier: str  # those, their patch releases, and the releases between two that have it


@dataclass(frozen=True)
class _Table:
    days: dict[str, str]  # surveyed release -> the day of its upload
    published: list[str]
    names: dict[str, str]  # dotted name -> runs of releases
    keywords: dict[str, list[tuple[str, str]]]  # dotted name -> keywords with commas between, and their runs


def span(name: str, keyword: str | None = None) -> Span | None:
    """Return the releases that have a dotted name or, with a keyword, those in which a call accepts it.

    The longest prefix in the table decides. None means that the table gives no reason to prefer a release.
    """
    root = name.partition(".")[0]
    if root not in PACKAGES:
        return None
    table = _table(root)
    for keywords, runs in table.keywords.get(name, ()):
        if keyword in keywords.split(","):
            return _span(root, name, runs)
    prefix, found = root, None
    for part in name.split(".", 16)[1:]:  # No name in a table is this deep.
        prefix += "." + part
        if prefix in table.names:
            found = prefix
    return _span(root, found, table.names[found]) if found else None


def has_changed_keywords(name: str) -> bool:
    """Tell whether any keyword of a callable depends on the release."""
    root = name.partition(".")[0]
    return root in PACKAGES and name in _table(root).keywords


def ending_with(tail: str, package: str | None = None) -> list[Span]:
    """Return the names with these last components that some releases lack, public and short ones first."""
    return _likeliest_first(
        _span(root, name, runs)
        for root in _roots(package)
        for name, runs in _table(root).names.items()
        if _ends_with(name, tail)
    )


def taking(keyword: str, function: str | None = None) -> list[Span]:
    """Return the callables that accept a keyword in only some releases, public and short ones first.

    `function` is the last components of the name, as an error gives them.
    """
    return _likeliest_first(
        _span(root, name, runs)
        for root in PACKAGES
        for name, entries in _table(root).keywords.items()
        if function is None or _ends_with(name, function)
        for keywords, runs in entries
        if keyword in keywords.split(",")
    )


def releases(package: str) -> list[tuple[str, date]]:
    """Return a package's surveyed releases, ascending, each with the day of its upload."""
    return [(v, date.fromisoformat(day)) for root in _roots(package) for v, day in _table(root).days.items()]


def _roots(package: str | None) -> list[str]:
    """Return the import name of a package that is given by either of its names, or those of all packages."""
    if package is None:
        return list(PACKAGES)
    root = _ROOTS.get(package.lower(), package)
    return [root] if root in PACKAGES else []


def _ends_with(name: str, tail: str) -> bool:
    return name.endswith(tail) and f".{name}".endswith(f".{tail}")


def _likeliest_first(spans: Iterable[Span]) -> list[Span]:
    def rank(found: Span) -> tuple[bool, int, int, str]:
        is_internal = any(part in found.name for part in ("._", ".python.", ".engine.", ".core."))
        return is_internal, found.name.count("."), len(found.name), found.name

    return sorted(spans, key=rank)


@cache
def _table(root: str) -> _Table:
    _, surveyed, published, *lines = (TABLES / f"{root}.txt").read_text(encoding="utf-8").splitlines()
    table = _Table(dict(word.split("@") for word in surveyed.split()), published.split(), {}, {})
    section = ""
    for line in lines:
        name, _, runs = line.partition(" ")
        if not runs:
            section = name[1:-1] + "."
        elif name[-1] == ")":
            name, _, keywords = name[:-1].partition("(")
            table.keywords.setdefault(section + name, []).append((keywords, runs))
        else:
            table.names[section + name] = runs
    return table


def _span(root: str, name: str, runs: str) -> Span:
    return Span(PACKAGES[root], name, *_covered(root, runs))


@cache
def _covered(root: str, runs: str) -> tuple[tuple[str, ...], str]:
    table = _table(root)
    surveyed = list(table.days)
    versions: list[str] = []
    for run in runs.split(","):
        first, last = run.split("-")
        versions += surveyed[surveyed.index(first or surveyed[0]) : surveyed.index(last or surveyed[-1]) + 1]
    return tuple(versions), specifier({version: version in versions for version in surveyed}, table.published)


def specifier(surveyed: Mapping[str, bool], published: Iterable[str]) -> str:
    """Return the range of the published releases that have a name, given which surveyed ones do.

    A release that was not surveyed has it if its nearest surveyed ones do: those of its own minor version,
    or else one on each side. So a resolver that obeys the range does not pick a release in doubt.
    """
    known = {Version(version): has for version, has in surveyed.items()}
    ordered = sorted({*known, *map(Version, published)})

    def has(version: Version) -> bool:
        near = [other for other in known if _minor(other) == _minor(version)] or list(known)
        before = [other for other in near if other <= version][-1:]
        after = [other for other in near if other >= version][:1]
        return all(known[other] for other in before + after)

    def bound(index: int) -> str:
        version = ordered[index]
        starts_minor = _minor(ordered[index - 1]) != _minor(version)
        return _minor(version) if starts_minor and not version.is_prerelease else str(version)

    having = [index for index, version in enumerate(ordered) if has(version)]
    first, last = having[0], having[-1]
    parts = [f">={bound(first)}"] if first else []
    for minor, group in groupby(ordered[first:last], _minor):
        lacking = [version for version in group if not has(version)]
        if any(_minor(ordered[index]) == minor for index in having):
            parts += [f"!={version}" for version in lacking]
        else:
            parts.append(f"!={minor}.*")
    if last + 1 < len(ordered):
        parts.append(f"<{bound(last + 1)}")
    return ",".join(parts)


def _minor(version: Version) -> str:
    return f"{version.major}.{version.minor}"
