"""Reads conda's environment files and its lists of packages."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import yaml

from dlstrata.project.facts import Facts
from dlstrata.project.readers import requirements, specs
from dlstrata.project.readers.base import Include, Reader

_KEYS = {"name", "channels", "dependencies", "prefix", "variables"}
# Ansible and Helm have lists of dependencies too.
_SIGN = re.compile(
    r"^channels *:|[-\[,] *['\"]?(\w+::)?(python|pip|numpy|tensorflow|keras|theano)\b", re.I | re.M
)


def _parse(text: str) -> yaml.Node | None:
    try:
        top: yaml.Node | None = yaml.compose(text.replace("\t", "  "), yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(" ".join(str(error).split())) from None
    return top


def _listing(path: str, top: yaml.Node | None) -> specs.Listing:
    found = specs.Listing(path)
    entries = _listed([top], "dependencies")
    for node in entries:
        if isinstance(node, yaml.ScalarNode) and node.value:
            if one := specs.conda(node.value, path, node.start_mark.line + 1):
                # PyPI does not know conda's names for libraries, so only well-known ones count.
                found.declared.append(replace(one, only_if_used=True, list_length=len(entries)))
            elif not node.value.startswith("_"):  # Such packages only steer conda's solver.
                found.ignore(node.value, node.start_mark.line + 1)
    for node in _listed(entries, "pip"):
        if isinstance(node, yaml.ScalarNode):
            # Old versions of conda wrote pip's packages as `name (/a/path)==1.0`.
            found.add(re.sub(r" \(/[^()]*\)", "", node.value), node.start_mark.line + 1)
    found.declared = specs.mark_hints(found.declared, path)
    return found


def _listed(nodes: Sequence[yaml.Node | None], key: str) -> list[yaml.Node]:
    """Return the items of the lists under a key. An alias may repeat a node, which is taken once."""
    pairs = (
        pair for node in dict.fromkeys(nodes) if isinstance(node, yaml.MappingNode) for pair in node.value
    )
    lists = dict.fromkeys(v for k, v in pairs if isinstance(k, yaml.ScalarNode) and k.value.lower() == key)
    return [item for found in lists if isinstance(found, yaml.SequenceNode) for item in found.value]


def _read(path: str, text: str, facts: Facts) -> list[Include]:
    return _listing(path, _parse(text)).record(facts)


def _read_any_yaml(path: str, text: str, facts: Facts) -> list[Include]:
    if re.search(r"^dependencies *:", text, re.I | re.M) and _SIGN.search(text):
        with suppress(ValueError):
            top = _parse(text)
            if isinstance(top, yaml.MappingNode) and all(
                isinstance(key, yaml.ScalarNode) and key.value.lower() in _KEYS for key, _ in top.value
            ):
                return _listing(path, top).record(facts)
    return []


def _read_any_list(path: str, text: str, facts: Facts) -> list[Include]:
    return [requirements.itself(path)] if requirements.is_from_conda(text) else []


READER = Reader("conda", r"(.*[-_.])?(env|environment|conda)([-_.].*)?\.ya?ml", _read)
YAML_READER = Reader("yaml", r".*\.ya?ml", _read_any_yaml, largest=100_000, is_minor=True)
LIST_READER = Reader(
    "condalist",
    r"(?=.*(conda|spec|env|explicit|package|pkgs)).*\.(txt|lock)",
    _read_any_list,
    largest=200_000,
    is_minor=True,
)
