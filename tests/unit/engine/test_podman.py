"""When Podman is taken for the engine, and what it is asked for."""

import base64
import json
from http.server import BaseHTTPRequestHandler

import docker
import pytest
from docker.errors import DockerException
from support.mirror import Mirror
from support.projects import write

from dlstrata.engine import connect, logins
from dlstrata.engine.podman import containers, service
from dlstrata.errors import Unavailable


class OldPodman(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Libpod-Api-Version", "3.4.4")
        self.end_headers()
        self.wfile.write(b'{"ApiVersion": "1.40"}')


@pytest.fixture
def no_docker(tmp_path, monkeypatch):
    """Return a function that makes Docker fail with a message. The podman on PATH fails too."""
    program = (
        write(tmp_path, {"podman": "#!/bin/sh\necho 'Error: no subuid ranges' >&2; exit 125"}) / "podman"
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    monkeypatch.delenv("DOCKER_CONTEXT", raising=False)
    monkeypatch.setattr(service, "listening", lambda: None)

    def failure(message):
        def from_env(**_):
            raise DockerException(message)

        monkeypatch.setattr(docker, "from_env", from_env)
        with pytest.raises(Unavailable) as raised, connect():
            pass
        return str(raised.value)

    return failure


@pytest.mark.parametrize("message", ["No such file or directory", "Permission denied"])
def test_a_podman_that_does_not_start_gives_its_reason(no_docker, message):
    assert "Podman does not start (Error: no subuid ranges)" in no_docker(message)


def test_a_slow_docker_is_not_replaced(no_docker):
    assert "gave no answer" in no_docker("Read timed out")


def test_an_engine_that_the_user_named_is_not_replaced(no_docker, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", "unix:///var/run/docker.sock")
    assert "No Docker engine answers at unix:" in no_docker("No such file or directory")


def test_an_old_podman_is_refused(monkeypatch):
    with Mirror(handler=OldPodman) as server:
        monkeypatch.setenv("DOCKER_HOST", server.url.replace("http", "tcp"))
        with pytest.raises(Unavailable, match=r"Podman 3\.4\.4.*4\.3 or newer"), connect():
            pass


def test_podmans_login_comes_before_dockers(tmp_path, monkeypatch):
    def stored(**passwords):
        entries = {host: base64.b64encode(f"me:{word}".encode()).decode() for host, word in passwords.items()}
        return json.dumps({"auths": {f"{host}.test": {"auth": text} for host, text in entries.items()}})

    write(
        tmp_path, {"containers/auth.json": stored(a="podman"), "config.json": stored(a="docker", b="docker")}
    )
    for name in ("XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "DOCKER_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path))
    assert [logins.stored_by_podman(host)["password"] for host in ("a.test", "b.test")] == [
        "podman",
        "docker",
    ]
    assert logins.stored("a.test")["password"] == "docker"


@pytest.mark.parametrize(
    ("network", "expected"),
    [
        (None, {}),
        ("none", {"netns": {"nsmode": "none", "value": ""}}),
        ("container:db", {"netns": {"nsmode": "container", "value": "db"}}),
        ("lab", {"netns": {"nsmode": "bridge"}, "Networks": {"lab": {}}}),
    ],
)
def test_the_network_and_a_port_that_stays_on_loopback(network, expected):
    host = docker.types.HostConfig("1.41", network_mode=network, port_bindings={8888: ("127.0.0.1", 8888)})
    made = containers.specification("a", docker.types.ContainerConfig("1.41", "b", [], host_config=host))
    assert {key: made[key] for key in ("netns", "Networks") if key in made} == expected
    assert made["portmappings"] == [{"host_ip": "127.0.0.1", "host_port": 8888, "container_port": 8888}]
