"""The top layer of a project's image. It holds what `run` passes to a container, so that others need not."""

import io
import os
import posixpath
import re
import shlex
import tarfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePosixPath

from dlstrata import paths
from dlstrata.paths import HOME, WORK
from dlstrata.planning.plan import ABOVE, Plan
from dlstrata.runners import uploads

_FOLDER = "/opt/dlstrata/project"
# Apptainer evaluates an image's ENV in a shell, which also keeps these names for itself.
_PLAIN = re.compile(
    r"(?!(E?UID|GID|IFS|OPTIND|PWD|(APPTAINER|SINGULARITY)\w*)=)\w+=[\w@%+=:,./ -]*", re.ASCII
)


@dataclass(frozen=True)
class Layer:
    variables: Mapping[str, str]
    files: Mapping[str, str]
    links: Mapping[str, str]

    def archive(self) -> bytes:
        buffer = io.BytesIO()
        with uploads.tar(buffer) as archive:
            for path, text in self.files.items():
                entry = tarfile.TarInfo(path.lstrip("/"))
                entry.size = len(content := os.fsencode(text) if path.endswith(".sh") else text.encode())
                archive.addfile(entry, io.BytesIO(content))
            for path, target in self.links.items():
                entry = tarfile.TarInfo(path.lstrip("/"))
                entry.type, entry.linkname, entry.mode = tarfile.SYMTYPE, target, 0o777
                archive.addfile(entry)
        return buffer.getvalue()


def make(plan: Plan, has_notebook: bool, holds_links: bool = True) -> Layer:
    """Without `holds_links`, as in a folder of plain files, all links are made at the start."""
    container = plan.container
    variables = {"PYTHONDONTWRITEBYTECODE": "1", **container.portable_environment}
    if not has_notebook:  # Otherwise project.sh decides by the command.
        variables["MPLBACKEND"] = "agg"
    links, steps = {}, []
    # A mount on a link would land in /work, and hide the mounts in it. So the image has links only where
    # `run` mounts nothing, or mounts over them. project.sh makes the others.
    for target, source, is_writable in _other_names(plan):
        if holds_links and posixpath.dirname(target) == ABOVE:
            links[f"{_FOLDER}/packages/{posixpath.basename(target)}"] = source
            variables["PYTHONPATH"] += f":{_FOLDER}/packages"
            continue
        is_at_home = target.startswith(f"{HOME}/")
        if holds_links and is_writable and target.startswith("/home/") and target != HOME and not is_at_home:
            links[target] = source
        place = (
            f'"${{HOME:-}}"{shlex.quote(target.removeprefix(HOME))}' if is_at_home else shlex.quote(target)
        )
        steps.append(f"{'link' if is_writable else 'lacks_mount'} {place} {shlex.quote(source)}")
    plain = {name: text for name, text in variables.items() if fits_env(name, text)}
    late = {name: text for name, text in variables.items() if name not in plain}
    if plan.mode:  # As ENV, it would keep `verify` from the other modes.
        late["DLSTRATA_MODE"] = plan.mode
    steps += [shlex.join(["set_variable", name, text]) for name, text in late.items()]
    steps += [shlex.join(["lacks_variable", name]) for name in container.secret_names]
    if container.workdir != WORK:
        steps.append(f'enter {shlex.quote(container.workdir)} "$@"')
    files = {
        **container.files,
        f"{_FOLDER}/project.sh": _script("project.sh"),
        f"{_FOLDER}/steps.sh": "".join(f"{step}\n" for step in steps),
        "/.singularity.d/env/91-dlstrata-project.sh": _script("apptainer.sh"),
    }
    return Layer(plain, files, links)


def fits_env(name: str, text: str) -> bool:
    """Tell whether a variable can be in an image's ENV."""
    return bool(_PLAIN.fullmatch(f"{name}={text}"))


def _other_names(plan: Plan) -> Iterator[tuple[str, str, bool]]:
    """Yield the other places where parts of the project are mounted, with their paths under /work."""
    for source, target, read_only in plan.container.mounts:
        if source.is_relative_to(plan.project) and not PurePosixPath(target).is_relative_to(WORK):
            yield target, str(PurePosixPath(WORK, *source.relative_to(plan.project).parts)), not read_only


def _script(name: str) -> str:
    return (paths.IMAGES / "standalone" / name).read_text(encoding="utf-8")
