"""No password or token is printed or stored."""

import pytest
from support.cli import command, free_port, invoke
from support.projects import clone_from, write

from dlstrata.build import base_image
from dlstrata.redaction import redact, without_login

THEANO = {"a.py": "import theano"}
pytestmark = pytest.mark.usefixtures("own_store")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://u:SECRET@a.org/b@v1", "https://***@a.org/b@v1"),
        ("https://SECRET@a.org", "https://***@a.org"),
        ("'http://u:SE/CR/ET@a.org/simple'.", "'http://***@a.org/simple'."),
        ("http://u:12/SECRET@a.org/simple", "http://***@a.org/simple"),
        ("http://u:SE/CRET@proxy:3128", "http://***@proxy:3128"),
        ("git+https://u:SE@C/R!E#T?@a.org/b@v1.2", "git+https://***@a.org/b@v1.2"),
        ("https://me@a.org:SECRET@git/b@v1.2", "https://***@git/b@v1.2"),
        ("'u:SE/CRET@a.org/simple' u:SECRET@a.org", "'***@a.org/simple' ***@a.org"),
        ("--index-url=SECRET@a.org/simple", "--index-url=***@a.org/simple"),
        ("(https://a.org/b?token=SECRET&c=d). url: /b/?sig=SECRET", "(https://a.org/b?***). url: /b/?***"),
        ("https://a.org/t/SECRET/b url: /t/SECRET/b", "https://a.org/t/***/b url: /t/***/b"),
        ("http://u:SECRET@a.org,http://u:SECRET@b.org", "http://***@a.org,http://***@b.org"),
        ("ssh://git:SECRET@a.org/b", "ssh://***@a.org/b"),
    ],
)
def test_a_secret_is_hidden(text, shown):
    assert redact(text) == redact(shown) == shown


@pytest.mark.parametrize(
    "text",
    [
        "git+ssh://git@a.org/b@v1 git@a.org:b/c.git",
        "https://a.org:8443/b@feature/c https://git:8443/b@v1.2 file:///a/b@v1",
        "127.0.0.1:5000/a@sha256:00 a:1.0@sha256:00",
        "Is it? CC?=gcc a @ b /home/t/a/b",
    ],
)
def test_what_is_no_secret_stays(text):
    assert redact(text) == text
    assert [without_login(word) for word in text.split()] == text.split()


@pytest.mark.parametrize(
    ("url", "status"),
    [
        ("u:SECRET@{}/simple", 2),
        ("http://u:SECRET/SECRET@{}/simple", 2),
        ("http://u:12/SECRET@{}/simple", 2),
        ("http://{}/simple?token=SECRET", 3),
        ("http://u:SECRET@{}/simple", 3),
    ],
)
def test_the_login_of_an_index(tmp_path, url, status):
    env = {"PIP_INDEX_URL": url.format(f"127.0.0.1:{free_port()}")}
    done = invoke("run", "--project", write(tmp_path, THEANO), "--save", "--packages", "toolz", env=env)
    assert "SECRET" not in done.expect(status, "PIP_INDEX_URL").err


@pytest.mark.parametrize(
    "given",
    [
        "https://u:SECRET@example.invalid/a.tar.gz",
        "git+http://u:SECRET!$*@127.0.0.1:{}/a@v1",
        "git+http://127.0.0.1:{}/a?token=SECRET@v1",
    ],
)
def test_the_login_of_a_package(tmp_path, given):
    done = invoke(
        "run", "--project", write(tmp_path, THEANO), "--save", "--packages", given.format(free_port())
    )
    assert done.status in (2, 3) and "SECRET" not in done.err
    assert not [path for path in tmp_path.rglob("*.toml") if "SECRET" in path.read_text()]


def test_a_stray_argument_and_a_broken_settings_file_are_not_quoted(tmp_path):
    assert "SECRET" not in invoke("stacks", "https://u:SECRET@example.invalid").expect(2).err
    write(tmp_path, THEANO | {"pip.conf": "[global]\nSECRET"})
    words = ["run", "--project", tmp_path, "--save", "--packages", "toolz"]
    assert (
        "SECRET" not in invoke(*words, env={"PIP_CONFIG_FILE": tmp_path / "pip.conf"}).expect(2, "line 2").err
    )


@pytest.mark.parametrize(
    ("given", "saved"),
    [("https://u:SECRET!@example.invalid/", "https://example.invalid/"), ("ssh://git@example.invalid/",) * 2],
)
def test_a_login_serves_the_clone_and_is_in_no_file(tmp_path, monkeypatch, given, saved):
    write(tmp_path / "thing", {"setup.py": ""}, "2018-01-01")
    clone_from(monkeypatch, given, tmp_path)  # Only the address with the login leads there.
    project = write(tmp_path / "project", THEANO)
    done = invoke("run", "--project", project, "--save", "--packages", f"git+{given}thing@v1").expect(0)
    assert f'thing = "{saved}thing@v1"' in (project / "dlstrata.toml").read_text()
    stored = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(b"SECRET" in content for content in (*stored, done.err.encode()))


def test_the_login_of_the_apt_mirror_is_dropped_from_the_os_image(tmp_path):
    root = write(tmp_path, {"etc/apt/sources.list": "deb https://u:SE@CRET@a.org/debian bookworm main\n"})
    # This is how mmdebstrap runs a hook.
    command("sh", "-c", base_image._DROP_THE_LOGIN.partition("=")[2], "exec", root).expect(0)
    assert (root / "etc/apt/sources.list").read_text() == "deb https://a.org/debian bookworm main\n"
