"""One repository of an image registry, through oras, with Docker's own credentials."""

import hashlib
import json
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import docker.auth
import oras.defaults
import oras.provider
import requests

from dlstrata.downloads import retries
from dlstrata.engine import logins
from dlstrata.engine.connection import is_loopback
from dlstrata.engine.transfers import PATIENCE
from dlstrata.errors import Failed, Unavailable
from dlstrata.redaction import redact
from dlstrata.registry import authorization, tls

_OCI_MANIFEST = "application/vnd.oci.image.manifest.v1+json"
_ACCEPTED = (
    _OCI_MANIFEST,
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
)


class TransientError(Exception):
    """An error that may be temporary, so the step is worth trying again."""

    def __init__(self, cause: str, asked: int = 0) -> None:
        super().__init__(cause)
        self.asked = asked  # The seconds of the registry's Retry-After.


@dataclass(frozen=True)
class Manifest:
    media_type: str
    content: bytes

    @property
    def digest(self) -> str:
        return _digest(self.content)

    @property
    def fields(self) -> dict[str, Any]:
        return dict(json.loads(self.content))


def _digest(content: bytes) -> str:
    return "sha256:" + hashlib.sha256(content).hexdigest()


def _descriptor(media_type: str, content: bytes) -> dict[str, Any]:
    return {"mediaType": media_type, "digest": _digest(content), "size": len(content)}


class _Client(oras.provider.Registry):
    credentials: Mapping[str, str] = {}
    patience = PATIENCE

    def do_request(
        self,
        url: str,
        method: str = "GET",
        data: Any = None,
        headers: dict[str, str] | None = None,
        json: Any = None,
        stream: bool = False,
    ) -> requests.Response:
        """Replace oras's method, which has no time-out, sleeps on errors, and never renews a token."""
        timeout = (min(15, self.patience), self.patience)

        def send(more: Mapping[str, str]) -> requests.Response:
            sent = {**(headers or {}), **more}
            return self.session.request(
                method, url, data=data, json=json, headers=sent, timeout=timeout, stream=stream
            )

        response = send({})
        if response.status_code == 401 and not url.endswith("/v2/"):
            answer = authorization.answer(response, self.credentials, self.session, timeout)
            response = answer if isinstance(answer, requests.Response) else send({"Authorization": answer})
        # It is raised here, since oras would drop the headers of an answer to one of its own requests.
        if response.status_code in retries.TRANSIENT_STATUSES:
            raise _Busy(_cause(response), retries.asked_wait(response.headers))
        return response


class _Busy(TransientError):
    """The registry answered, and so its address and its scheme are right."""


def _cause(response: requests.Response) -> str:
    with suppress(ValueError, LookupError, TypeError):
        return f"HTTP {response.status_code}: {response.json()['errors'][0]['message']}"
    return f"HTTP {response.status_code}"


class Repository:
    def __init__(
        self, name: str, insecure: bool, patience: float = PATIENCE, login: Mapping[str, str] | None = None
    ) -> None:
        """`insecure` allows plain HTTP and any certificate, as for the engine's insecure-registries."""
        self.name, self.patience = name, patience
        self.host, _, path = name.partition("/")
        self.login = login or logins.stored(self.host)
        is_hub = docker.auth.resolve_index_name(self.host) == docker.auth.INDEX_NAME
        api = oras.defaults.registry.default_v2_registry["host"] if is_hub else self.host
        self._may_be_new = bool(self.login)
        self.is_hidden = False  # It does not exist yet, or the login may not read it.
        self._allows_http = insecure or is_loopback(self.host)
        self._client = _Client(api)
        self._client.credentials, self._client.patience = self.login, patience
        self._client.session.mount("https://", tls.adapter(self.host, insecure))
        # Docker uses no proxy for loopback either, and never a login from .netrc.
        self._client.session.trust_env = not is_loopback(self.host)
        self._client.session.auth = lambda request: request
        self._target = self._client.get_container(f"{api}/{path}")
        self._target.registry, self._target.namespace, self._target.repository = api, None, path

    def open(self) -> None:
        """Find out whether the registry uses HTTP or HTTPS."""
        try:
            self._request("GET", f"{self._target.registry}/v2/")
        except (Unavailable, TransientError) as error:
            has_tls = "CERTIFICATE_VERIFY_FAILED" in str(error)
            if has_tls or isinstance(error, _Busy) or not self._allows_http or self._client.prefix == "http":
                raise
            self._client.prefix = "http"
            try:
                self._request("GET", f"{self._target.registry}/v2/")
            except TransientError as second:
                if not isinstance(second, _Busy):
                    self._client.prefix = "https"  # It is down, and may come back with TLS.
                raise

    def manifest(self, tag: str) -> Manifest | None:
        response = self._request("GET", self._target.manifest_url(tag), {"Accept": ", ".join(_ACCEPTED)})
        if response.status_code == 404:
            return None
        # Quay and Docker Hub issue a token for a good login, and then refuse it for a repository that is new.
        has_token = response.request.headers.get("Authorization", "").startswith("Bearer ")
        if response.status_code == 401 and has_token and self._may_be_new:
            self.is_hidden = True
            return None
        self._may_be_new = False
        self._check(response)
        found = Manifest(response.headers.get("Content-Type", ""), response.content)
        if found.media_type not in _ACCEPTED:
            raise Failed(f"{self.host} does not answer like an image registry. Check its name and port.")
        return found

    def download(self, digest: str, path: Path, show: Callable[[int], None]) -> None:
        """Write a blob to a file, and check it."""
        held, size = hashlib.sha256(), 0
        with self._request("GET", self._target.get_blob_url(digest), stream=True) as response:
            self._check(response)
            try:
                with path.open("wb") as stream:
                    for chunk in response.iter_content(1 << 20):
                        held.update(chunk)
                        show(size := size + stream.write(chunk))
            except requests.RequestException as error:
                raise TransientError(self.redact(str(error))) from None
        if f"sha256:{held.hexdigest()}" != digest:
            raise TransientError("a layer does not match its digest")

    def expect_to_exist(self) -> None:
        """From now on, take a refusal to read for what it says."""
        self._may_be_new = False

    def config_digests(self, manifest: Manifest) -> set[str]:
        """Return the config digest of an image, or of each image in an index."""
        members = (self.manifest(member["digest"]) for member in manifest.fields.get("manifests", []))
        return {m.fields.get("config", {}).get("digest", "") for m in (manifest, *members) if m}

    def put(self, tag: str, manifest: Manifest) -> None:
        """Store a manifest under a tag. It is one request, so the tag cannot be left half moved."""
        headers = {"Content-Type": manifest.media_type}
        self._check(self._request("PUT", self._target.manifest_url(tag), headers, manifest.content))

    def attach(
        self,
        subject: Manifest,
        tag: str,
        title: str,
        media_type: str,
        content: bytes,
        notes: Mapping[str, str],
    ) -> Manifest:
        """Attach a file to an image. It also gets a tag, since many registries have no referrers API."""
        config = _descriptor("application/vnd.oci.empty.v1+json", b"{}")
        layer = _descriptor(media_type, content) | {"annotations": {"org.opencontainers.image.title": title}}
        with tempfile.TemporaryDirectory() as scratch:
            for descriptor, blob in ((config, b"{}"), (layer, content)):
                Path(scratch, "blob").write_bytes(blob)
                try:
                    self._check(self._client.upload_blob(f"{scratch}/blob", self._target, descriptor))
                except (requests.RequestException, ValueError) as error:
                    raise TransientError(self.redact(str(error))) from None
        fields = {
            "schemaVersion": 2,
            "mediaType": _OCI_MANIFEST,
            "artifactType": media_type,
            "config": config,
            "layers": [layer],
            "subject": _descriptor(subject.media_type, subject.content),
            "annotations": dict(notes),
        }
        manifest = Manifest(_OCI_MANIFEST, json.dumps(fields).encode())
        self.put(tag, manifest)
        return manifest

    def redact(self, text: str) -> str:
        return redact(text, self.login.get("password"), self.login.get("identitytoken"))

    def denied(self, cause: str) -> Failed:
        who = "the stored login" if self.login else "a visitor with no login"
        lacking = "".join(
            f"{program} is missing. {logins.helpers_cure()} " for program in logins.missing_helpers()
        )
        return Failed(
            f"{self.name} refuses {who} ({self.redact(cause)}). {lacking}Run: docker login {self.host}"
        )

    def _request(
        self,
        method: str,
        path: str,
        headers: dict[str, str] | None = None,
        data: bytes | None = None,
        stream: bool = False,
    ) -> requests.Response:
        try:
            return self._client.do_request(
                f"{self._client.prefix}://{path}", method, data, headers, stream=stream
            )
        except requests.exceptions.SSLError as error:
            raise Unavailable(
                f"TLS to {self.host} failed ({self.redact(str(error))}). Put its CA in "
                f"/etc/docker/certs.d/{self.host}/ca.crt, or list it in the engine's insecure-registries."
            ) from None
        except requests.Timeout as error:
            host = urlsplit(str(error.request and error.request.url)).netloc
            raise TransientError(f"no answer from {host} in time") from None
        except requests.RequestException as error:
            raise TransientError(self.redact(str(error))) from None

    def _check(self, response: requests.Response) -> None:
        if response.ok:
            return
        cause = self.redact(_cause(response))
        if response.status_code in (401, 403):
            raise self.denied(cause)
        raise Failed(f"{self.name} refused a request ({cause}). Check the repository's name and settings.")
