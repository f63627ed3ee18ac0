"""Describes a project's code as it is now: its commit, what differs from that, and its files' hashes."""

import hashlib
import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from dlstrata import confinement
from dlstrata.downloads import git
from dlstrata.project import tree
from dlstrata.records.schema import Code
from dlstrata.records.secrets import Secrets

# These bound the time that a record takes. The files that the command runs or names are always hashed.
_MOST_LISTED, _MOST_HASHED = 5000, 500
_LARGEST, _LARGEST_NAMED, _LARGEST_PATCH = 200_000, 20_000_000, 2_000_000
_LARGEST_JSON = 10_000
_CODE = re.compile(
    r".*\.(py|pyx|ipynb|sh|c|cc|cpp|cu|h|json|ya?ml|cfg|ini|toml|gin|conf|config|prototxt|pbtxt)"
    r"|(.*/)?(makefile|\.theanorc)"
)
_PRIVATE = re.compile(
    r"(^|/)(\.env|\.netrc|id_[a-z0-9]+$|kaggle\.json)|credential|secret|passw|\.(pem|key)$"
    r"|(^|[/_.-])(token|keys?)\.(?!py$)"
)


def describe(project: Path, used: Collection[str], secrets: Secrets) -> tuple[Code, bytes]:
    """Return it with the uncommitted change as a patch. `used` may be files that the command uses."""
    listed = (
        name for name, _ in islice(tree.entries(project), _MOST_LISTED) if _CODE.fullmatch(name.lower())
    )
    limits = dict.fromkeys(islice(listed, _MOST_HASHED), _LARGEST) | dict.fromkeys(used, _LARGEST_NAMED)
    code, texts = Code(), {}

    def is_code(name: str, data: bytes) -> bool:
        if name.lower().endswith(".json"):  # It is as often data or a result.
            return name in used and len(data) <= _LARGEST_JSON
        return name in used if name.lower().endswith(".ipynb") else bool(_CODE.fullmatch(name.lower()))

    def read(name: str, limit: int) -> None:
        with suppress(OSError, ValueError):
            data = confinement.read(project, name, limit)
            code.files[name] = hashlib.sha256(data).hexdigest()
            if len(data) <= _LARGEST and b"\0" not in data and is_code(name, data):
                texts[name] = data

    for name, limit in sorted(limits.items()):
        read(name, limit)
    if not (head := git.head(project)):
        return code, b""
    code.commit, code.origin = head, git.origin(project).strip() or None
    if (found := git.uncommitted(project, head, list(code.files))) is None:
        return code, b""
    for name in islice(sorted(found.patches.keys() - code.files.keys()), _MOST_HASHED):
        read(name, _LARGEST_PATCH)
    # People have git ignore the files that hold their secrets.
    code.patch_gaps = [
        f"{name} is left out, since git ignores it." for name in sorted(found.ignored & set(used))
    ]
    sections = {
        name: _added(name, texts[name]) if name in texts else b"" for name in found.new
    } | found.patches
    code.changed = sorted(sections)
    return code, b"".join(_shown(code, sections, secrets))


def _shown(code: Code, sections: dict[str, bytes], secrets: Secrets) -> Iterator[bytes]:
    room = _LARGEST_PATCH
    for name, section in sorted(sections.items()):
        if _PRIVATE.search(name.lower()) or b"PRIVATE KEY-----" in section:
            code.patch_gaps.append(f"{name} is left out, since it may be a secret.")
        elif not 0 < len(section) <= room or b"\nBinary files " in section:
            code.patch_gaps.append(f"{name} is left out, since it is large or not code.")
        else:
            room -= len(section)
            head, mark, body = section.partition(b"\n@@")
            hidden = os.fsencode(secrets.hide(os.fsdecode(body)))
            if hidden != body:
                code.patch_gaps.append(f"In {name}, *** stands for what may be a secret.")
            yield head + mark + hidden


def _added(name: str, data: bytes) -> bytes:
    path = os.fsencode(name)
    head = b"diff --git a/%s b/%s\nnew file mode 100644\n" % (path, path)
    if not data:
        return head
    lines = data.removesuffix(b"\n").split(b"\n")
    end = b"" if data.endswith(b"\n") else b"\\ No newline at end of file\n"
    head += b"--- /dev/null\n+++ b/%s\t\n@@ -0,0 +1,%d @@\n" % (path, len(lines))
    return head + b"".join(b"+%s\n" % line for line in lines) + end
