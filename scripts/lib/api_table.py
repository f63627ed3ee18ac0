"""Merges the dumps of a package's releases into the table that dlstrata.ecosystem.api reads."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from itertools import groupby
from typing import Any

from packaging.version import Version

Node = dict[str, Any]  # as api_dump.py writes it
# What one dotted name means in each release: nothing, or the nodes with the graph that each is in.
Meanings = list[list[tuple[Node, list[Node]]]]

_NOISE = re.compile(
    r"tests?|test_\w*|\w*_(test|benchmark)|_?gen_\w+|setup|conftest|__\w*"
    r"|absolute_import|division|print_function|unicode_literals|annotations"
)


@dataclass(frozen=True)
class Release:
    version: str
    day: date
    graphs: list[list[Node]]  # one for each Keras backend


def _member(meanings: Meanings, name: str) -> Meanings:
    """Look a name up in each release. What could not be opened counts as having it."""
    found: Meanings = []
    for release in meanings:
        found.append([])
        for node, graph in release:
            if name in node.get("members", {}):
                found[-1] += [(graph[number], graph) for number in node["members"][name]]
            elif "members" not in node or node.get("open") or name in node.get("files", []):
                found[-1].append((graph[0], graph))
    return found


def _nodes(meanings: Meanings) -> list[Node]:
    return [node for release in meanings for node, _ in release]


def _ranges(flags: list[bool], versions: list[str]) -> str:
    """Write releases as runs, with open ends, so that surveying one more release changes few lines."""
    runs = []
    for flag, group in groupby(zip(flags, versions, strict=True), lambda pair: pair[0]):
        run = [version for _, version in group]
        if flag:
            runs.append(
                f"{run[0] if run[0] != versions[0] else ''}-{run[-1] if run[-1] != versions[-1] else ''}"
            )
    return ",".join(runs)


class _Merger:
    def __init__(self, rules: dict[str, Any], versions: list[str]) -> None:
        self.rules = rules
        self.versions = versions

    def matches(self, rule: str, path: str) -> bool:
        return any(re.fullmatch(pattern, path) for pattern in self.rules.get(rule, []))

    def keyword_lines(self, name: str, meanings: Meanings) -> Iterator[str]:
        present = [bool(release) for release in meanings]
        by_range = defaultdict(list)
        for keyword in sorted(
            {k for node in _nodes(meanings) for k in node.get("named", [])} - {"self", "cls"}
        ):
            flags = [any(keyword in node.get("accepted", [keyword]) for node, _ in r) for r in meanings]
            if flags != present and any(flags):
                by_range[_ranges(flags, self.versions)].append(keyword)
        for ranges, keywords in by_range.items():
            yield f"{name}({','.join(keywords)}) {ranges}"

    def lines(self, path: str, meanings: Meanings) -> Iterator[str]:
        """Yield the section of a module or class, and then those of what is under it."""
        parents = _nodes(meanings)
        files = {name for node in parents for name in node.get("files", [])}
        detailed = self.matches("detailed", path)
        names = set(files)
        is_class = path in self.rules.get("classes", [])
        if detailed or is_class or not self.matches("internal", path):
            names.update(name for node in parents for name in node.get("members", {}))
        section: list[str] = []
        below: list[str] = []
        for name in sorted(names):
            child = f"{path}.{name}"
            if _NOISE.fullmatch(name) or self.matches("never", child):
                continue
            member = _member(meanings, name)
            known = [node for node in _nodes(member) if node]
            is_private = name.startswith("_")
            if name not in files and not self.matches("always", child):
                is_module = bool(known) and all(node["module"] for node in known)
                is_foreign = bool(known) and all(node["foreign"] for node in known)
                if is_private and (is_module or is_foreign or not detailed):
                    continue
                if is_foreign and (is_module or not (files or is_class)):
                    continue
            flags = [bool(release) for release in member]
            if flags != [bool(release) for release in meanings]:
                section.append(f"{name} {_ranges(flags, self.versions)}")
            if not is_private:
                section += self.keyword_lines(name, member)
            if self.enters(child, name in files) and (name in ("_impl", "_six") or not is_private):
                below += self.lines(child, member)
        if section:
            yield f"[{path}]"
        yield from section
        yield from below

    def enters(self, path: str, is_file: bool) -> bool:
        if self.matches("closed", path):
            return False
        return is_file or self.matches("aliases", path) or path in self.rules.get("classes", [])


def table(rules: dict[str, Any], releases: list[Release], published: list[Version]) -> str:
    versions = [release.version for release in releases]
    first, last = Version(versions[0]), Version(versions[-1])
    meanings: Meanings = [[(graph[1], graph) for graph in release.graphs] for release in releases]
    lines = [
        "# Written by scripts/survey-api. The format is described in api.py.",
        " ".join(f"{release.version}@{release.day}" for release in releases),
        " ".join(str(version) for version in published if first <= version <= last),
        *_Merger(rules, versions).lines(rules["root"], meanings),
    ]
    return "\n".join(lines) + "\n"
