"""Lets scripts run that were saved on Windows. The container gets copies, and the project stays as it is."""

import codecs
import hashlib
from contextlib import suppress
from dataclasses import replace

from dlstrata import confinement, files, paths, sharing
from dlstrata.escaping import one_line
from dlstrata.planning.plan import Plan
from dlstrata.progress import Progress
from dlstrata.project.readers.base import LARGEST_SOURCE


def mended(plan: Plan, progress: Progress) -> Plan:
    mounts, names = list(plan.container.mounts), []
    for name in dict.fromkeys(plan.executed):
        with suppress(OSError, ValueError):
            path = confinement.file(plan.project, name)
            data = files.read_bytes(path, LARGEST_SOURCE)
            plain = data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
            if (
                plain == data
                or b"\0" in data
                or plan.container.on_host(f"{paths.WORK}/{name}") != plan.project / name
            ):
                continue
            copy = sharing.own(paths.cache() / "scripts") / hashlib.sha256(plain).hexdigest()
            sharing.folder(copy.parent)
            with files.draft(copy) as unfinished:
                unfinished.write_bytes(plain)
            copy.chmod(0o755)
            # The script may also be reached where the author had the project.
            places = [(source, target) for source, target, _ in plan.container.mounts if source.is_dir()]
            mounts += [
                (copy, f"{target}/{path.relative_to(source)}", True)
                for source, target in places
                if path.is_relative_to(source)
            ]
            names.append(name)
    if names:
        progress.note(one_line(f"Running copies of {', '.join(names)} without Windows' line ends (CRLF)."))
    return replace(plan, container=replace(plan.container, mounts=tuple(mounts)))
