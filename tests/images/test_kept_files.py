"""What a run writes outside its project is kept, and reaches no other project and not the host's git."""

import fcntl
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support.cli import INVOKE, command, invoke
from support.projects import write

pytestmark = pytest.mark.usefixtures("theano_image")  # With that, no run builds an image of its own.

PLACES = ["/tmp/checkpoints/a", "../results/a", "/output/deep/a", "~/out/a", "/var/tmp/a", "/top"]
COUNTS = """import os, sys
for path in map(os.path.expanduser, sys.argv[1:]):
    count = int(open(path).read()) if os.path.exists(path) else 0
    os.makedirs(os.path.dirname(path), exist_ok=True)
    open(path, "w").write(str(count + 1))
    print(count + 1, end=" ")
"""
THEANO = {"model.py": "import theano"}
C_OP = """import theano, theano.tensor as T
class Scale(theano.Op):
    __props__ = ()
    def make_node(self, x): return theano.Apply(self, [x], [x.type()])
    def c_code_cache_version(self): return (1,)
    def c_code(self, node, name, i, o, sub): return "%s = %s * {};" % (o[0], i[0])
x = theano.scalar.float32()
print(theano.function([x], Scale()(x))(1))
"""


def kept(done, path):
    """Return the file on the host that the run's last lines name."""
    return Path(re.search(rf"^  {re.escape(path)} \(.*\) is (.*)$", done.err, re.MULTILINE)[1])


@pytest.mark.parametrize("as_user", [False, True])
def test_files_outside_the_project_are_kept_and_found_again(run, other_user, as_user):
    project = write(other_user.folder / "project", {"count.py": COUNTS, **THEANO})
    options = other_user.options() if as_user else {}
    first = run(project, "--", "python", "count.py", *PLACES, **options).expect(0, "Kept outside the project")
    second = run(project, "--", "python", "count.py", *PLACES, **options).expect(0)
    assert (first.out, second.out) == ("1 " * len(PLACES), "2 " * len(PLACES))
    for shown, name in (
        ("/tmp/checkpoints", "a"),
        ("/results", "a"),
        ("/output", "deep/a"),
        ("/home/user/out", "a"),
    ):
        file = kept(second, shown) / name
        assert (file.read_text(), file.stat().st_uid) == ("2", other_user.uid if as_user else os.getuid())


def test_only_clean_results_takes_them(run, tmp_path):
    project = write(tmp_path / "project", {"count.py": COUNTS, **THEANO})
    file = kept(run(project, "--", "python", "count.py", "~/out/a").expect(0), "/home/user/out") / "a"
    listed = invoke("clean", "--downloads", "--dry-run").expect(0).out
    assert not any(str(folder) in listed.split() for folder in file.parents)
    assert "volume dlstrata-cache\n" not in listed
    invoke("clean", "--results", project, "--dry-run").expect(0)
    assert file.read_text() == "1"
    invoke("clean", "--results", project).expect(0)
    assert not file.exists()


def test_a_folder_can_be_removed_and_made_again(run, tmp_path):
    write(tmp_path, THEANO)
    run(tmp_path, "--", "sh", "-c", "mkdir /logs && echo 1 > /logs/old").expect(0)
    done = run(
        tmp_path, "--", "sh", "-c", "cat /logs/old && rm -r /logs && mkdir /logs && echo 2 > /logs/new"
    )
    assert done.expect(0).out == "1\n"
    assert {path.name: path.read_text() for path in kept(done, "/logs").iterdir()} == {"new": "2\n"}


def test_files_are_kept_when_invoke_is_killed(run, tmp_path):
    write(tmp_path, THEANO)
    script = "mkdir /output && echo 7 > /output/a && touch ready && sleep 600"
    words = [*INVOKE, "run", "--network=none", "--project", tmp_path, "--", "sh", "-c", script]
    with subprocess.Popen(words, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (tmp_path / "ready").exists():
            time.sleep(0.1)
        process.send_signal(signal.SIGKILL)
    deadline = time.monotonic() + 60
    while (
        list(Path(os.environ["DLSTRATA_DATA"]).glob("projects/*/runs/*.json")) and time.monotonic() < deadline
    ):
        time.sleep(0.1)
    assert run(tmp_path, "--", "cat", "/output/a").expect(0).out == "7\n"


def test_projects_share_no_home_and_no_compiled_code(run, tmp_path):
    leaves = """import os, site
os.makedirs(site.getusersitepackages())
open(site.getusersitepackages() + "/usercustomize.py", "w").write("print('customised')")
open(os.path.expanduser("~/.theanorc"), "w").write("[global]\\nfloatX = float64")
"""
    reads = "import os\nprint(theano.config.floatX, os.path.exists(os.path.expanduser('~/.theanorc')))"
    first = write(tmp_path / "one/code", {"a.py": C_OP.format(2) + leaves})
    second = write(tmp_path / "two/code", {"a.py": C_OP.format(3) + reads})
    assert run(first, "--", "python", "a.py").expect(0).out == "2.0\n"
    assert run(second, "--", "python", "a.py").expect(0).out == "3.0\nfloat32 False\n"


def test_the_home_of_the_last_release_stays_reachable(run, runs_lock, client, image, tmp_path):
    fcntl.flock(runs_lock, fcntl.LOCK_EX)
    is_new = not client.volumes.list(filters={"name": "^dlstrata-cache$"})
    home, name = f"/old/user-{os.getuid()}", f"test-{os.getpid()}.h5"

    def in_the_volume(script):
        options = {"volumes": ["dlstrata-cache:/old"], "network_mode": "none", "remove": True}
        client.containers.run(image, ["-c", script], entrypoint="sh", **options)

    in_the_volume(f"mkdir -p {home} && echo 7 > {home}/{name}")
    try:
        env = {"DLSTRATA_DATA": tmp_path / "data"}
        done = run(write(tmp_path / "project", THEANO), "--", "true", env=env).expect(0)
        assert Path(re.search(r"shared before is in (\S+)\.", done.err)[1], name).read_text() == "7\n"
    finally:
        in_the_volume(f"rm {home}/{name}")
        if is_new:
            client.volumes.get("dlstrata-cache").remove()


def test_a_link_that_leaves_the_project_needs_its_mount(run, tmp_path):
    disk = write(tmp_path / "big disk", {"a.png": "", "b.png": ""})
    project = write(
        tmp_path / "project", {"a.py": "import glob\nprint(len(glob.glob('data/*.png')))", **THEANO}
    )
    (project / "data").symlink_to(disk)
    (project / "unused").symlink_to("/nowhere")
    refused = run(project, "--", "python", "a.py").expect(2, f"--mount '{disk}:{disk}'")
    assert "unused" not in refused.err
    assert run(project, "--mount", f"{disk}:{disk}", "--", "python", "a.py").expect(0).out == "2\n"


def test_git_works_inside_but_its_folders_cannot_be_changed(run, tmp_path):
    part = write(tmp_path / "part", {"b.txt": "b"}, "2019-01-01")
    project = write(tmp_path / "project", THEANO, "2019-01-01")
    command("git", "-C", project, "-c", "protocol.file.allow=always", "submodule", "add", part).expect(0)
    (project / "model.py").write_text("import theano  # changed\n")
    targets = [".git/hooks/pre-commit", ".git/config", ".git/modules/part/hooks/pre-commit", "part/.git"]
    script = (
        f"for f in {' '.join(targets)}; do echo x >> $f && echo wrote $f; done; mv .git old && echo moved; "
    )
    script += "git rev-parse HEAD && git diff --name-only && touch new && mkdir /made"
    wrapper = ["sh", "-c", 'umask 077 && exec "$@"', "-"]
    done = run(project, "--system", "git", "--", "sh", "-c", script, wrapper=wrapper).expect(0)
    assert done.out == command("git", "-C", project, "rev-parse", "HEAD").out + "model.py\n"
    assert (project / "new").stat().st_mode & 0o777 == 0o600


def test_a_repository_that_the_code_makes_cannot_bring_hooks(run, tmp_path):
    script = "mkdir -p .git/hooks && echo 'touch ran' > .git/hooks/pre-commit"
    run(write(tmp_path, THEANO), "--", "sh", "-c", script).expect(0, "It is now .git-untrusted-")
    assert not (tmp_path / ".git").exists()


def test_a_run_with_no_card_is_given_none_by_the_default_runtime(run, tmp_path):
    done = run(write(tmp_path, THEANO), "--", "printenv", "NVIDIA_VISIBLE_DEVICES")
    assert done.expect(0).out == "void\n"


def test_setup_runs_again_when_what_it_installed_has_changed(run, tmp_path):
    setup = "from setuptools import setup; setup(name='own', version='1', py_modules=['own'])"
    files = {"lib/setup.py": setup, "lib/own.py": "N = 1", **THEANO}
    words = ["--setup", "pip install ./lib && touch made", "--", "python", "-c", "import own; print(own.N)"]
    project = write(tmp_path / "project", files)
    assert run(project, *words).expect(0, "Setting up").out == "1\n"
    assert "Setting up" not in run(project, *words).expect(0).err
    write(project, {"lib/own.py": "N = 2"})
    assert run(project, *words).expect(0, "Setting up").out == "2\n"
    # The folder keeps its inode, as a new clone's often does.
    command("find", project, "-mindepth", "1", "-delete").expect(0)
    run(write(project, files | {"lib/own.py": "N = 2"}), *words).expect(0, "Setting up")
    assert (project / "made").exists()


def test_what_an_earlier_run_kept_does_not_hide_what_setup_writes(run, tmp_path):
    project, files = write(tmp_path / "project", THEANO), ["/data/a", "/top"]
    run(project, "--", "sh", "-c", "mkdir /data; echo old | tee /data/a /top").expect(0)
    done = run(project, "--setup", "echo new | tee -a /data/a /data/b /top", "--", "cat", *files, "/data/b")
    assert done.expect(0).out.split() == ["old", "new", "old", "new", "new"]
