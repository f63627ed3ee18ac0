"""The engine's images: looked up, pulled, pushed, saved and loaded."""

import json
import re
import tarfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO, Any

from docker import auth
from docker.errors import APIError, ImageNotFound, NotFound
from docker.utils import parse_repository_tag

from dlstrata.downloads import retries
from dlstrata.engine import logins, transfers
from dlstrata.engine.connection import PLATFORM, Connected, explain
from dlstrata.errors import BadInput, Failed, Unavailable

_PULL_PATIENCE = 600  # In seconds. Some engines are silent while they unpack a layer of several GB.
# Podman and the containerd store give a digest also to an image that was built here.
_LOCAL_DIGEST = re.compile(r"(localhost/)?(dlstrata[\w-]*|moby-dangling|<none>)@")
_BUSY = re.compile(
    r"too ?many ?requests|HTTP 429|\b50[0234] (Internal Server|Bad Gateway|Service Unav|Gateway Time)",
    re.IGNORECASE,
)


class PushRefused(Exception):
    """The engine refused a push. The message is the engine's own."""


@dataclass(frozen=True)
class Image:
    id: str
    tags: list[str]
    labels: dict[str, str]
    size: int
    architecture: str
    layers: list[str]
    tagged: float = 0  # When it last got a tag, or else when it was made.
    is_pulled: bool = False  # A registry has it too.


def seconds_of(text: str | None) -> float:
    """Read one of the engine's times. It writes the year 1 for none, and more decimals than Python reads."""
    plain = re.sub(r"\.\d+", "", text or "0001").replace("Z", "+00:00")
    fraction = re.search(r"\.\d+", text or "")
    if plain.startswith("0001"):
        return 0
    return datetime.fromisoformat(plain).timestamp() + (float(fraction[0]) if fraction else 0)


class Images(Connected):
    def image(self, reference: str) -> Image | None:
        try:
            found = self.api.inspect_image(reference)
        except ImageNotFound:
            return None
        labels = (found.get("Config") or {}).get("Labels") or {}  # Engine 29 omits empty fields
        layers = found["RootFS"].get("Layers") or []
        tagged = seconds_of((found.get("Metadata") or {}).get("LastTagTime")) or seconds_of(
            found.get("Created")
        )
        is_pulled = any(not _LOCAL_DIGEST.match(name) for name in found.get("RepoDigests") or [])
        tags, architecture = found.get("RepoTags") or [], found["Architecture"]
        return Image(found["Id"], tags, labels, found["Size"], architecture, layers, tagged, is_pulled)

    def images(self, label: str) -> list[Image]:
        found = (self.image(listed["Id"]) for listed in self.api.images(filters={"label": label}))
        return [image for image in found if image]

    def images_labelled(self, start: str) -> list[Image]:
        """Return the images that have a label whose name starts so."""
        listed = (
            one for one in self.api.images() if any(n.startswith(start) for n in one.get("Labels") or ())
        )
        return [image for name in {one["Id"] for one in listed} if (image := self.image(name))]

    def step_sizes(self, image: Image) -> list[int]:
        """Return the bytes that each instruction added, from the first on."""
        try:
            return [step["Size"] for step in reversed(self.api.history(image.id))]
        except NotFound:
            return []

    def tags(self, pattern: str) -> list[str]:
        listed = self.api.images(filters={"reference": pattern})
        return [tag for image in listed for tag in image.get("RepoTags") or [] if fnmatchcase(tag, pattern)]

    def last_instruction(self, image: Image) -> str:
        try:
            return str(self.api.history(image.id)[0].get("CreatedBy", ""))
        except NotFound:  # It was removed just now.
            return ""

    def config_digest(self, image: Image) -> str:
        if "io.containerd.snapshotter" not in str(self.info.get("DriverStatus")):
            return image.id
        # In the containerd store, an image's id is its manifest's digest. The config's is only in a saved
        # copy.
        with self.saved(image.id) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
            for member in archive:
                if member.name == "manifest.json" and (manifest := archive.extractfile(member)):
                    return "sha256:" + Path(json.load(manifest)[0]["Config"]).stem
        raise Failed(f"The engine saved {image.id} with no manifest. Build or pull it again.")

    def tag(self, image: Image, name: str) -> None:
        self.api.tag(image.id, *parse_repository_tag(name))

    def login(self, registry: str) -> dict[str, str]:
        return logins.stored(registry)

    def pull(self, reference: str, on_output: Callable[[str], None] = lambda line: None) -> Image:
        registry = auth.resolve_repository_name(parse_repository_tag(reference)[0])[0]
        try:
            login = self.login(registry)
        except BadInput as error:  # A public image needs none.
            on_output(f"Pulling with no login. {error}")
            login = {}
        for failures in range(1, retries.ATTEMPTS):
            try:
                return self._pull(reference, registry, login, on_output)
            except Unavailable as error:
                if not _BUSY.search(str(error)):
                    raise
            retries.wait(retries.pause(failures), f"The registry {registry} is busy")
        return self._pull(reference, registry, login, on_output)

    def _pull(
        self, reference: str, registry: str, login: Mapping[str, str], on_output: Callable[[str], None]
    ) -> Image:
        url, asked = self._pull_request(reference, registry)
        try:
            for event in transfers.events(
                self.api,
                url,
                _PULL_PATIENCE,
                _announcer(registry, on_output),
                params=asked,
                login=auth.encode_header(dict(login)) if login else None,
            ):
                if problem := transfers.error_in(event):
                    raise Unavailable(problem)
        except APIError as error:
            raise Unavailable(str(error.explanation)) from None
        except transfers.Stalled as stall:
            raise Unavailable(f"{stall} from the registry {registry}") from None
        image = self.image(reference)
        if image is None:
            raise Unavailable("the engine reported no error, but has no such image")
        return image

    def _pull_request(self, reference: str, registry: str) -> tuple[str, dict[str, Any]]:
        repository, tag = parse_repository_tag(reference)
        asked = {"fromImage": repository, "tag": tag or "latest", "platform": PLATFORM}
        return self.api._url("/images/create"), asked

    def _push_settings(self, registry: str) -> dict[str, str]:
        return {}

    def push(
        self,
        name: str,
        login: Mapping[str, str],
        on_output: Callable[[str], None],
        patience: float = transfers.PATIENCE,
    ) -> None:
        repository, tag = parse_repository_tag(name)
        registry = name.partition("/")[0]
        try:
            for event in transfers.events(
                self.api,
                self.api._url(f"/images/{repository}/push"),
                patience,
                _announcer(registry, on_output),
                params={"tag": tag, **self._push_settings(registry)},
                login=auth.encode_header(dict(login)),
            ):
                if problem := transfers.error_in(event):
                    raise PushRefused(problem)
                if re.match("Pushed|Layer already|Already|Mounted|Retrying in 1 s", event.get("status", "")):
                    on_output(f"{event.get('id', '')}: {event['status']}")
        except APIError as error:
            raise PushRefused(str(error.explanation)) from None
        except transfers.Stalled as stall:
            raise PushRefused(f"{stall}; --timeout SECONDS allows a slow registry more") from None

    @contextmanager
    def saved(self, reference: str) -> Iterator[IO[bytes]]:
        """Yield a stream of the image, as `docker save` writes it."""
        # The SDK's get_image gives chunks, and tarfile wants a file.
        url = self.api._url("/images/{0}/get", reference)
        with self.api.get(url, stream=True, timeout=None) as response:
            self.api._raise_for_status(response)
            yield response.raw

    def load(self, archive: Path) -> Image:
        said = ""
        with archive.open("rb") as stream:
            for event in self.api.load_image(stream):
                if "error" in event:
                    raise explain("The engine cannot load the image", event["error"])
                said += event.get("stream", "")
        named = re.search(r"Loaded image(?: ID)?: (\S+)", said)
        if image := named and self.image(named[1]):
            return image
        raise Failed(f"The engine loaded no image: {said}")

    def import_root(self, archive: Path, tag: str, label: str) -> None:
        # The SDK's import takes no platform, and would label the image with the host's.
        repository, name = parse_repository_tag(tag)
        asked = {"fromSrc": "-", "repo": repository, "tag": name, "platform": PLATFORM}
        with archive.open("rb") as stream:
            answer = self.api.post(
                self.api._url("/images/create"),
                params=asked | {"changes": f"LABEL {label}"},
                data=stream,
                headers={"Content-Type": "application/x-tar"},
                timeout=None,
            )
        for line in self.api._result(answer).splitlines():
            if problem := line.strip() and transfers.error_in(json.loads(line)):
                raise explain(f"Importing {tag} failed", problem)

    def copy_with_label(self, source: str, tag: str, label: str) -> None:
        container = self.api.create_container(source, ["true"], network_disabled=True)["Id"]
        try:
            self.api.commit(container, *tag.split(":"), changes=[f"LABEL {label}", 'CMD ["bash"]'])
        finally:
            self.api.remove_container(container, v=True)

    def remove_image(self, reference: str) -> str | None:
        """Remove an image. If the engine refuses, as it does while a container uses it, return the reason."""
        try:
            self.api.remove_image(reference)
        except NotFound:
            pass
        except APIError as error:
            if error.status_code != 409:
                raise
            return str(error.explanation)
        return None


def _announcer(registry: str, on_output: Callable[[str], None]) -> Callable[[float], None]:
    return lambda seconds: on_output(f"Waiting for the registry {registry}: no progress for {seconds:g} s")
