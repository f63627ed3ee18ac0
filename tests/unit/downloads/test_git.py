"""Clones for a project, against a server on loopback that two made-up names stand for."""

import socket
from functools import partial
from http.server import SimpleHTTPRequestHandler

import pytest
from support.cli import command
from support.mirror import Mirror
from support.projects import write
from support.tls import Certificate

from dlstrata.downloads import git, public
from dlstrata.errors import Unavailable

PUBLIC, PRIVATE = "public.example.invalid", "private.example.invalid"


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.mirror.requests.append(
            (self.headers["Host"].partition(":")[0], self.headers["Authorization"])
        )
        _, first, rest = self.path.split("/", 2)
        if first == "locked":
            self.send_response(401)
            self.send_header("WWW-Authenticate", "Basic")
        elif first in (PUBLIC, PRIVATE):
            self.send_response(301)
            self.send_header("Location", f"https://{first}:{self.server.server_port}/{rest}")
        else:
            super().do_GET()
            return
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    command("git", "-C", write(tmp_path / "thing", {"a": ""}, "2018-01-01"), "update-server-info").expect(0)
    certificate = Certificate(tmp_path, [PUBLIC, PRIVATE])
    write(tmp_path, {"gitconfig": '[credential]\nhelper = "!f() { echo username=u; echo password=p; }; f"'})
    settings = {
        "GIT_SSL_CAINFO": certificate.ca,
        "GIT_CONFIG_GLOBAL": tmp_path / "gitconfig",
        "no_proxy": "*",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))
    # Git cannot look these names up, so a clone shows that it took the address that was checked.
    hosts = {PUBLIC: "127.0.0.1", PRIVATE: "127.0.0.2"}
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_, **__: [(0, 0, 0, "", (hosts[host], 0))])
    monkeypatch.setattr(public, "is_global", "127.0.0.1".__eq__)
    with Mirror(certificate.context(), partial(Handler, directory=tmp_path)) as found:
        port = found.url.rpartition(":")[2]
        found.clone = lambda host, path: git.archive(
            f"https://{host}:{port}/{path}", "v1", tmp_path / "a.tar", True
        )
        yield found


def test_a_repository_that_was_renamed_is_followed(server):
    assert server.clone(PUBLIC, f"{PUBLIC}/thing/.git") == server.clone(PUBLIC, "thing/.git")


@pytest.mark.parametrize(("host", "path"), [(PRIVATE, "thing/.git"), (PUBLIC, f"{PRIVATE}/thing/.git")])
def test_neither_a_name_nor_a_redirect_leads_to_a_private_address(server, host, path):
    with pytest.raises(public.NotPublic, match=r"is at 127\.0\.0\.2"):
        server.clone(host, path)
    assert PRIVATE not in dict(server.requests)


def test_the_users_stored_login_is_not_offered(server):
    with pytest.raises(Unavailable, match="If it needs your login"):
        server.clone(PUBLIC, "locked/thing")
    assert set(server.requests) == {(PUBLIC, None)}


def test_the_git_and_http_protocols_become_https():
    assert {public.address(f"{scheme}://{PUBLIC}/a").url for scheme in ("git", "http")} == {
        f"https://{PUBLIC}/a"
    }
