"""Parses single requirements, as pip and conda write them, for the readers of package lists."""

import re
from dataclasses import replace

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from dlstrata.downloads import requirements
from dlstrata.downloads.mirrors import without_login
from dlstrata.project import knowledge
from dlstrata.project.facts import Declared, Evidence

_MOST_WRITTEN_BY_HAND = 30
_NOT_FOR_RUNNING = re.compile(r"(^|[/_.-])(dev|docs?|tests?|lint|ci|optional)([/_.-]|$)", re.IGNORECASE)
_ARCHIVE = re.compile(
    r"(https://github\.com/[\w.-]+/[\w.-]+)/(?:archive|zipball|tarball)/([\w./-]+?)(?:\.zip|\.tar\.gz)?"
)


def mark_exported(found: list[Declared], path: str, may_be_generated: bool = True) -> list[Declared]:
    """Mark a list of a whole environment, or one for developers. Its packages count only if imported."""
    if (may_be_generated and len(found) > _MOST_WRITTEN_BY_HAND) or _NOT_FOR_RUNNING.search(path):
        return [replace(one, exported=True) for one in found]
    return found


def pip(text: str, path: str, number: int) -> Declared | None:
    text = re.sub(r"^(-e|--editable)[ =]*", "", text.strip())
    evidence = Evidence(path, number, without_login(text)[:200])
    named, _, location = text.rpartition(" @ ")
    if wheel := re.fullmatch(r"(?:file:)?((?:[^:]*[/\\])?(\w[\w.]*)-[^/\\]*\.whl)", location, re.IGNORECASE):
        return Declared(knowledge.package_name(wheel[2]), "", evidence, wheel[1].replace("\\", "/"))
    if archive := _ARCHIVE.fullmatch(location):
        location = f"git+{archive[1]}@{archive[2]}"
    if git := re.fullmatch(
        r"(?:git\+|(?=git://))(\w+://[^/]*/[^@#]+)(?:@([^#\s]+))?(?:#egg=([A-Za-z][\w.]*(?:-[A-Za-z][\w.]*)*).*)?",
        location,
    ):
        name = named.partition("[")[0] or git[3] or git[1].rstrip("/").rpartition("/")[2].removesuffix(".git")
        return Declared(knowledge.package_name(name.strip()), "", evidence, f"{git[1]}@{git[2] or 'HEAD'}")
    if re.search(r"\w=\d|^[\w.-]+\s+\d", text) or not (found := requirements.lenient(named or text)):
        return None
    if not any(requirements.applies(found, python) for python in ("2.7.18", "3.6.15", "3.9.20")):
        return None
    return Declared(knowledge.package_name(found.name), str(found.specifier), evidence)


def conda(text: str, path: str, number: int) -> Declared | None:
    """Parse `name=1.2=py36_vc14_0`, `channel::name >=1` or `name 1.2 build`, and ignore the build."""
    if not text[:1].isalpha():  # An option, a path or a blank line.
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
    return Declared(name, specifier, Evidence(path, number, without_login(text.strip())[:200]))
