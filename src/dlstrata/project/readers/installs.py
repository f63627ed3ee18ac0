"""Reads the install commands of pip, conda and apt, wherever they are written."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from dlstrata.project.facts import Declared, Facts
from dlstrata.project.readers import shell_syntax, specs
from dlstrata.project.readers.base import Include

_TOOL = re.compile(r"(pip)(?:[\d.]*|env)|(conda|mamba)|(apt)(?:-get|itude)?")
_TAKES_A_VALUE = {
    "pip": r"-[rcifbdt]|--(requirement|constraint|(?!no-)[\w-]*(url|dir|option|timeout)|find-links"
    r"|target|prefix|root|src|(no|only)-binary|trusted-host"
    r"|proxy|cert|retries|upgrade-strategy|use-feature|progress-bar)",
    "conda": r"-[cnp]|--(channel|name|prefix|file|clone)",
    "apt": r"-[otc]|--(option|target-release)",
}
_OTHER_INDEX = re.compile(r"-[if]|--((extra-)?index-url|find-links)(=.*)?")
_DEBIAN_NAME = re.compile(r"([a-z0-9][a-z0-9+.-]*[a-z0-9+])(:[a-z0-9]+)?([=/]\S*)?")


@dataclass
class Installs:
    """What the commands of one file install."""

    listing: specs.Listing
    only_if_used: bool = True  # Whether pip's packages count only if imported. The others' always do.
    system: list[Declared] = field(default_factory=list)

    def add(self, command: Sequence[str], number: int, depth: int = 0) -> None:
        words = shell_syntax.unwrapped(command)
        if depth < 3 and (text := shell_syntax.inline_script(words)):
            for _, inner in shell_syntax.commands(text):
                self.add(inner, number, depth + 1)
        if words and shell_syntax.PYTHON.fullmatch(posixpath.basename(words[0])) and "-m" in words:
            words = words[words.index("-m") + 1 :]
        if not words or not (named := _TOOL.fullmatch(posixpath.basename(words[0]))):
            return
        tool = named[1] or named[3] or "conda"
        pairs = list(_with_options(words[1:], _TAKES_A_VALUE[tool]))
        names = [word for option, word in pairs if not option]
        if names[:1] not in (["install"], ["create"]):
            return
        path = self.listing.path
        if tool == "pip":
            self._pip(names[1:], pairs, number)
        elif tool == "conda":
            self.listing.declared += specs.as_hints(
                [one for name in names[1:] if (one := specs.conda(name, path, number))]
            )
        else:
            packages = (system_package(name, path, number) for name in names[1:])
            self.system += specs.as_hints([one for one in packages if one])

    def record(self, facts: Facts) -> list[Include]:
        facts.system += self.system
        return self.listing.record(facts)

    def _pip(self, names: Sequence[str], options: Sequence[tuple[str, str]], number: int) -> None:
        before = len(self.listing.ignored)
        for name in names:
            self.listing.add(name, number, self.only_if_used)
        for option, value in options:
            if option in ("-r", "--requirement", "-c", "--constraint"):
                self.listing.add(f"{option} {value}", number, self.only_if_used)
            elif _OTHER_INDEX.fullmatch(option):
                self.listing.add_index(value, number, is_hint=self.only_if_used, is_for_all=False)
        if self.only_if_used:  # These are hints, and often part of a sentence.
            del self.listing.ignored[before:]


def system_package(text: str, path: str, number: int) -> Declared | None:
    """Parse a Debian package's name, without its version, release or architecture."""
    name = _DEBIAN_NAME.fullmatch(text[:300])
    if not name or name[1].endswith(".deb"):
        return None
    return Declared(name[1], "", specs.evidence(path, number, text))


def optional(includes: Sequence[Include]) -> list[Include]:
    """Look for files beside the script or at the top, since the folder that it runs in is not known."""
    found = []
    for one in includes:
        folder = posixpath.dirname(one.evidence.file)
        name = one.paths[0].removeprefix(f"{folder}/").removeprefix("$0/../")
        found.append(replace(one, paths=(posixpath.join(folder, name), name), may_be_missing=True))
    return found


def _with_options(words: Sequence[str], takes_a_value: str) -> Iterator[tuple[str, str]]:
    """Yield (option, its value), and ("", word) for each of the other words. Flags are dropped."""
    remaining = iter(words)
    for word in remaining:
        # Flags may run together with an option, as in `-Ur requirements.txt`.
        option, equals, value = re.sub(r"^-[Uqy]+(?=r$)", "-", word).partition("=")
        if not word.startswith("-"):
            yield "", word
        elif re.fullmatch(takes_a_value, option):
            yield option, value if equals else next(remaining, "")
