"""Reads pyproject.toml, in the standard layout and in Poetry's."""

from dlstrata import files
from dlstrata.project.facts import Facts
from dlstrata.project.readers import lines, specs, tables
from dlstrata.project.readers.base import Include, Reader
from dlstrata.project.readers.tables import strings, table


def _read(path: str, text: str, facts: Facts) -> list[Include]:
    document, found, index = files.parse_toml(text), specs.Listing(path), lines.Index(text)
    project, poetry = table(document, "project"), table(document, "tool", "poetry")
    specs.note_own_name(project.get("name") or poetry.get("name"), path, facts)

    for range_ in strings(project.get("requires-python")):
        found.add_python(range_, index.find("requires-python"))
    for line in strings(project.get("dependencies")):
        found.add(line, index.find("project", "dependencies", line))
    for name in strings(table(document, "tool", "setuptools", "dynamic", "dependencies").get("file")):
        found.add(f"-r {name}", index.find("tool.setuptools.dynamic", "dependencies"))
    for group, listed in table(project, "optional-dependencies").items():
        for line in strings(listed):
            found.add(line, index.find("project.optional-dependencies", group, line), only_if_used=True)
    for line in strings(table(document, "build-system").get("requires")):
        found.add(line, index.find("build-system", "requires", line), only_if_used=True)

    for name, value in table(document, "tool", "uv", "sources").items():
        if table(value).keys() & {"git", "url", "path"}:
            tables.add(found, name, value, index.find("tool.uv.sources", name), only_if_used=False)
    tables.add_indexes(found, table(document, "tool", "uv").get("index"), index.find("tool.uv.index", "url"))
    tables.add_indexes(found, poetry.get("source"), index.find("tool.poetry.source", "url"))

    groups = [("group", name, "dependencies") for name in table(poetry, "group")]
    for keys in [("dependencies",), ("dev-dependencies",), *groups]:
        for name, value in table(poetry, *keys).items():
            number = index.find(".".join(("tool", "poetry", *keys)), name)
            if name.lower() == "python":
                found.add_python(tables.specifier(str(value)), number)
            else:
                tables.add(found, name, value, number, only_if_used=keys != ("dependencies",))

    found.declared = specs.mark_hints(found.declared, path, may_be_generated=False)
    return found.record(facts)


READER = Reader("pyproject", r"pyproject\.toml", _read)
