"""Reads what a project says that it needs: requirements files, setup.py, conda files and install lines."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import yaml
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from dlstrata.downloads import requirements
from dlstrata.downloads.mirrors import without_login
from dlstrata.project import knowledge
from dlstrata.project.facts import Declared, Evidence

_EXPORT = 30  # more pins than anyone writes by hand
_INSTALL = re.compile(r"\b(pip[23]?|conda|mamba) +install +([^`\n#;&|]*)")
_TAKES_A_VALUE = re.compile(r"-[rcnpift]|--(requirement|channel|name|prefix|[\w-]*url|find-links|target)")
_ARCHIVE = re.compile(
    r"(https://github\.com/[\w.-]+/[\w.-]+)/(?:archive|zipball|tarball)/([\w./-]+?)(?:\.zip|\.tar\.gz)?"
)


def from_requirements(path: str, text: str) -> list[Declared]:
    """Also takes what `conda list` prints or exports, which people save under this name too."""
    found = []
    pending = ""
    for number, line in enumerate(text.split("\n"), 1):
        line = pending + re.sub(r"(^|\s)#.*", "", line).strip()
        pending = line[:-1] if line.endswith("\\") else ""
        if not pending and (
            one := _pip(re.sub(r"\s--hash\S*.*", "", line), path, number) or _conda(line, path, number)
        ):
            found.append(one)
    return _marked(found)


def from_setup(path: str, text: str) -> list[Declared]:
    return [one for number, line in requirements.from_setup(text) if (one := _pip(line, path, number))]


def from_conda(path: str, text: str) -> list[Declared]:
    """Raises ValueError if it is no YAML."""
    try:
        top = yaml.compose(text.replace("\t", "  "), yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(" ".join(str(error).split())) from None
    found = []
    for entry in _listed(top, "dependencies"):
        for node, read in [(entry, _conda), *((member, _pip) for member in _listed(entry, "pip"))]:
            if isinstance(node, yaml.ScalarNode) and (
                one := read(node.value, path, node.start_mark.line + 1)
            ):
                # conda's own names for libraries mean nothing to PyPI, so its entries count only if imported.
                found.append(replace(one, exported=read is _conda))
    return _marked(found)


def from_commands(path: str, lines: Iterable[tuple[int, str]]) -> Iterator[Declared]:
    """Install lines in a README or a notebook. Prose runs on after them, so they count only if imported."""
    for number, line in lines:
        if version := re.match(r"%tensorflow_version +([12])", line):
            yield Declared("tensorflow", f"=={version[1]}.*", Evidence(path, number, line))
        if python := re.search(r"\bconda +create\b.*\bpython=+(\d\.\d+)", line):
            yield Declared("python", f"=={python[1]}.*", Evidence(path, number, f"python={python[1]}"))
        for command in _INSTALL.finditer(line):
            words = [word.strip("'\"") for word in command[2].split()]
            for before, word in zip(["", *words], words, strict=False):
                read = _pip if command[1].startswith("pip") else _conda
                if (
                    word[:1] != "-"
                    and not _TAKES_A_VALUE.fullmatch(before)
                    and (one := read(word, path, number))
                ):
                    yield replace(one, exported=True)


def _listed(node: yaml.Node | None, key: str) -> list[yaml.Node]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    lists = (v for k, v in pairs if isinstance(k, yaml.ScalarNode) and k.value.lower() == key)
    return [item for found in lists if isinstance(found, yaml.SequenceNode) for item in found.value]


def _marked(found: list[Declared]) -> list[Declared]:
    return [replace(one, exported=True) for one in found] if len(found) > _EXPORT else found


def _pip(text: str, path: str, number: int) -> Declared | None:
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


def _conda(text: str, path: str, number: int) -> Declared | None:
    """`name=1.2=py36_vc14_0`, `channel::name >=1` or `name 1.2 build`. A build string is of one system."""
    spec = re.fullmatch(
        r"(?:[\w/.-]+::)?([A-Za-z_][\w.-]*)(?:(\s*[<>=!]=?\s*|\s+)(\d[\w.*,<>=!]*?)(?:=[a-z\d]\w*(?<!\.)|\s.*)?)?",
        text.strip(),
    )
    if not spec:
        return None
    sign, version = (spec[2] or "").strip(), spec[3] or ""
    if sign in ("", "=") and version:
        sign, version = (
            "==",
            version.rstrip(".*") + (".*" if version.count(".") < 2 or "*" in version else ""),
        )
    try:
        specifier = str(SpecifierSet(sign + version))
    except InvalidSpecifier:
        specifier = ""
    return Declared(knowledge.package_name(spec[1]), specifier, Evidence(path, number, text.strip()[:200]))
