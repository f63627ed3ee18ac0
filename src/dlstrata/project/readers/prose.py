"""Finds the versions that a README names in words, as in "Tested with Keras 1.2.2 and Theano 0.9"."""

import re
from collections.abc import Iterable, Iterator

from packaging.specifiers import SpecifierSet

from dlstrata.frameworks import BY_PACKAGE, VERSIONS
from dlstrata.project import knowledge
from dlstrata.project.facts import Declared, Evidence
from dlstrata.project.readers import specs
from dlstrata.versions import named_version, numeric

# The major versions that each package has had. Any other number after its name is something else.
MAJORS = {"python": "23"} | {name: one.majors for name, one in VERSIONS.items()}
MAJORS |= {package: MAJORS[name] for package, name in BY_PACKAGE.items()}
MAJORS |= {"torchvision": "0", "pymc3": "3", "numpy": "12", "scipy": "01"}

_LONGEST_LINE = 1_000
_VERSION = r"\d(?:\.\d{1,2}){0,2}"
_MENTION = re.compile(
    rf"""(?<![\w/.-])(?P<name>{"|".join(MAJORS)})(?:[-_ ]gpu)?
    (?P<gap>\ {{0,30}}?[ :|(,]{{0,6}}(?:-\ |(?<=torch)-|(?<=torch\ \()tested\ (?:on|with)\ )?
    (?:(?:version|ver\.?|v\.?|r)[ :]{{0,2}})?
    \(?(?P<operator>[<>=~]?=|[<>]|≥)?\ ?[vr]?)
    (?P<version>{_VERSION})(?:\.[x*]|\.?(?:rc|a|b|dev|post)\d{{0,2}})?(?![\w%'-]|\.\w)
    (?P<later>\ ?\+|\)?,?\ \(?(?:or|and)\ (?:later|newer|higher|above|greater|up)\b)?
    (?:,\ ?<\ ?(?P<below>{_VERSION}))?
    (?P<other>(?:\ ?(?:[/,&~-]|,?\ ?(?:or|and|to))\ ?[vr]?\d[\d.]{{0,7}}){{1,5}})?""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_BULLET = re.compile(r"[-*+|]|\d+[.)]")
_STATES_A_NEED = re.compile(
    r"\b(tested|requir|prerequisite|depend|need|make sure|developed|written|implement(ed|ation)|built"
    r"|based on|us(es?|ed|ing)\b"
    r"|(works?|runs?|compatible|trained) (with|on|in|under)|environment)|环境|依赖",
    re.IGNORECASE,
)
_DOUBTS = re.compile(
    r"n['’]t\b|\b(not|no|never|todo|will|soon|planned|unsupported|incompatible|deprecated|branch|if|instead"  # noqa: RUF001
    r"|older|earlier|lower|below|before|previous|see|bug|issue)\b|\[ \]",
    re.IGNORECASE,
)
_WARNING = re.compile(
    r"(\. | \(|; )[^.(;]{0,80}(\b(other|newer|later) versions?\b|\bnot work (with|on) \w{0,12} ?\d)",
    re.IGNORECASE,
)


def mentions(path: str, lines: Iterable[tuple[int, str]]) -> Iterator[Declared]:
    """Yield each version that is named as a need. Alternatives get no specifier, except for PyTorch."""
    for number, written in lines:
        # Links, emphasis and code marks say nothing.
        line = re.sub(r"\]\([^()]*\)|<https?:[^<>]*>`_|\*\*|__|[`\[\]]", "", written[:_LONGEST_LINE])
        found = [one for one in _MENTION.finditer(line) if _is_a_version(one, line)]
        if not found or _DOUBTS.search(line := _without_warning(line, found[0].end())):
            continue
        found = [one for one in found if one.end() <= len(line)]
        before = line[: found[0].start()].strip()
        # A long line with no bullet is a sentence about that version, and no item of a list.
        is_an_item = _BULLET.fullmatch(before) if before else len(line.split()) <= 8 * len(found)
        if is_an_item or _STATES_A_NEED.search(line):
            names = [knowledge.package_name(one["name"]) for one in found]
            for name, one in zip(names, found, strict=True):
                specifier = _specifier(name, one)
                if one["other"] or names.count(name) > 1:
                    specifier = (
                        _span([m for m in found if m["name"] == one["name"]]) if name == "torch" else ""
                    )
                yield Declared(name, specifier, Evidence(path, number, one[0].strip()), only_if_used=True)


def _without_warning(line: str, start: int) -> str:
    """Cut off a later clause that warns of other versions, since that casts no doubt on the first."""
    warning = _WARNING.search(line, start)
    return line[: warning.start()] if warning else line


def _span(found: list[re.Match[str]]) -> str:
    """Return the range from the first alternative to the last. PyTorch's numbers may differ outside it."""
    named = [text for one in found for text in re.findall(r"\d\.\d{1,2}", f"{one['version']} {one['other']}")]
    return f">={min(named, key=numeric)},<={max(named, key=numeric)}" if named else ""


def agree(specifiers: set[str]) -> bool:
    """Tell whether one of the versions that some ranges name fits them all."""
    if len(specifiers) > 20:
        return False
    ranges = [SpecifierSet(one) for one in specifiers]
    named = {named_version(bound) for one in ranges for bound in one if bound.operator != "==="}
    return len(ranges) < 2 or any(all(one.contains(version, True) for one in ranges) for version in named)


def _is_a_version(found: re.Match[str], line: str) -> bool:
    name, version = found["name"].lower(), found["version"]
    if version[0] not in MAJORS[name]:
        return False
    if "." in version or found[0].lower().endswith(".x"):
        return True
    # A single digit may be a count, or part of a command such as `python3 train.py`.
    is_alone = not line[found.end() :].strip(" .")
    is_plain = found["gap"] == " " or found["operator"] or is_alone
    return name in ("python", "tensorflow", "keras") and version != "0" and bool(is_plain)


def _specifier(name: str, found: re.Match[str]) -> str:
    if found["operator"] in ("<", "<="):
        return f"{found['operator']}{found['version']}"
    if found["later"] or found["operator"] in (">=", ">", "≥"):  # People write > for "at least".
        return f">={found['version']}" + (f",<{found['below']}" if found["below"] else "")
    return specs.series(name, found["version"])
