"""Parses single requirements, as pip and conda write them, for the readers of package lists."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from urllib.parse import unquote

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from dlstrata.downloads import requirements
from dlstrata.downloads.requirements import LONGEST
from dlstrata.ecosystem import imports
from dlstrata.project import knowledge
from dlstrata.project.facts import Declared, Evidence, Facts, Index
from dlstrata.project.readers.base import Include
from dlstrata.redaction import redact

_MOST_WRITTEN_BY_HAND = 30
_PYTHONS = ("2.7.18", "3.5.10", "3.6.15", "3.7.17", "3.8.20", "3.9.20")
_NOT_FOR_RUNNING = re.compile(
    r"(^|[/_.-])(dev|develop(ment)?|docs?|tests?|testing|lint|ci|optional)([/_.-]|$)", re.IGNORECASE
)
_ARCHIVE = re.compile(
    r"(https://github\.com/[\w.-]+/[\w.-]+)/(?:archive|zipball|tarball)/([\w./-]+?)(?:\.zip|\.tar\.gz)?(#.*)?"
)
_GIT = re.compile(r"(?:git\+|(?=git://))(\w+://[^/]*/[^@#]+)(?:@([^#\s]+))?(?:#(.*))?")
_EGG = re.compile(r"egg=([A-Za-z][\w.]*(?:-[A-Za-z][\w.]*)*)[^\[]*(\[.*\])?")
_NAMED = re.compile(r"([\w.-]+ *(?:\[[^\]]*\])?) *@ *")
_FRAMEWORK_WHEEL = re.compile(
    r"https?://(?:storage\.googleapis\.com/tensorflow|(?:www\.)?cntk\.ai|download\.pytorch\.org)"
    r"/[\w./-]{0,100}?"
    r"\b(tensorflow|cntk|torch)(?:_[gc]pu)?-(\d{1,4}(?:\.\d{1,4}){1,2})[\w.%]{0,20}-"
    r"(?:(?:cp|py)([23])(\d{0,2})-)?"
)
_INCLUDE = re.compile(r"(-r|-c|--requirement(?=[\s=])|--constraint(?=[\s=]))[\s=]*(\S.*)")
_EDITABLE = re.compile(r"^(-e|--editable)[ =]*")
_INDEX_OPTION = re.compile(r"(?:-[if]|--(?:(?:extra-)?index-url|find-links)(?=[\s=]))[\s=]*(\S+)")
# `pip freeze` names the folder in which conda built a package, which is the index's all the same.
_BUILT_BY_CONDA = re.compile(r"file://\S*(?:_\d{10,}/work|/conda-bld/|/croot/|/feedstock_root/)")
_WHEEL = re.compile(
    r"(\w[\w.]*)-(\d[\w.]*)(?:\+[\w.]*)?(?:-\d\w*)?-[\w.]+-[\w.]+-([\w.]+)\.whl", re.ASCII | re.I
)
_ON_A_DRIVE = re.compile(r"(?:file:/*)?[A-Za-z]:[/\\]")
_FILE_OR_FOLDER = re.compile(r"([A-Za-z]\w*(?:[-.](?!git$|zip$|t[ag][rz]|v\d)[A-Za-z]\w*)*)")
_CONDA_FILE = re.compile(r"\w+://\S*/([\w.-]+)-([\w.]+)-\w+\.(?:tar\.bz2|conda)(?:#\S*)?")


@dataclass
class Listing:
    """What one file declares, the files that it includes, and its lines that cannot be honoured."""

    path: str
    declared: list[Declared] = field(default_factory=list)
    includes: list[Include] = field(default_factory=list)
    ignored: list[Evidence] = field(default_factory=list)
    indexes: list[Index] = field(default_factory=list)
    foreign_wheels: list[Declared] = field(default_factory=list)  # What takes the place of each.

    @property
    def honoured(self) -> list[Declared]:
        return [one for one in self.declared if not one.refusal]

    def add(
        self, text: str, number: int, only_if_used: bool = False, or_conda: bool = False, name: str = ""
    ) -> None:
        """Add a line in pip's format. `name` is that of its package, where the line may not show it."""
        text = text.strip()
        if index := _INDEX_OPTION.fullmatch(text):
            self.add_index(index[1], number, only_if_used)
            return
        if include := _INCLUDE.fullmatch(text):
            file = include[2].strip("'\"").removeprefix("file:").replace("\\", "/")
            paths = (posixpath.join(posixpath.dirname(self.path), file),)
            is_constraint = include[1].lstrip("-")[0] == "c"
            place = evidence(self.path, number, text)
            self.includes.append(Include(paths, place, only_if_used or is_constraint, is_constraint))
            return
        requirement, *options = re.split(r"\s--(?=\w)", text)
        if for_linux := _for_linux(requirement, self.path, number):
            self.foreign_wheels += [replace(one, only_if_used=only_if_used) for one in for_linux]
            self.declared += self.foreign_wheels[-len(for_linux) :]
            return
        found = parse(requirement, self.path, number) if text else []
        if found is None and or_conda and (one := conda(text, self.path, number)):
            found = [one]
        elif (
            found is None
            or any(not option.startswith("hash") for option in options)
            or any(_lost_its_range(one, requirement) for one in found)
        ):
            self.ignore(text, number)
            found = _from_elsewhere(requirement, name, self.ignored[-1]) if found is None else found
        given = (re.fullmatch(r"hash[= ] *(\S*)", option.strip()) for option in options)
        hashes = tuple(match[1].lower() for match in given if match)
        self.declared += [
            replace(one, only_if_used=one.only_if_used or only_if_used, hashes=hashes) for one in found or ()
        ]

    def add_link(self, link: str, number: int) -> None:
        """Add a dependency link of setuptools. One with no package's name is a page that may offer any."""
        link = link.strip()
        is_a_page = link and not re.search(r"#egg=|\.(zip|gz|tgz|bz2|whl|egg)$", link)
        self.add(f"--find-links {link}" if is_a_page else link, number)

    def add_index(self, url: str, number: int, is_hint: bool = False, is_for_all: bool = True) -> None:
        url, scope = url.strip("'\"")[:LONGEST], (self.path, 0 if is_for_all else number)
        self.indexes.append(Index(url, evidence(self.path, number, url), scope, is_hint))

    def add_python(self, specifier: str, number: int) -> None:
        try:
            range_ = str(SpecifierSet(re.sub(r"([<>]=?[\d. ]{1,20})\.\*", r"\1", specifier[:LONGEST])))
        except InvalidSpecifier:
            self.ignore(f"Python {specifier}", number)
        else:
            place = evidence(self.path, number, f"Python {specifier}")
            self.declared += [Declared("python", _python_series(range_), place)] if range_ else []

    def ignore(self, text: str, number: int) -> None:
        self.ignored.append(evidence(self.path, number, text))

    def record(self, facts: Facts) -> list[Include]:
        """Add the declarations and one warning to the facts, and return the includes."""
        facts.declared += self.declared
        facts.indexes += self.indexes
        if wheels := [one for one in self.foreign_wheels if not one.only_if_used]:
            taken = ", ".join(one.name + one.specifier for one in wheels[:_MOST_WRITTEN_BY_HAND])
            facts.warnings.append(
                f"{self.path}:{wheels[0].evidence.line} names wheels of a Windows or macOS machine. "
                f"The same releases for Linux take their place: {taken}."
            )
        if self.ignored:
            shown = ", ".join(str(replace(one, text=one.text[:80])) for one in self.ignored[:3])
            numbers = [str(one.line) for one in self.ignored[3:]]
            more = f", and at lines {', '.join(numbers[:50])}" if numbers else ""
            more += f" and {len(numbers) - 50} more" if numbers[50:] else ""
            facts.warnings.append(
                f"Not honoured: {shown}{more}. "
                "If the code needs such a package, give --packages a requirement, a wheel or a git+ address."
            )
        return self.includes


def evidence(path: str, number: int, text: str) -> Evidence:
    """Quote a line. It is redacted first, since a login that is cut short cannot be recognised."""
    return Evidence(path, number, " ".join(redact(text[: 5 * LONGEST]).split())[:200])


def is_for_developers(path: str) -> bool:
    return bool(_NOT_FOR_RUNNING.search(path))


def mark_hints(found: list[Declared], path: str, may_be_generated: bool = True) -> list[Declared]:
    """Mark a list of a whole environment, or one for developers. Its versions weigh less."""
    if is_for_developers(path):
        return as_hints(found)
    if may_be_generated and len(found) > _MOST_WRITTEN_BY_HAND:
        return [replace(one, only_if_used=True, list_length=len(found)) for one in found]
    return found


def as_hints(found: list[Declared]) -> list[Declared]:
    return [replace(one, only_if_used=True, list_length=0) for one in found]


def note_own_name(name: object, path: str, facts: Facts) -> None:
    """Record the name that the project is packaged under. A deeper package is a copy of someone else's."""
    if isinstance(name, str) and name.strip() and posixpath.dirname(path) in ("", "src", "python"):
        facts.own_names.add(knowledge.package_name(name.strip()))


def series(name: str, version: str) -> str:
    """Return the specifier for a version as people write it, where 1.4 means any 1.4.x."""
    parts = version.split(".")[: 2 if name == "python" else 3]
    return f"=={'.'.join(parts)}" + (".*" if len(parts) < 3 else "")


def framework_wheels(text: str, place: Evidence) -> Iterator[Declared]:
    """Yield the versions that the addresses of the frameworks' own wheels stand for."""
    for wheel in _FRAMEWORK_WHEEL.finditer(text):
        name, version, major, minor = wheel.groups()
        place = replace(place, text=posixpath.basename(wheel[0]).rstrip("-"))
        yield Declared(name, f"=={version}", place)
        if major:
            yield Declared("python", series("python", f"{major}.{minor}".rstrip(".")), place)


def parse(text: str, path: str, number: int) -> list[Declared] | None:
    """Parse a pip requirement. Return None if it cannot be honoured, and [] if it asks for nothing."""
    text = _EDITABLE.sub("", text.strip())
    if len(text) > LONGEST:
        return None
    place = evidence(path, number, text)
    location, separator, marker = (part.strip() for part in text.partition(";"))
    named = _NAMED.match(location)
    name, location = (named[1], location[named.end() :]) if named else ("", location)
    if re.fullmatch(r"\.{1,2}/?(\[.*\])?", location):  # The project itself.
        return []
    wheels = list(framework_wheels(location, place))
    if source := (wheels[0].name, "") if wheels else _source(location):
        name = name or source[0]
    elif named or re.search(r"\w=\d|^[\w.-]+\s+\d|\.(zip|gz|tgz|bz2|whl|egg|txt)$", location):
        return None
    if not (found := requirements.lenient(f"{name if source else location}{separator}{marker}")):
        return None
    if not any(requirements.applies(found, python) for python in _PYTHONS):
        return []
    marker = str(found.marker or "")
    if wheels:
        return [replace(one, marker=marker) for one in wheels]
    name, extras = knowledge.package_name(found.name), tuple(sorted(found.extras))
    origin = source[1] if source else ""
    return [Declared(name, str(found.specifier), place, origin, extras=extras, marker=marker)]


def conda(text: str, path: str, number: int) -> Declared | None:
    """Parse `name=1.2=py36_vc14_0`, `channel::name >=1`, `name 1.2 build` or a package's address."""
    if (
        not text[:1].isalpha() or len(text) > LONGEST or not text.isascii()
    ):  # An option, a path or a blank line.
        return None
    if file := _CONDA_FILE.fullmatch(text):
        text = f"{file[1]}=={file[2]}"
    elif re.search(r"://|@|\.(zip|gz|tgz|bz2|whl|egg|txt)$", text.rpartition("::")[2]):
        return None
    from rattler import MatchSpec  # It is slow to import, and most projects have no conda spec.
    from rattler.exceptions import InvalidMatchSpecError

    try:
        spec = MatchSpec(text)
    except InvalidMatchSpecError:
        return None
    version = spec.version or ""
    if not spec.name or not spec.name.normalized or version.lstrip("=")[:1].isalpha():  # It is prose.
        return None
    try:
        # A bare "1.2.*" is a series. One patch release of it, "1.2.3.*", is a pin.
        pin = version.removesuffix(".*") if version.count(".") > 2 else version
        specifier = str(SpecifierSet(f"=={pin}" if pin[:1].isdigit() else pin))
    except InvalidSpecifier:
        specifier = ""
    name = knowledge.package_name(spec.name.normalized)
    specifier = _python_series(specifier) if name == "python" else specifier
    return Declared(name, specifier, evidence(path, number, text))


def _python_series(specifier: str) -> str:
    """Widen a pin of Python to its series, since no code depends on a patch release."""
    pin = re.fullmatch(r"==(\d+\.\d+)(\.\d+)?", specifier)
    return series("python", pin[1]) if pin else specifier


def _for_linux(text: str, path: str, number: int) -> list[Declared] | None:
    """Return the release that a wheel for Windows or macOS holds, or one on a drive of the author's.

    A rare name may be the author's own package, so only a known one is taken from the index.
    """
    location, separator, marker = (part.strip() for part in _EDITABLE.sub("", text[:LONGEST]).partition(";"))
    named = _NAMED.match(location)
    location = unquote(location[named.end() if named else 0 :]).strip("'\"")
    wheel = _WHEEL.fullmatch(re.split(r"[/\\]", re.split("[#?]", location)[0])[-1])
    if not wheel or not (wheel[3].lower().startswith(("win", "macosx")) or _ON_A_DRIVE.match(location)):
        return None
    if _FRAMEWORK_WHEEL.search(location) or not imports.is_known(knowledge.package_name(wheel[1])):
        return None
    extras = "".join(named[1].partition("[")[1:]) if named else ""
    found = parse(f"{wheel[1]}{extras}=={wheel[2]}{separator}{marker}", path, number)
    return found and [replace(one, evidence=evidence(path, number, text)) for one in found]


def _source(location: str) -> tuple[str, str] | None:
    """Return the name and the origin of a local wheel or of a git repository."""
    if wheel := re.fullmatch(r"(?:file:)?((?:[^:]*[/\\])?(\w[\w.]*)-[^/\\]*\.whl)", location, re.IGNORECASE):
        return wheel[2], wheel[1].replace("\\", "/")
    if archive := _ARCHIVE.fullmatch(location):
        location = f"git+{archive[1]}@{archive[2]}{archive[3] or ''}"
    location = re.sub(r"^git\+(git@[\w.-]+):", r"git+ssh://\1/", location)  # As old pip's `freeze` wrote it.
    if not (git := _GIT.fullmatch(location)) or "subdirectory=" in (git[3] or ""):
        return None
    egg = _EGG.match(git[3] or "")
    name = egg[1] + (egg[2] or "") if egg else git[1].rstrip("/").rpartition("/")[2].removesuffix(".git")
    return name, f"{git[1]}@{git[2] or 'HEAD'}"


def _from_elsewhere(text: str, name: str, place: Evidence) -> list[Declared]:
    """Return the package that a line takes from an address or a path, so that no namesake replaces it."""
    location = _EDITABLE.sub("", text[:LONGEST]).partition(";")[0].strip()
    if named := _NAMED.match(location):
        name, location = named[1].partition("[")[0].strip(), location[named.end() :]
    is_a_source = named or re.search(r"[/\\]|\.(zip|gz|tgz|bz2|whl|egg)$", location)
    if not is_a_source or " " in location or location.startswith("-") or _BUILT_BY_CONDA.match(location):
        return []
    path = re.sub(r"@[^/]*$", "", re.split(r"[#?]", location)[0]).replace("\\", "/").rstrip("/")
    shown = _EGG.search(location) or _FILE_OR_FOLDER.match(posixpath.basename(path))
    name = name or (shown[1] if shown else "")
    return [not_honoured(Declared(knowledge.package_name(name), "", place, location))] if name else []


def not_honoured(one: Declared) -> Declared:
    return replace(
        one, refusal=f"its source is not honoured. To take the index's instead: --packages {one.name}"
    )


def _lost_its_range(one: Declared, text: str) -> bool:
    return not one.specifier and not one.origin and bool(re.search("[<>=]", text.partition(";")[0]))
