"""Parses a .theanorc. The host loads this file by its path, so it may import only the standard library."""

import re

MYPY = False
if MYPY:
    from typing import List, Tuple  # noqa: F401


def parse(text):
    # type: (str) -> List[Tuple[int, str, str]]
    """Return (line number, dotted key, value) for each setting. A line that is none has an empty key.

    configparser will not do: it refuses a repeated key, and misreads indented keys and comments.
    """
    entries = []  # type: List[Tuple[int, str, List[str]]]
    prefix, can_continue = "", False
    for number, raw in enumerate(text.split("\n"), 1):
        line = re.sub(r"(^|\s)[#;].*", "", raw).strip()
        header = re.match(r"\[\s*([A-Za-z_][A-Za-z0-9_.]*)\s*\]$", line)
        setting = re.match(r"([A-Za-z_][A-Za-z0-9_.]*)\s*[=:](.*)", line)
        if header:
            section = header.group(1).lower()
            prefix, can_continue = "" if section in ("global", "default") else section + ".", False
        elif setting:
            entries.append((number, prefix + setting.group(1).lower(), [setting.group(2).strip()]))
            can_continue = True
        elif line and can_continue and raw[0].isspace():
            entries[-1][2].append(line)
        elif line:
            entries.append((number, "", [line]))
            can_continue = False
    return [(number, key, " ".join(parts).strip()) for number, key, parts in entries]
