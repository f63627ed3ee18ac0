"""Hides the secrets in addresses. Every error and all that the tasks print passes through `redact`."""

import re

_HIDDEN = "***"
_WORD = re.compile(r"\S+")
_SCHEME = re.compile(r"(?<![\w+])([\w+]+://)")
_HOST = r"(?:(?:[\w-]+\.)+[a-z]+|localhost|\d+(?:\.\d+){3}|\[[\da-f:.]+\])(?::\d+)?"
_BEFORE_A_HOST = re.compile(rf"@(?={_HOST}/)", re.IGNORECASE)
_BEFORE_THE_LAST_HOST = re.compile(rf"@(?={_HOST}(?![\w@-]))", re.IGNORECASE)
_NO_LOGIN = re.compile(rf"{_HOST}|[^:@]*", re.IGNORECASE)
_BEFORE_AN_ADDRESS = re.compile(r"""['"(]*(?:[\w-]+=)?""")
_QUERY = re.compile(r"""(?<=\S)\?(?=[\w.%-]+=)\S*[^\s'").,:;]""")
_CONDA_TOKEN = re.compile(r"/t/[^/]+/")


def redact(text: str, *secrets: str | None) -> str:
    """Hide logins, queries and conda's tokens, and also each of `secrets` wherever it stands."""
    for secret in filter(None, secrets):
        text = text.replace(secret, _HIDDEN)
    if not any(sign in text for sign in ("@", "?", "/t/")):
        return text
    return _WORD.sub(lambda word: _redact_word(word[0]), text)


def without_login(url: str) -> str:
    """Return an address that is safe to store. The user of an ssh address stays, since ssh needs it."""
    scheme, separator, rest = url.partition("://")
    login = rest[: _login_length(rest)]
    return scheme + separator + _public_part(scheme, login) + rest[len(login) :]


def has_login(url: str) -> bool:
    return without_login(url) != url


def _redact_word(word: str) -> str:
    first, *parts = _SCHEME.split(word)
    shown = first if parts else _redact_schemeless(first)
    for scheme, rest in zip(parts[::2], parts[1::2], strict=True):
        login = rest[: _login_length(rest)]
        kept = _public_part(scheme.removesuffix("://"), login)
        rest = rest[len(login) :] if scheme.endswith("file://") else _without_token(rest[len(login) :])
        shown += scheme + (login if kept == login else f"{_HIDDEN}@") + rest
    return _QUERY.sub(f"?{_HIDDEN}", shown)


def _without_token(address: str) -> str:
    return _CONDA_TOKEN.sub(f"/t/{_HIDDEN}/", address)


def _redact_schemeless(word: str) -> str:
    """Hide the login in `user:password@host` and `token@host/path`, but not in `git@host:path`."""
    start = found.end() if (found := _BEFORE_AN_ADDRESS.match(word)) else 0
    if word.startswith("/", start):  # An HTTP client's error quotes the path alone.
        return _without_token(word) if word.startswith("/t/", start) else word
    host = _BEFORE_A_HOST.search(word, start)
    if host is None and (colon := word.find(":", start)) >= 0:
        host = _BEFORE_THE_LAST_HOST.search(word, colon)
    return word[:start] + _HIDDEN + _without_token(word[host.start() :]) if host else word


def _login_length(rest: str) -> int:
    """Return the length of the login, with its @, in what follows a scheme.

    People do not escape a / or an @ in a password, and a git address has another @ before its revision.
    """
    authority = rest.partition("/")[0]
    if _NO_LOGIN.fullmatch(authority):
        return 0
    if host := _BEFORE_A_HOST.search(rest):
        return host.end()
    if "@" in authority:
        return authority.rindex("@") + 1
    is_host_and_port = authority.rpartition(":")[2].isdigit()
    return 0 if is_host_and_port else rest.rfind("@") + 1


def _public_part(scheme: str, login: str) -> str:
    user = re.match(r"[\w.-]+(?=[:@])", login)
    return f"{user[0]}@" if user and scheme.lower().endswith("ssh") else ""
