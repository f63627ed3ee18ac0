"""Publishes one image: verify, push under an immutable tag, attach the SBOM and report, and move the tag."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from dlstrata.build import marks
from dlstrata.engine import Engine, Image, PushRefused
from dlstrata.engine.transfers import PATIENCE
from dlstrata.errors import BadInput, DlstrataError, Failed, Unavailable
from dlstrata.progress import Progress
from dlstrata.publish import inventory, sbom, tags
from dlstrata.registry import retries
from dlstrata.registry.repository import Manifest, Repository, TransientError
from dlstrata.reports import collect
from dlstrata.reports.schema import Report
from dlstrata.runners.docker.runner import DockerRunner
from dlstrata.running import standalone

T = TypeVar("T")

REPORT_TYPE = "application/vnd.dlstrata.report.v1+json"
_ON_GPU = "dlstrata.verified-on"
_SOURCE = "dlstrata.source"
_DENIED = re.compile(
    r"unauthorized|denied|authentication|authorization|credentials|\b40[13]\b", re.IGNORECASE
)


@dataclass
class Published:
    stack: str
    tag: str
    immutable_tag: str
    config_digest: str
    digest: str | None = None  # a dry run cannot know it
    sbom: str | None = None
    report: str | None = None
    changes: list[str] = field(default_factory=list)


def publish(
    engine: Engine,
    image: Image,
    name: str,
    moving: tags.MovingTag,
    require_gpu: bool,
    dry_run: bool,
    progress: Progress,
    on_report: Callable[[Report], None],
    patience: float = PATIENCE,
) -> Published:
    """Publish an image. Every step uses its id, so a concurrent build that takes its tag changes nothing."""
    tag = moving.name
    host = name.partition("/")[0]
    repository = Repository(name, host in _insecure_hosts(engine), patience, engine.login(host))

    def retrying(step: Callable[[], T], error: type[DlstrataError]) -> T:
        return retries.retrying(step, error, repository, progress)

    # Contact the registry before the slow part, so that a wrong address or password shows at once.
    retrying(repository.open, Unavailable)
    retrying(lambda: _require_own_tag(repository, moving), Unavailable)
    if repository.is_hidden:
        progress.note(f"{name} does not exist yet, or this login may not read it. A push will tell.")

    runner = DockerRunner(engine)
    outcome = collect.collect(
        runner, image, ["verify", *(["--require-gpu"] if require_gpu else [])], progress
    )
    on_report(outcome.report)
    if outcome.status:
        failed = [f"{r.mode} {r.name}: {r.reason}" for r in outcome.report.failed]
        lines = [f"{tag} did not pass verify, so nothing was pushed. {outcome.report.summary}", *failed[:5]]
        raise (Unavailable if outcome.status == 3 else Failed)("\n  ".join(lines))
    has_settings = image.labels.get(marks.TAG_LABEL) in image.tags and standalone.LABEL in image.labels
    if not (has_settings or marks.is_ours(engine, image)):
        progress.note("This image was built FROM ours. Its SBOM lacks what was added without apt or rpm.")

    config = engine.config_digest(image)
    done = Published(outcome.report.stack, f"{name}:{tag}", f"{name}:{tag}-{config[7:19]}", config)
    materials = inventory.bill_of_materials(runner, image, done.tag, config)
    release = _Release(engine, image, repository, done, dry_run, progress)
    retrying(lambda: release.complete(materials, outcome.report, moving), Failed)
    return done


def _require_own_tag(repository: Repository, moving: tags.MovingTag) -> None:
    held = repository.manifest(moving.name)
    attached = held and repository.manifest(_attachment(held, "sbom"))
    source = attached.fields.get("annotations", {}).get(_SOURCE) if attached else None
    if source and moving.source not in (None, source) and not moving.is_users:
        raise BadInput(
            f"{repository.name}:{moving.name} holds an image from another source, which this one would "
            f"displace. Give this one its own tag with --tag NAME. To replace it, add --tag {moving.name}"
        )


def _attachment(subject: Manifest, kind: str) -> str:
    return f"{subject.digest.replace(':', '-')}.{kind}"


@dataclass(frozen=True)
class _Release:
    """The steps of a release.

    Each is skipped if it is done, so a second run finishes what the first began.
    """

    engine: Engine
    image: Image
    repository: Repository
    done: Published
    dry_run: bool
    progress: Progress

    def complete(self, materials: dict[str, Any], report: Report, moving: tags.MovingTag) -> None:
        done, source = self.done, moving.source
        manifest = self._stored()
        if manifest is None and self._announce(f"push {done.immutable_tag}"):
            self._push()
            self.repository.expect_to_exist()
            manifest = self._stored()
            if manifest is None:
                raise TransientError("the push ended, but the registry does not have the image")
        if manifest is None:
            done.changes += ["attach the sbom", "attach the report", f"move {done.tag}"]
            return
        # The first look may have been refused, and someone may have taken the tag since.
        _require_own_tag(self.repository, moving)
        done.digest = manifest.digest
        on_gpu = any(r.device and r.device.kind == "gpu" and r.status == "passed" for r in report.results)
        done.sbom = self._attach(
            manifest, "sbom", sbom.MEDIA_TYPE, materials, {_SOURCE: source} if source else {}
        )
        done.report = self._attach(
            manifest, "report", REPORT_TYPE, report.to_json(), {_ON_GPU: "gpu"} if on_gpu else {}
        )
        tag = done.tag.rpartition(":")[2]
        if self.repository.manifest(tag) != manifest and self._announce(f"move {done.tag}"):
            self.repository.put(tag, manifest)

    def _announce(self, change: str) -> bool:
        if change not in self.done.changes:
            self.done.changes.append(change)
        self.progress.note(f"{'Would' if self.dry_run else 'About to'} {change}")
        return not self.dry_run

    def _stored(self) -> Manifest | None:
        manifest = self.repository.manifest(self.done.immutable_tag.rpartition(":")[2])
        if manifest and self.done.config_digest not in self.repository.config_digests(manifest):
            raise Failed(
                f"{self.done.immutable_tag} holds another image than the one that was verified, and such "
                "a tag is never overwritten. Find out who pushed it, delete it, and run again."
            )
        return manifest

    def _push(self) -> None:
        name = self.done.immutable_tag
        self.engine.tag(self.image, name)
        try:
            self.engine.push(name, self.repository.login, self.progress.output, self.repository.patience)
        except PushRefused as refusal:
            if "x509:" in str(refusal):
                raise Unavailable(
                    f"The engine does not trust a certificate of {self.repository.host} ({refusal}). "
                    "Add its CA to the system's trust store on the engine's machine, and restart the engine."
                ) from None
            if _DENIED.search(str(refusal)):
                raise self.repository.denied(str(refusal)) from None
            raise TransientError(self.repository.redact(str(refusal))) from None
        finally:
            # Removing an image's only tag would remove the image.
            if self.image.tags and name not in self.image.tags:
                self.engine.remove_image(name)

    def _attach(
        self, subject: Manifest, kind: str, media_type: str, body: object, notes: dict[str, str]
    ) -> str:
        tag = _attachment(subject, kind)
        stored = self.repository.manifest(tag)
        # A report from a GPU replaces one from a CPU, and never the other way round.
        is_current = stored and notes.items() <= stored.fields.get("annotations", {}).items()
        if not is_current and self._announce(f"attach the {kind}"):
            content = json.dumps(body, indent=1).encode()
            self.repository.attach(subject, tag, f"{kind}.json", media_type, content, notes)
        return f"{self.repository.name}:{tag}"


def _insecure_hosts(engine: Engine) -> list[str]:
    known = (engine.info.get("RegistryConfig") or {}).get("IndexConfigs") or {}
    return [host for host, settings in known.items() if not settings.get("Secure", True)]
