"""Reads conda's environment files."""

from dataclasses import replace

import yaml

from dlstrata.project.facts import Declared, Facts
from dlstrata.project.readers import specs
from dlstrata.project.readers.base import Reader


def from_conda(path: str, text: str) -> list[Declared]:
    """Raise ValueError if the text is not YAML."""
    try:
        top = yaml.compose(text.replace("\t", "  "), yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(" ".join(str(error).split())) from None
    found = []
    for entry in _listed(top, "dependencies"):
        for node, read in [(entry, specs.conda), *((member, specs.pip) for member in _listed(entry, "pip"))]:
            if isinstance(node, yaml.ScalarNode) and (
                one := read(node.value, path, node.start_mark.line + 1)
            ):
                # PyPI does not know conda's names for libraries, so these count only if imported.
                found.append(replace(one, exported=read is specs.conda))
    return specs.mark_exported(found, path)


def _listed(node: yaml.Node | None, key: str) -> list[yaml.Node]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    lists = (v for k, v in pairs if isinstance(k, yaml.ScalarNode) and k.value.lower() == key)
    return [item for found in lists if isinstance(found, yaml.SequenceNode) for item in found.value]


def _read(path: str, text: str, facts: Facts) -> None:
    facts.declared += from_conda(path, text)


READER = Reader("conda", r"(.*[-_.])?(env|environment|conda)([-_.].*)?\.ya?ml", _read)
