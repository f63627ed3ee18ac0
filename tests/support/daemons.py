"""Servers of the tests' own: a second engine that may be filled and emptied, and a registry on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.cli import command, free_port


def wait_for(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)


@contextmanager
def serving(words, ready, **options):
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as process:
        try:
            wait_for(lambda: process.poll() is not None or ready(), words[0])
            assert process.poll() is None, f"{words[0]} did not start"
            yield
        finally:
            process.terminate()


@contextmanager
def small_disk(size):
    if os.geteuid():
        pytest.skip("mounting a small disk needs root")
    with tempfile.TemporaryDirectory() as folder:
        command("mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder).expect(0)
        try:
            yield Path(folder)
        finally:
            command("umount", "--lazy", folder)


@contextmanager
def second_engine(programs=None, parent=None):
    """Yields the environment that points at it. `programs` is a folder for the front of its PATH."""
    if os.geteuid() or not shutil.which("dockerd"):
        pytest.skip("a second engine needs root and dockerd")
    with tempfile.TemporaryDirectory(dir=parent or "/var/tmp") as folder:
        env = {"DOCKER_HOST": f"unix://{folder}/sock"}
        Path(folder, "config").write_text("{}")
        words = [
            "dockerd",
            "-H",
            env["DOCKER_HOST"],
            f"--data-root={folder}/data",
            f"--exec-root={folder}/run",
        ]
        words += [f"--pidfile={folder}/pid", f"--config-file={folder}/config"]
        words += [f"--containerd-namespace={Path(folder).name.replace('_', 'x')}"]
        words += ["--bridge=none", "--iptables=false", "--ip-forward=false", "--ip-masq=false"]
        path = os.pathsep.join(filter(None, [programs and str(programs), os.environ["PATH"]]))
        with serving(words, lambda: not command("docker", "info", env=env).status, env={"PATH": path}):
            yield env
        command("umount", "--lazy", "--recursive", f"{folder}/run/netns/default")


@contextmanager
def registry(folder):
    address = ("127.0.0.1", free_port())
    config = folder / "registry.yml"
    config.write_text(
        f"version: 0.1\nstorage: {{filesystem: {{rootdirectory: {folder}/blobs}}}}\n"
        f"http: {{addr: '{address[0]}:{address[1]}'}}\n"
    )

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(address) == 0

    with serving(["docker-registry", "serve", str(config)], listening):
        yield f"{address[0]}:{address[1]}"
