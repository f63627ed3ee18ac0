"""Keeps the tasks of a sweep from all resuming from one checkpoint that lies in the project.

Neither a file nor the code tells whether it is an input or was left by a trial. A script may even find its
training done, and write nothing. So each file that could hold weights must be declared, or moved away.
"""

import os
import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from dlstrata.cluster import task_files
from dlstrata.cluster.task_files import TaskFiles
from dlstrata.errors import BadInput
from dlstrata.escaping import one_line
from dlstrata.paths import WORK
from dlstrata.planning import request as requests
from dlstrata.planning.request import Mount, Request
from dlstrata.records.schema import Task

_TEXT = "py|ipynb|sh|bat|md|rst|txt|csv|tsv|json|jsonl|xml|html|ya?ml|cfg|ini|log"
_MEDIA = "png|jpe?g|gif|bmp|tiff?|p[bgp]m|webp|ico|wav|flac|mp[34]|ogg|au|midi?|avi|mov|mkv|webm|nii|dcm"
_DOCUMENTS = "pdf|e?ps|docx?|xlsx?|pptx?|od[pst]|ttf|otf|woff2?|mo|sw[op]|ds_store"
_PROGRAMS = r"py[cod]|o|a|so(\.[0-9]+)*|dll|dylib|exe|jar|whl|egg|sif"
_NO_WEIGHTS = (
    rf"\.({_TEXT}|{_MEDIA}|{_DOCUMENTS}|{_PROGRAMS}|tfrecords?)(\.(gz|bz2|xz|zip))?$"
    r"|ubyte(\.gz)?$|/events\.out\.tfevents|/\.(git|hg|svn)/|/\._"
)
# Python 2's pickles are text, and so is TensorFlow's file `checkpoint`.
_SAVED = r"\x00|cnumpy\.core\.multiarray$|^\([dl]p[01]$|^model_checkpoint_path:"
_NAMED_FOR_WEIGHTS = (
    r"(model|weight|param|checkpoint|ckpt|snapshot|state|epoch|best|save|net)[^/]{0,80}(/[^/]+)?"
    r"\.(txt|csv|json|xml|ya?ml)$"
)
# A file could hold weights if its path fits the first of a pair, and its head the second. A printed script
# gives these to `grep -P`, so they must mean the same there.
SIGNS = (
    (rf"(?is)^(?!.*({_NO_WEIGHTS}))", f"(?m){_SAVED}"),
    (rf"(?i){_NAMED_FOR_WEIGHTS}", rf"(?m){_SAVED}|[0-9]\.[0-9]{{7}}"),
)
HEAD = 65_536
_COMPILED = [(re.compile(path), re.compile(head.encode())) for path, head in SIGNS]
_FEW, _MOST_NAMED = 5, 20


def swept(request: Request, tasks: Sequence[Task]) -> list[Mount]:
    """Return read-only mounts of the weights that --each lists, which declares them as inputs."""
    values = {value for task in tasks for value in task.values.values()} if len(tasks) > 1 else set()
    paths = (re.sub(f"^{WORK}/", lambda _: f"{request.project}/", value) for value in values)
    inside = {requests.inside(request, path) for path in paths}
    mounted = [target for _, target, _ in requests.folders(request) if target != WORK]
    return [
        (request.project / name, f"{WORK}/{name}", True)
        for name in sorted(filter(None, inside))
        if not any(Path(WORK, name).is_relative_to(target) for target in mounted)
        and _could_hold_weights(request.project, name)
    ]


def check(start: TaskFiles) -> None:
    """Refuse a sweep whose tasks would each get a copy of a file that could hold weights."""
    project = start.copies[0][0]
    found = sorted(name for name in _copied_files(project, start) if _could_hold_weights(project, name))
    if not found:
        return
    places = _few_places(found)
    cures = [f"  --mount {shlex.quote(f'{project / place}:{WORK}/{place}:ro')}" for place in places]
    more = [f"  and {len(cures) - _MOST_NAMED} more"] if len(cures) > _MOST_NAMED else []
    others = f" and {len(found) - 1:,} more like it" if found[1:] else ""
    cause = (
        f"Every task would start with the project's {found[0]}{others}, which could hold weights. If the "
        "script resumes from such a file, the tasks are not independent. Move what an earlier run wrote out "
        "of the project. Declare each real input, such as data or pretrained weights:"
    )
    raise BadInput("\n".join(map(one_line, [cause, *cures[:_MOST_NAMED], *more])))


def _copied_files(project: Path, start: TaskFiles) -> Iterator[str]:
    pending = [""]
    while pending:
        folder = pending.pop()
        for name in task_files.copied(project / folder, f"{WORK}/{folder}".rstrip("/"), start):
            path = posixpath.join(folder, name)
            if (project / path).is_symlink():  # What it leads to is examined itself, or is in a mount.
                continue
            if (project / path).is_dir():
                pending.append(path)
            else:
                yield path


def _could_hold_weights(project: Path, name: str) -> bool:
    signs = [head for path, head in _COMPILED if path.search(f"/{name}")]
    if not (signs and os.path.isfile(project / name)):  # noqa: PTH113
        return False
    try:
        with (project / name).open("rb") as stream:
            head = stream.read(HEAD)
    except OSError as error:
        raise BadInput(
            one_line(f"Cannot read {project / name}: {error.strerror}. Correct that, or move it away.")
        ) from None
    return any(sign.search(head) for sign in signs)


def _few_places(names: Sequence[str]) -> list[str]:
    """Name folders only where the files are many, since the script may need to write beside them."""
    places, depth = list(names), max(name.count("/") for name in names)
    while len(places) > _FEW and depth:
        places = sorted({"/".join(place.split("/")[:depth]) for place in places})
        depth -= 1
    return places
