"""`invoke run` treats pipes, signals and bytes as a local command would."""

import os
import pty
import signal
import subprocess
import time
from contextlib import contextmanager

import pytest
from support.cli import INVOKE, command
from support.daemons import wait_for
from support.projects import write

PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
LATIN = os.fsdecode(b"caf\xe9")


@pytest.fixture
def words(run, tmp_path):
    """The start of the command. The `run` fixture checks that no container is left."""
    return [*INVOKE, "run", "--network=none", "--project", write(tmp_path, {"a.py": "import theano"}), "--"]


@contextmanager
def started(words, script, **options):
    """Yields once the script has printed its first line."""
    with subprocess.Popen([*words, "sh", "-c", script], **PIPES, **options) as process:
        try:
            process.stdin.write(b"hello\n")
            process.stdin.close()
            assert process.stdout.readline() == b"hello\n"
            yield process
            process.wait(30)
        finally:
            process.kill()


def test_a_closed_pipe_ends_the_command(words):
    # The second ignores SIGPIPE, as Python does.
    for script in ("yes", "trap '' PIPE; while :; do echo y; sleep 0.01; done"):
        done = command(
            "bash", "-o", "pipefail", "-c", '"$@" | head -1', "-", *words, "sh", "-c", script, timeout=60
        )
        assert (done.status, done.out, "Cause" in done.err) == (141, "y\n", False)


def test_output_that_cannot_be_written_is_an_error(words):
    command("sh", "-c", '"$@" >/dev/full', "-", *words, "echo", "hi").expect(3, "No space left on device")


def test_input_and_a_signal_reach_the_command_and_its_children(words):
    # A shell runs its trap only once the `sleep` has ended.
    with started(words, "trap 'exit 9' INT; read line; (echo $line; exec sleep 600)") as process:
        process.send_signal(signal.SIGINT)
    assert process.returncode == 9


def test_a_second_signal_kills(words):
    with started(words, "trap 'echo caught' TERM; head -1; while :; do sleep 1; done") as process:
        process.terminate()
        assert process.stdout.readline() == b"caught\n"
        time.sleep(0.1)
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM


def test_no_container_outlives_a_run_that_is_killed(words, client, own_containers):
    with started(words, "head -1; sleep 600", start_new_session=True) as process:
        (container,) = own_containers()
        assert "label=disable" in client.api.inspect_container(container)["HostConfig"]["SecurityOpt"]
        os.killpg(process.pid, signal.SIGKILL)
    wait_for(lambda: not own_containers(), "the container's removal", 30)


def test_a_terminal_is_passed_on_only_if_there_is_one(words):
    command(*words, "test", "-t", "1").expect(1)
    near, far = pty.openpty()
    assert subprocess.run([*words, "test", "-t", "0", "-a", "-t", "1"], stdin=far, stdout=far).returncode == 0
    os.close(near)
    os.close(far)


def test_bytes_that_are_not_utf_8_arrive_unchanged(run, tmp_path):
    project = write(tmp_path / LATIN, {f"{LATIN}/{LATIN}.py": "import theano"})
    options = ["--workdir", LATIN, "--env", f"NAME={LATIN}", "--mode", "theano-cpu"]
    done = run(project, *options, "--", "sh", "-c", 'pwd; ls; echo "$NAME" "$0"; echo $KERAS_BACKEND', LATIN)
    assert done.expect(0).out.split() == [f"/work/{LATIN}", f"{LATIN}.py", LATIN, LATIN, "theano"]
    assert [path.name for path in project.iterdir()] == [LATIN]


def test_a_read_only_project_with_a_cache_of_its_own(run, tmp_path):
    project, cache = (
        write(tmp_path / "project", {"a.py": "import theano"}),
        write(tmp_path / "cache", {"a": ""}),
    )
    script = "echo 1 > /var/cache/dlstrata/a; ls /sys/class/net; echo 1 > a.py"
    done = run(project, "--read-only", f"--mount={cache}:/var/cache/dlstrata", "--", "sh", "-c", script)
    done.expect(2, "Read-only file system")
    assert ((project / "a.py").read_text(), (cache / "a").read_text()) == ("import theano", "1\n")
    assert "eth0" not in done.out
