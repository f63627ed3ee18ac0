"""Reads what setup.cfg declares."""

import re

from dlstrata import files
from dlstrata.project.facts import Facts
from dlstrata.project.readers import lines, specs
from dlstrata.project.readers.base import Include, Reader


def _read(path: str, text: str, facts: Facts) -> list[Include]:
    parser = files.parse_ini(text)
    sections = {name.lower(): parser[name] for name in parser.sections()}
    found, index = specs.Listing(path), lines.Index(text)
    if "metadata" in sections:
        specs.note_own_name(sections["metadata"].get("name"), path, facts)
    for section in ("options", "options.extras_require"):
        for key, value in sections[section].items() if section in sections else ():
            name = key.replace("-", "_")
            if name == "python_requires":
                found.add_python(value, index.find(section, key))
            elif name == "dependency_links" and section == "options":
                for link in re.split("[\n,]", value):
                    found.add_link(link, index.find(section, key, link))
            elif name in ("install_requires", "setup_requires") or section != "options":
                for line in _items(value):
                    found.add(line, index.find(section, key, line), only_if_used=section != "options")
    found.declared = specs.mark_hints(found.declared, path, may_be_generated=False)
    return found.record(facts)


def _items(value: str) -> list[str]:
    if value.startswith("file:"):
        return [f"-r {name.strip()}" for name in value.removeprefix("file:").split(",")]
    # On one line, a semicolon parts two requirements, unless a marker follows it.
    return value.split("\n") if "\n" in value or re.search("['\"]", value) else value.split(";")


READER = Reader("setupcfg", r"setup\.cfg", _read, largest=files.LARGEST_INI)
