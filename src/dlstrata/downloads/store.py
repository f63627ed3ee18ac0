"""The download store: files by hash, fetched in parallel, resumed, and safe to share between builds."""

import hashlib
import shutil
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from pathlib import Path

import requests
from filelock import Timeout

from dlstrata import scratch, sharing
from dlstrata.downloads import archives, mirrors, retries
from dlstrata.errors import BadInput, Failed, Unavailable
from dlstrata.progress import Progress
from dlstrata.stacks.lockfile import Package

_CHUNK = 1 << 18


class _Stopped(Exception):
    """Another download failed, or the user interrupted."""


class _Corrupt(Exception):
    pass


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while chunk := stream.read(_CHUNK):
            digest.update(chunk)
    return digest.hexdigest()


class Fetching:
    def __init__(self, futures: dict[str, Future[None]]) -> None:
        self._futures = futures

    @property
    def done(self) -> bool:
        return all(future.done() for future in self._futures.values())

    def wait(self, packages: Iterable[Package] | None = None) -> None:
        """Wait until these packages, or all, are downloaded and checked. Any failure ends the wait."""
        everything = set(self._futures.values())
        awaited = everything if packages is None else {self._futures[p.sha256] for p in packages}
        for future in as_completed(everything):
            future.result()
            awaited = awaited - {future}
            if not awaited:
                return


class Store:
    def __init__(self, cache: Path, progress: Progress, offline: bool = False, pause: float = 1.0) -> None:
        self.folder = cache / "downloads"
        self._progress = progress
        self._offline = offline
        self._pause = pause

    def path(self, package: Package) -> Path:
        return self.folder / package.sha256

    def stamp(self, package: Package) -> tuple[int, int] | None:
        """Return a value that changes when the stored file is replaced."""
        try:
            found = self.path(package).stat()
        except FileNotFoundError:
            return None
        return found.st_ino, found.st_mtime_ns

    def holds(self, package: Package) -> bool:
        return self.path(package).exists() and sha256_of(self.path(package)) == package.sha256

    def lacking(self, packages: Iterable[Package]) -> int:
        """Return the size of the packages that are not stored."""
        return sum({p.sha256: p.size for p in packages if not self.stamp(p)}.values())

    def fetch(self, packages: Iterable[Package]) -> None:
        """Download the packages that the store lacks, and check all of them against their hashes."""
        with self.fetching(packages) as fetching:
            fetching.wait()

    @contextmanager
    def fetching(self, packages: Iterable[Package], first: Iterable[Package] = ()) -> Iterator[Fetching]:
        """Do what `fetch` does in the background, until the block ends."""
        sharing.folder(self.folder)
        stop = threading.Event()
        ordered = {p.sha256: p for p in [*first, *sorted(packages, key=lambda p: -p.size)]}
        pool = ThreadPoolExecutor(6)
        try:
            yield Fetching({name: pool.submit(self._fetch, p, stop) for name, p in ordered.items()})
        finally:
            # A stalled socket must not delay Ctrl-C, and a partial file is safe to leave, so do not wait.
            stop.set()
            pool.shutdown(wait=False, cancel_futures=True)

    def program(self, package: Package) -> Path:
        """Return the path of the program in a package of the same name. It is unpacked only once."""
        for path in self.folder.glob(f"{package.sha256}.program-*"):
            if path.name.endswith(sha256_of(path)):
                return path
        with scratch.folder(self.folder) as folder:
            archives.extract(self.path(package), package.file, package.name.__eq__, folder)
            path = folder / package.name
            path.chmod(0o755)
            sharing.share(path)
            return path.replace(self.folder / f"{package.sha256}.program-{sha256_of(path)}")

    def adopt(self, package: Package, supplied: Path) -> None:
        """Copy a file that the user supplies into the store, unless it is there."""
        path = self.path(package)
        if self.holds(package):
            return
        if not supplied.is_file() or sha256_of(supplied) != package.sha256:
            raise BadInput(
                f"{supplied} is missing, or is not the file that was locked. Restore it, or lock again."
            )
        with sharing.lock(path.with_suffix(".lock")):
            part = _started(path.with_suffix(".part"))
            shutil.copyfile(supplied, part).replace(path)

    def abandoned_parts(self, older_than: float = 0) -> Iterator[Path]:
        """Yield each partial download that nobody is working on, and hold its lock meanwhile."""
        for part in self.folder.glob("?" * 64 + ".part"):
            with suppress(OSError), sharing.lock(part.with_suffix(".lock"), timeout=0):
                if time.time() - part.stat().st_mtime >= older_than:
                    yield part

    def _fetch(self, package: Package, stop: threading.Event) -> None:
        path = self.path(package)
        lock = sharing.lock(path.with_suffix(".lock"))
        while not stop.is_set():
            try:
                with lock.acquire(timeout=0.2):
                    if path.exists():
                        if sha256_of(path) == package.sha256:
                            return
                        self._progress.note(
                            f"The stored copy of {package.file} is damaged, and is discarded."
                        )
                        path.unlink()
                    if self._offline:
                        raise Unavailable(
                            f"{package.file} is not in the store. Build once without --offline."
                        )
                    self._download(package, stop)
                    return
            except Timeout:
                continue  # Another build is downloading it.

    def _download(self, package: Package, stop: threading.Event) -> None:
        part = self.path(package).with_suffix(".part")
        source = _source(package)
        failures = 0
        with (
            source.session(attempts=1) as session,
            self._progress.transfer(package.file, package.size) as show,
        ):
            while True:
                held = _size(_started(part))
                try:
                    if held < package.size:
                        _append(session, _address(package, source, session), part, package.size, show, stop)
                    if sha256_of(part) != package.sha256:
                        part.unlink()
                        raise _Corrupt
                    part.replace(self.path(package))
                    return
                except (requests.RequestException, _Corrupt) as error:
                    # A connection that keeps breaking is resumed for as long as it makes progress.
                    failures = 0 if _size(part) > held else failures + 1
                    most = 2 if isinstance(error, _Corrupt) else retries.ATTEMPTS
                    if failures >= most or _is_final(error):
                        raise _explain(error, package, source) from None
                    cause, asked = f"The download of {package.file} failed", 0
                    if isinstance(error, requests.HTTPError) and (answer := error.response) is not None:
                        cause = f"{mirrors.refusal(answer.url, answer.status_code)} for {package.file}"
                        asked = retries.asked_wait(answer.headers)
                    retries.wait(self._pause * retries.pause(failures), cause, asked, stop.wait)
                    if stop.is_set():
                        raise _Stopped from None


def _started(part: Path) -> Path:
    """Make sure that there is a partial file which this user, and the others of the store, can add to."""
    try:
        part.open("ab").close()
    except PermissionError:
        part.unlink()
        part.touch()
    sharing.share(part)
    return part


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _source(package: Package) -> mirrors.Source:
    if package.source == "deb":
        is_security = (package.folder or "").startswith("pool/updates/")
        return mirrors.debian_security() if is_security else mirrors.debian()
    return mirrors.conda(package.channel.split("/")[0]) if package.channel else mirrors.pypi()


def _address(package: Package, source: mirrors.Source, session: requests.Session) -> str:
    if package.folder:
        return f"{source.url}{package.folder}/{package.file}"
    if package.channel:
        return f"{source.url}{package.channel.split('/')[1]}/{package.file}"
    from dlstrata.downloads import pypi_index  # It is slow to import.

    for file in pypi_index.files_of(package.name, source, session):
        if file.filename == package.file:
            return file.url
    raise Unavailable(
        f"{source.url} does not list {package.file}. Set {source.setting} to a mirror that has it."
    )


def _append(
    session: requests.Session,
    url: str,
    part: Path,
    size: int,
    show: Callable[[int], None],
    stop: threading.Event,
) -> None:
    held = _size(part)
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={held}-"} if held else {})
    with session.get(url, headers=headers, stream=True) as response:
        if response.status_code == 416:  # the server's file is shorter than the locked one
            part.unlink()
            raise _Corrupt
        response.raise_for_status()
        if response.status_code != 206:
            held = 0
        with part.open("ab" if held else "wb") as stream:
            for chunk in response.iter_content(_CHUNK):
                if stop.is_set():
                    raise _Stopped
                held += stream.write(chunk)
                show(held)
                if held > size:
                    return
        if held < size and "Content-Length" not in response.headers:
            raise requests.ConnectionError(f"cut off after {held} of {size} bytes")


def _is_final(error: Exception) -> bool:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return error.response.status_code not in retries.TRANSIENT_STATUSES
    return "CERTIFICATE_VERIFY_FAILED" in str(error)


def _explain(error: Exception, package: Package, source: mirrors.Source) -> Failed | Unavailable:
    if isinstance(error, _Corrupt):
        return Failed(
            f"{package.file} from {source.url} does not match its locked SHA-256, and was discarded. "
            f"Try again, or set {source.setting} to another mirror."
        )
    if isinstance(error, requests.exceptions.SSLError):
        cure = "Set SSL_CERT_FILE to a bundle that holds your CA."
    elif package.source == "deb" and _is_final(error):
        cure = (
            "Debian removes a package once it has updated it. Lock the stack again (for a project: "
            f"invoke run --save), or set {source.setting} to a snapshot of the day on which it was locked."
        )
    else:
        cure = f"Check the network, HTTPS_PROXY and {source.setting}, and run again: downloads resume."
    return Unavailable(f"Cannot download {package.file} from {source.url}: {error}. {cure}")
