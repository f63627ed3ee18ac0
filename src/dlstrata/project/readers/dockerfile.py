"""Reads a Dockerfile: the versions in its base image's name, what it installs, and its settings."""

import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from dlstrata.frameworks import KERAS_BACKENDS, VERSIONS
from dlstrata.project import knowledge
from dlstrata.project.facts import Declared, Evidence, Facts, ImageSettings
from dlstrata.project.readers import installs, shell_syntax, specs
from dlstrata.project.readers.base import Include, Reader

# The images whose tags start with a version of the package.
_VERSIONED = {"python": r"(.*/)?python"} | {name: one.docker_image for name, one in VERSIONS.items()}
_PYTHON_TAG = re.compile(r"(?:^|[-_.])py(?:thon)?([23])\.?(\d{0,2})(?!\d)")
_MOST_COPIES = 50
_LONGEST_PATH = 1_000


def _read(path: str, text: str, facts: Facts) -> list[Include]:
    found = installs.Installs(specs.Listing(path), only_if_used=False)
    variables = shell_syntax.Variables()
    copies: list[tuple[str, str]] = []
    settings, stages = ImageSettings(path), dict[str, ImageSettings]()
    for number, name, rest in _instructions(text):
        if name == "RUN":
            listed = _json_form(rest)
            for offset, command in [(1, listed)] if listed else shell_syntax.commands(rest, variables):
                found.add(command, number + offset - 1)
                _add_wheels(command, number + offset - 1, found.listing)
            continue
        words = _json_form(rest) or shell_syntax.arguments(rest, variables)
        if name == "FROM" and words:
            place = specs.evidence(path, number, f"FROM {words[0]}")
            for package, version in _versions(words[0][:200].lower().partition("@")[0]):
                found.listing.declared.append(Declared(package, specs.series(package, version), place))
            # A stage goes on with the settings of the one that it starts from.
            settings = stages.pop(words[0].lower(), ImageSettings(path))
            stages[words[-1].lower() if words[1:] else ""] = settings
        elif name in ("ENV", "ARG"):
            values = _assigned(name, words)
            variables.values |= values
            for key in values if name == "ENV" else ():
                settings.variables[key] = values[key], specs.evidence(path, number, f"ENV {key}")
        elif name == "WORKDIR" and words:
            settings.workdir = _absolute(settings, " ".join(words))
        elif name in ("COPY", "ADD"):
            copies += [(source, words[-1]) for source in words[:-1]]
            if len(settings.copies) < _MOST_COPIES:
                settings.copies += [(source, _absolute(settings, words[-1])) for source in words[:-1]]
            _add_wheels(words, number, found.listing)
    facts.dockerfiles.append(settings)
    if (chosen := settings.variables.get("KERAS_BACKEND")) and chosen[0] in KERAS_BACKENDS:
        facts.backends.append((chosen[0], replace(chosen[1], text=f"KERAS_BACKEND={chosen[0]}")))
    declared = list(dict.fromkeys(found.listing.declared))
    # A wheel's path is one inside the author's image.
    in_the_image = dict.fromkeys(
        one for one in declared if one.origin and "://" not in one.origin and not one.refusal
    )
    found.listing.ignored += [one.evidence for one in in_the_image]
    declared = [specs.not_honoured(one) if one in in_the_image else one for one in declared]
    found.listing.declared = specs.mark_hints(declared, path, may_be_generated=False)
    return [_in_the_project(one, copies[:_MOST_COPIES]) for one in found.record(facts)]


def _assigned(instruction: str, words: Sequence[str]) -> dict[str, str]:
    if instruction == "ENV" and words and "=" not in words[0]:
        return {words[0]: " ".join(words[1:])}
    return dict(word.split("=", 1) for word in words if "=" in word)


def _absolute(settings: ImageSettings, path: str) -> str:
    return posixpath.normpath(posixpath.join(settings.workdir, path))[:_LONGEST_PATH]


def _add_wheels(words: Sequence[str], number: int, listing: specs.Listing) -> None:
    """Note a framework's wheel, which may be downloaded in one step and installed in another."""
    listing.declared += specs.framework_wheels(" ".join(words), Evidence(listing.path, number, ""))


def _instructions(text: str) -> Iterator[tuple[int, str, str]]:
    """Yield each instruction's line, its name, and its arguments, which keep their line breaks."""
    parts: list[str] = []
    for number, line in enumerate(map(str.strip, [*text.split("\n"), "END"]), 1):
        if not line or line.startswith("#"):  # These do not end an instruction that is continued.
            parts += ["\\"] if parts else []
            continue
        parts.append(line)
        if not line.endswith("\\"):
            whole = "\n ".join(parts)
            if head := re.match(r"(?:ONBUILD\s+)?([a-z]+)(?:[ \t]+--\S+)*", whole, re.IGNORECASE):
                yield number - len(parts) + 1, head[1].upper(), whole[head.end() :]
            parts = []


def _json_form(arguments: str) -> list[str]:
    with suppress(ValueError, RecursionError):
        if isinstance(listed := json.loads(arguments.replace("\\\n", "")), list):
            return [word for word in listed if isinstance(word, str)]
    return []


def _versions(image: str) -> Iterator[tuple[str, str]]:
    """Yield (package, version) for what an image's name tells."""
    name, _, tag = image.rpartition(":") if ":" in posixpath.basename(image) else (image, "", "")
    version = re.match(r"v?(\d+(?:\.\d+){0,2})", tag)
    package = next((one for one, pattern in _VERSIONED.items() if re.fullmatch(pattern, name)), None)
    if package and version:
        yield knowledge.package_name(package), version[1]
    if python := _PYTHON_TAG.search(tag):
        minor = "" if name.startswith("floydhub/") else python[2]  # FloydHub puts a build number there.
        yield "python", f"{python[1]}.{minor}".rstrip(".")
    elif conda := re.search(r"continuumio/(?:ana|mini)conda(3)?", name):
        yield "python", conda[1] or "2.7"
    elif name.endswith("tensorflow/tensorflow") and re.match(r"[01]\.", tag):
        yield "python", "2.7"


def _in_the_project(include: Include, copies: Sequence[tuple[str, str]]) -> Include:
    """Trace a path in the image back to the project, whose top or the Dockerfile's folder was the context."""
    folder = posixpath.dirname(include.evidence.file)
    parts = include.paths[0].removeprefix(f"{folder}/").strip("/").split("/")[-6:]
    tails = ["/".join(parts[start:]) for start in range(len(parts))]
    names = [source for source, target in copies if posixpath.basename(target) == parts[-1]]
    names += [source for source, _ in copies if posixpath.basename(source) == parts[-1]]
    names += [*tails, *(f"{source}/{tail}" for source, _ in copies for tail in tails)]
    paths = (posixpath.join(context, name.lstrip("/")) for name in names for context in (folder, ""))
    return replace(include, paths=tuple(dict.fromkeys(paths))[:_MOST_COPIES])


READER = Reader("docker", r"dockerfile([._-].*)?|.*\.dockerfile", _read)
