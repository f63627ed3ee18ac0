"""Reads packages as Pipenv and Poetry list them: a name, and then a version range or a table."""

import re
from typing import Any

from dlstrata.project.readers import specs

_CLAUSE = re.compile(r"(\^|~=?|[<>!=]{0,3}) ?v?(\d[\w.*+!-]*)")


def table(document: object, *keys: str) -> dict[str, Any]:
    """Return the table at a path of keys, in any letter case, or an empty one."""
    for key in keys:
        pairs = document.items() if isinstance(document, dict) else ()
        document = next((value for name, value in pairs if name.lower() == key), None)
    return document if isinstance(document, dict) else {}


def strings(value: object) -> list[str]:
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]


def add(listing: specs.Listing, name: str, value: object, number: int, only_if_used: bool) -> None:
    """Write an entry in pip's format, and add it."""
    for entry in value if isinstance(value, list) else [value]:
        given = entry if isinstance(entry, dict) else {"version": entry}
        extras = f"[{','.join(strings(given['extras']))}]" if given.get("extras") else ""
        if git := given.get("git"):
            revision = next((f"@{given[key]}" for key in ("ref", "rev", "tag", "branch") if key in given), "")
            part = f"#subdirectory={given['subdirectory']}" if "subdirectory" in given else ""
            text = f"{name}{extras} @ git+{str(git).removeprefix('git+')}{revision}{part}"
        elif location := given.get("path") or given.get("file") or given.get("url"):
            text = str(location)  # Pipenv may make up the name of such an entry.
        else:
            text = name + extras + specifier(str(given.get("version", "*")))
        markers = strings(given.get("markers"))
        markers += [
            f"{key} {given[key]}" for key in ("sys_platform", "os_name", "python_version") if key in given
        ]
        markers += [f"sys_platform == '{one}'" for one in strings(given.get("platform")) if one != "linux"]
        markers += [
            f"python_version {operator} '{version}'"
            for operator, version in _CLAUSE.findall(specifier(str(given.get("python", "*"))))
        ]
        marker = " and ".join(f"({one})" for one in markers) if markers[1:] else "".join(markers)
        is_optional, line = (
            only_if_used or given.get("optional") is True,
            f"{text} ; {marker}" if marker else text,
        )
        listing.add(line, number, is_optional, name="" if re.fullmatch("[0-9a-f]{7}", name) else name)


def add_indexes(listing: specs.Listing, sources: object, number: int) -> None:
    """Add a list of tables that each have an index's `url`."""
    for source in sources if isinstance(sources, list) else ():
        for url in strings(table(source).get("url")):
            listing.add_index(url, number)


def specifier(range_: str) -> str:
    """Translate Poetry's version range to pip's. Pip has no way to write alternatives, so they allow any."""
    if range_.strip() in ("", "*") or "|" in range_:
        return ""
    clauses = []
    for operator, version in _CLAUSE.findall(range_[:200]):
        if operator not in ("^", "~"):
            clauses.append(("==" if operator in ("", "=") else operator) + version)
            continue
        parts = [int(part) for part in re.findall(r"\d+", re.split(r"[^\d.]", version)[0])]
        first = next((index for index, part in enumerate(parts) if part), len(parts) - 1)
        raised = first if operator == "^" else min(1, len(parts) - 1)
        limit = ".".join(map(str, [*parts[:raised], parts[raised] + 1]))
        clauses.append(f">={version.removesuffix('.*')},<{limit}")
    return ",".join(clauses) or f"=={range_}"
