"""Where packages come from: the user's pip, uv and conda settings, or else the clients' defaults."""

import functools
import os
import re
import ssl
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ParamSpec, TypeVar
from urllib.parse import urlsplit

import platformdirs
import requests
import yaml

from dlstrata import __version__, files, paths, sharing
from dlstrata.downloads import retries
from dlstrata.errors import BadInput, Unavailable
from dlstrata.redaction import redact, without_login

CHANNEL = "conda-forge"
DEBIAN = "bookworm"
SEEN_APT_MIRROR = "apt-mirror"  # A file in the store.
_LARGEST_CONDARC = 50_000
_SOLVERS_REFUSAL = re.compile(r"HTTP status \w+ error \((\d{3})[^()]*\) for url \((https?://\S+)\)")

_P = ParamSpec("_P")
_T = TypeVar("_T")


@dataclass(frozen=True)
class Source:
    url: str
    setting: str  # The setting to change, for error messages.
    ca: str | None
    proxies: dict[str, str]

    def session(self, attempts: int = retries.ATTEMPTS) -> requests.Session:
        """Return a session that tries a request this often while the server is busy."""
        session = _Session(attempts)
        session.verify = self.ca or True
        session.proxies.update(self.proxies)
        session.headers["User-Agent"] = f"dlstrata/{__version__}"
        return session

    def environment(self) -> dict[str, str]:
        """Return these settings as variables for the solvers, which have their own HTTP clients."""
        found = {f"{scheme.upper()}_PROXY": proxy for scheme, proxy in self.proxies.items()}
        if self.ca:
            found["SSL_CERT_DIR" if Path(self.ca).is_dir() else "SSL_CERT_FILE"] = self.ca
        return found


class _Session(requests.Session):
    def __init__(self, attempts: int) -> None:
        super().__init__()
        self._attempts = attempts

    def request(self, *args: Any, **kwargs: Any) -> requests.Response:
        # The CA is set on each request, or else requests would prefer its own environment variables.
        kwargs.setdefault("verify", self.verify)
        kwargs["timeout"] = kwargs.get("timeout") or (15, 120)
        for failures in range(1, self._attempts):
            answer = super().request(*args, **kwargs)
            if answer.status_code not in retries.TRANSIENT_STATUSES:
                return answer
            answer.close()
            cause = refusal(answer.url, answer.status_code)
            retries.wait(retries.pause(failures), cause, retries.asked_wait(answer.headers))
        return super().request(*args, **kwargs)


def refusal(url: str, status: int) -> str:
    return f"{urlsplit(url).hostname} answered HTTP {status}"


def retried(find: Callable[[], Source]) -> Callable[[Callable[_P, _T]], Callable[_P, _T]]:
    """Make a function that runs uv or rattler outlast a busy mirror. Their own clients would give up."""

    def decorate(function: Callable[_P, _T]) -> Callable[_P, _T]:
        @functools.wraps(function)
        def run(*args: _P.args, **kwargs: _P.kwargs) -> _T:
            # Both keep what they have downloaded, so each address gets attempts of its own.
            failures: Counter[str] = Counter()
            while True:
                try:
                    return function(*args, **kwargs)
                except Unavailable as error:
                    found = _SOLVERS_REFUSAL.search(str(error))
                    if not found or int(found[1]) not in retries.TRANSIENT_STATUSES:
                        raise
                    url = without_login(found[2]).partition("?")[0]
                    failures[url] += 1
                    if failures[url] >= retries.ATTEMPTS:
                        raise
                cause = refusal(url, int(found[1]))
                retries.wait(retries.pause(failures[url]), cause, _wait_for(url, find()))

        return run

    return decorate


def _wait_for(url: str, source: Source) -> int:
    """Ask for an address again, since the solvers do not pass on the answer's Retry-After."""
    url = url.replace(without_login(redact(source.url)), source.url, 1)
    with (
        suppress(requests.RequestException),
        source.session(attempts=1) as session,
        session.get(url, stream=True) as answer,
    ):
        return retries.asked_wait(answer.headers)
    return 0


def pypi(env: Mapping[str, str] = os.environ) -> Source:
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    config = _pip_config(env)
    url = _first(env, "PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL") or config.get("index-url")
    proxy = env.get("PIP_PROXY") or config.get("proxy")
    proxies = {"http": proxy, "https": proxy} if proxy else {}
    ca = env.get("PIP_CERT") or config.get("cert")
    return _source(url or PYPI_SIMPLE_ENDPOINT, "PIP_INDEX_URL", ca, proxies, env)


def is_usual_index(url: str, env: Mapping[str, str] = os.environ) -> bool:
    """Tell whether an address is the user's own index, or the public one under its present or former name."""
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    def place(address: str) -> str:
        return without_login(address).partition("://")[2].lower().rstrip("/").removesuffix("/simple")

    return place(url).replace(".python.", ".") == place(PYPI_SIMPLE_ENDPOINT) or place(url) == place(
        pypi(env).url
    )


def conda(channel: str = CHANNEL, env: Mapping[str, str] = os.environ) -> Source:
    config = _conda_config(env)
    alias = _first(env, "CONDA_CHANNEL_ALIAS", "MAMBA_CHANNEL_ALIAS")
    mirrored = _table(config, "mirrored_channels").get(channel)
    if mirrored and isinstance(mirrored, list) and not alias:
        url = str(mirrored[0])
    elif alias := alias or _table(config, "custom_channels").get(channel) or config.get("channel_alias"):
        url = f"{str(alias).rstrip('/')}/{channel}"
    else:
        from rattler import Channel

        url = Channel(channel).base_url
    ca = str(_first(env, "CONDA_SSL_VERIFY", "MAMBA_SSL_VERIFY") or config.get("ssl_verify", "true"))
    is_path = ca.lower() not in ("true", "false", "yes", "no", "1", "0", "truststore", "<system>", "<false>")
    proxies = {str(k): str(v) for k, v in _table(config, "proxy_servers").items() if k in ("http", "https")}
    return _source(url, "CONDA_CHANNEL_ALIAS", ca if is_path else None, proxies, env)


def debian(env: Mapping[str, str] = os.environ) -> Source:
    url = debian_url(env)
    if url is None:
        raise Unavailable("No mirror of Debian is known. Set DLSTRATA_APT_MIRROR to one.")
    return _source(url, "DLSTRATA_APT_MIRROR", None, {}, env)


def debian_security(env: Mapping[str, str] = os.environ) -> Source:
    """Return the mirror of Debian's security updates. By default it lies beside the other one."""
    setting = "DLSTRATA_APT_SECURITY_MIRROR"
    url = _first(env, setting) or re.sub(r"(://.*)/debian/", r"\1/debian-security/", debian(env).url)
    return _source(url, setting, None, {}, env)


def debian_url(env: Mapping[str, str] = os.environ) -> str | None:
    """Return the user's mirror of Debian, or else the one that the OS image's own apt was seen to use."""
    seen = sharing.own(paths.cache() / SEEN_APT_MIRROR)
    return _first(env, "DLSTRATA_APT_MIRROR") or (files.read_text(seen) if seen.exists() else None)


def _source(
    url: str, setting: str, ca: str | None, proxies: dict[str, str], env: Mapping[str, str]
) -> Source:
    if not re.match(r"https?://[^/\s]", url, re.IGNORECASE):
        raise BadInput(f"The mirror {url!r} is not an http or https address. Set {setting} to one.")
    # The HTTP client would take the start of such a password for a port, and quote the rest as a path.
    login = url.partition("://")[2].removesuffix(without_login(url).partition("://")[2])
    if re.search(r"[/?#\s]", login):
        raise BadInput(
            f"The login in {setting} or in the file that sets it has one of / ? # or a space. "
            "Write them as %2F, %3F, %23 and %20."
        )
    return Source(url.rstrip("/") + "/", setting, ca_bundle(ca, env), proxies)


def ca_bundle(chosen: str | None = None, env: Mapping[str, str] = os.environ) -> str | None:
    ca = chosen or _first(env, "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE")
    # Path's methods would raise on an unknown user or on a name that is too long.
    ca = os.path.expanduser(ca) if ca else ssl.get_default_verify_paths().cafile  # noqa: PTH111
    if ca and not os.path.exists(ca):  # noqa: PTH110
        raise BadInput(
            f"The CA bundle {ca} does not exist. Correct the pip, conda or SSL setting that names it."
        )
    return ca


def _first(env: Mapping[str, str], *names: str) -> str | None:
    return next((env[name].strip() for name in names if env.get(name)), None)


def _table(config: dict[str, Any], key: str) -> dict[str, Any]:
    found = config.get(key)
    return found if isinstance(found, dict) else {}


def _existing(candidates: list[str | Path | None]) -> Iterator[Path]:
    return (path for name in candidates if name and (path := Path(name).expanduser()).is_file())


def _pip_config(env: Mapping[str, str]) -> dict[str, str]:
    """Read pip's configuration files. Later files win, as in pip."""
    if env.get("PIP_CONFIG_FILE") == os.devnull:
        return {}
    name = "pip.ini" if os.name == "nt" else "pip.conf"
    user = platformdirs.user_config_path("pip", appauthor=False, roaming=True) / name
    settings = {}
    system: list[str | Path | None] = ["/etc/xdg/pip/pip.conf", "/etc/pip.conf", "~/.pip/pip.conf"]
    for path in _existing([*system, user, Path(sys.prefix, name), env.get("PIP_CONFIG_FILE")]):
        try:
            parser = files.parse_ini(files.read_text(path))
        except ValueError as error:
            raise BadInput(f"{path} is not a valid pip configuration: {error}. Correct it.") from None
        sections = {section.strip().lower(): section for section in parser.sections()}
        for section in ("global", "install", "download"):
            if section in sections:
                settings.update(
                    {k.replace("_", "-"): v.strip(" \"'") for k, v in parser.items(sections[section])}
                )
    return settings


def _conda_config(env: Mapping[str, str]) -> dict[str, Any]:
    settings = {}
    places: list[str | Path | None] = [
        "/etc/conda/.condarc",
        "/etc/conda/condarc",
        "~/.config/conda/.condarc",
    ]
    for path in _existing([*places, "~/.conda/.condarc", "~/.condarc", "~/.mambarc", env.get("CONDARC")]):
        try:
            found = yaml.safe_load(files.read_text(path, _LARGEST_CONDARC)) or {}
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            # The parser's own message quotes a part of the line, which may hold a password.
            mark = getattr(error, "problem_mark", None)
            where = f" at line {mark.line + 1}" if mark else ""
            raise BadInput(f"{path} is not valid YAML{where}. Correct it.") from None
        if not isinstance(found, dict):
            raise BadInput(f"{path} holds no conda settings. Write them as `key: value` lines.")
        settings.update({str(key).lower(): value for key, value in found.items()})
    return settings
