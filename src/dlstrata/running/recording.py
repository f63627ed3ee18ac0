"""Makes the record of a plan's run, and fills it in while a local run goes on."""

import os
import platform
import posixpath
import shutil
import stat
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path

from dlstrata import __version__, errors, files
from dlstrata.gpus.cards import Gpus
from dlstrata.paths import WORK
from dlstrata.planning.plan import Plan
from dlstrata.planning.request import Request, on_host
from dlstrata.records import code, journal, schema, secrets, store
from dlstrata.records.output_log import OutputLog
from dlstrata.records.secrets import Secrets
from dlstrata.runners.interface import Session
from dlstrata.running.build_image import BuiltImage
from dlstrata.running.given_image import GivenImage
from dlstrata.stacks import cpu_builds, lockfile

_MOST_WORDS = 1000


@dataclass(frozen=True)
class Draft:
    record: schema.Record
    attached: Mapping[str, bytes]
    secrets: Secrets


def draft(
    request: Request,
    options: Mapping[str, schema.Option],
    plan: Plan,
    image: BuiltImage | GivenImage,
    runtime: str,
    gpus: Gpus,
    swept: Collection[str] = (),
    all_words: Iterable[str] = (),
) -> Draft:
    """For a sweep, `swept` are its names, and `all_words` those of every task's command."""
    container, selection = plan.container, plan.selection
    typed = [text for value in options.values() if isinstance(value, list) for text in value]
    unseen = [text for text in request.environment if "=" not in text]
    found = secrets.find(container.environment, unseen, [*request.command, *typed], swept)
    hide = found.hide
    described, patch = code.describe(plan.project, _used(plan, all_words), found)
    facts, attached = _image(image, selection.backend)
    record = schema.Record(
        id=store.new_id(),
        dlstrata=__version__,
        created=time.time(),
        host=platform.node(),
        folder=str(Path.cwd()),
        project=str(plan.project),
        options={name: _hidden(value, found) for name, value in options.items()},
        command=list(map(hide, request.command)),
        workdir=container.workdir,
        variables={name: found.of_a_variable(name, value) for name, value in container.environment.items()},
        settings={path: hide(text) for path, text in container.files.items()},
        mounts=[schema.Mount(source=str(s), target=t, read_only=ro) for s, t, ro in container.mounts],
        decisions=[
            hide(text)
            for text in (
                *(f"Taking {move}." for move in selection.moves),
                selection.runtime,
                *selection.warnings,
            )
            if text
        ],
        code=described,
        image=facts,
        runtime=runtime,
        cards=list(map(str, gpus.cards)),
        driver=gpus.driver,
    )
    return Draft(record, attached | ({store.PATCH: patch} if patch else {}), found)


def _hidden(value: schema.Option, found: Secrets) -> schema.Option:
    if isinstance(value, list):
        return list(map(found.hide, value))
    return found.hide(value) if isinstance(value, str) else value


def _used(plan: Plan, more: Iterable[str]) -> set[str]:
    """Return the files that the command runs, and its words, since one may name a settings file."""
    start = posixpath.relpath(plan.container.workdir, WORK)
    given = dict.fromkeys([*(word for command in plan.commands for word in command), *more])
    words = [word.rpartition("=")[2] for word in given if not word.isdigit()][:_MOST_WORDS]
    named = (posixpath.normpath(posixpath.join(start, word)) for word in words if word[:1] != "/")
    return {*(source.path for source in plan.sources), *plan.executed, *named}


def _image(image: BuiltImage | GivenImage, backend: str) -> tuple[schema.Image, dict[str, bytes]]:
    if isinstance(image, GivenImage):
        stack, digest = image.stack, image.labels.get("dlstrata.lock", "")
        versions, attached = image.imported(backend), {"packages.json": image.packages}
    else:
        variant, lock = image.image, image.image.file.lock()
        lock = cpu_builds.swapped(lock, variant.layers) if variant.cpu_only else lock
        held, text = lock.in_layers(variant.layers), lock.dumps().encode()
        stack, digest, attached = (
            image.plan.selection.stack_name,
            sha256(text).hexdigest(),
            {"dlstrata.lock": text},
        )
        versions = {lockfile.without_device(one.name.lower()): one.version for one in held}
        versions |= lockfile.versions(held, backend) | {"python": variant.file.stack.python}
    return schema.Image(name=image.name, id=image.id, stack=stack, lock=digest, packages=versions), attached


class Recorder:
    def __init__(self, folder: store.Folder, made: Draft) -> None:
        self.folder, self.record = folder, made.record
        self.state: dict[str, object] = {"node": platform.node(), "started": time.time(), "cores": _cores()}
        self.log = OutputLog(folder.of_task(0, "log"), made.secrets)
        self.on_set_up: Callable[[], None] = lambda: None
        self._remote_journal: Path | None = None
        folder.of_task(0, "journal").touch()
        folder.write_state(0, self.state)

    def listening(self, session: Session) -> Session:
        return replace(
            session, on_output=self.log.add, on_stop=lambda name: self.state.update(signal=name[3:])
        )

    def with_journal(self, session: Session, kept_files: Path | None = None) -> Session:
        """A remote engine cannot mount the journal, so it comes back among the files that were kept."""
        if kept_files:
            path = f"/tmp/.dlstrata-journal-{self.record.id}"
            self._remote_journal = on_host(path, [(kept_files, "/", False)])
        else:
            path = journal.PATH
            session = replace(
                session, folders=[*session.folders, (self.folder.of_task(0, "journal"), path, False)]
            )
        return replace(session, environment={**session.environment, journal.VARIABLE: path})

    def use_image(self, name: str, id: str) -> None:
        """Note the image that the setup commands have made."""
        self.record.image.name, self.record.image.id = name, id
        files.write_text(self.folder.path / store.RECORD, store.dumps(self.record))
        self.on_set_up()

    def finish(self, places: list[Path]) -> None:
        self.log.close()
        with suppress(OSError):
            if self._remote_journal and stat.S_ISREG(self._remote_journal.lstat().st_mode):
                shutil.move(self._remote_journal, self.folder.of_task(0, "journal"))
        if not self.log.is_complete or any(map(_is_full, places)):
            self.state.setdefault("problem", "A disk is full, so the output or the files may be incomplete.")
        with suppress(OSError):  # The run's own status matters more, and the record then says "cut off".
            self.folder.write_state(0, self.state | {"ended": time.time()})


def _cores() -> int | None:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()


def _is_full(folder: Path) -> bool:
    with suppress(OSError):
        return os.access(folder, os.W_OK) and shutil.disk_usage(folder).free < 1 << 16
    return False


@contextmanager
def recorded(made: Draft) -> Iterator[Recorder]:
    """The block sets `state["status"]` once the command has ended. An error of dlstrata's is recorded too."""
    with store.created(made.record, made.attached) as folder:
        recorder = Recorder(folder, made)
        try:
            yield recorder
        except KeyboardInterrupt:
            recorder.state.update(status=errors.INTERRUPTED, signal="INT")
            raise
        except (errors.DlstrataError, OSError) as caught:
            error = errors.from_os_error(caught) if isinstance(caught, OSError) else caught
            recorder.state.update(status=error.status, problem=made.secrets.hide(str(error)))
            raise
        finally:
            written = [Path(one.source) for one in made.record.mounts if not one.read_only]
            recorder.finish([folder.path, *written])
