"""A machine of the test cluster: this one, with another name, an ordinary user, and no container engine.

It has mounts of its own, so nothing that it adds or hides shows on the real machine.
"""

import os
import signal
import stat
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

from support.cli import INVOKE, command
from support.daemons import wait_for

USER, UID = "researcher", 4731
NAMES = LOGIN, NODE = "login", "node1"
_ENGINES = ("docker*", "podman*")
_PROGRAMS = ("/usr/local/bin", "/usr/bin", "/usr/sbin")


def _closed(path):
    return not path.stat().st_mode & stat.S_IXOTH


class Machine:
    """Runs commands as the user. The machines of a cluster share their home, and each has its own /tmp."""

    def __init__(self, holder, folder, home, environment):
        self._holder, self._folder = holder, folder
        self.name, self.home, self.tmp = folder.name, home, folder / "tmp"
        self.environment = environment

    def run(self, *words, env=None, cwd=None, timeout=600):
        """Run a command in the user's home, or in `cwd`. None in `env` unsets a variable."""
        return command(*self.as_user(env, cwd), *words, timeout=timeout)

    def start(self, *words, env=None, cwd=None, **options):
        """Start a command, with pipes for its output. The process is the command itself, and gets signals."""
        usual = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        words = [*self.as_user(env, cwd), *map(str, words)]
        return subprocess.Popen(words, **(usual | {"text": True} | options))

    def invoke(self, *words, **options):
        done = self.run(*INVOKE, *words, **options)
        assert "\nTraceback" not in "\n" + done.err, done.err[-3000:]
        return done

    def new_folder(self):
        return self.give(Path(tempfile.mkdtemp(dir=self.home)))

    def give(self, path):
        """Make a file or folder the user's, and return its path. What is outside their home is copied in."""
        if not path.is_relative_to(self.home):
            command("cp", "--archive", path, path := self.new_folder() / path.name).expect(0)
        command("chown", "--recursive", "--no-dereference", f"{UID}:{UID}", path).expect(0)
        return path

    def as_user(self, env=None, cwd=None):
        """Return the words that make a command run here as the user, with none of the tests' variables."""
        chosen = self.environment | (env or {})
        variables = [f"{name}={value}" for name, value in chosen.items() if value is not None]
        user = ["setpriv", f"--reuid={UID}", f"--regid={UID}", "--clear-groups"]
        return [*self.as_root(), *user, "env", "-i", f"--chdir={cwd or self.home}", *variables]

    def as_root(self):
        enter = ["nsenter", f"--target={self._holder.pid}", "--mount", "--uts"]
        # The tests' own variables could name a real cluster.
        return [*enter, "env", "-i", f"PATH={':'.join(_PROGRAMS)}"]

    def administer(self, *words):
        return command(*self.as_root(), *words).expect(0)

    def seen_from_outside(self, path):
        return Path(f"/proc/{self._holder.pid}/root{path}")

    def set_up(self, needed):
        self.administer("hostname", self.name)
        # An overlay cannot keep its changes on every kind of disk.
        self.administer("mount", "-t", "tmpfs", "tmpfs", self._folder / "layers")
        for folder in (*_PROGRAMS, "/run"):
            engines = [path.name for pattern in _ENGINES for path in Path(folder).glob(pattern)]
            self._overlay(folder, folder, hidden=engines)
        for folder in ("/etc", "/var/cache/ldconfig"):
            self._overlay(folder, folder)
        added = {
            "/etc/passwd": f"{USER}:x:{UID}:{UID}::{self.home}:/bin/bash\n",
            "/etc/group": f"{USER}:x:{UID}:\n",
            "/etc/hosts": f"127.0.0.1 {' '.join(NAMES)}\n",
        }
        for path, line in added.items():
            self.seen_from_outside(path).write_text(line + Path(path).read_text())
        # Slurm's clients would otherwise find a real cluster, in this file or in DNS.
        self.seen_from_outside("/etc/slurm").mkdir(exist_ok=True)
        self.seen_from_outside("/etc/slurm/slurm.conf").write_text("")
        self._reveal(needed)

    def _layer(self):
        layers = self._folder / "layers"
        made = Path(tempfile.mkdtemp(dir=self.seen_from_outside(layers)))
        made.chmod(0o755)
        return layers / made.name

    def _overlay(self, source, target, hidden=()):
        upper = self._layer()
        for name in hidden:
            os.mknod(self.seen_from_outside(upper / name), stat.S_IFCHR)
        layers = f"lowerdir={source},upperdir={upper},workdir={self._layer()}"
        self.administer("mount", "-t", "overlay", "-o", layers, "overlay", target)

    def _reveal(self, needed):
        """Give the machine its own /tmp, and let the user reach these folders, but nothing beside them."""
        kept = {path: self._layer() for path in sorted(set(needed))}
        for path, layer in kept.items():
            if _closed(path):
                self._overlay(path, layer)
            else:
                self.administer("mount", "--bind", "-o", "ro", path, layer)
        barriers = {next(filter(_closed, reversed(path.parents)), None) for path in kept} - {None}
        for barrier in barriers:
            self.administer("mount", "--bind", self._layer(), barrier)
        self.administer("mount", "--bind", self.tmp, "/tmp")
        for path, layer in kept.items():
            if _closed(path) or {Path("/tmp"), *barriers} & {*path.parents}:
                self.administer("mkdir", "--parents", path)
                self.administer("mount", "--bind", layer, path)


def _namespace(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/ns/uts").readlink()


def _kill_those_left(holder):
    """Kill the processes that were started on the machine, and say whether there were any."""
    own = _namespace(holder.pid)
    pids = (int(path.name) for path in Path("/proc").glob("[0-9]*"))
    left = [pid for pid in pids if own and pid != holder.pid and _namespace(pid) == own]
    for pid in left:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    return bool(left)


@contextmanager
def machine(folder, home, needed, programs, variables):
    """Yield the machine that is named after `folder`. `programs` are folders for the end of its PATH."""
    for name in ("tmp", "layers"):
        (folder / name).mkdir(parents=True)
    (folder / "tmp").chmod(0o1777)
    path = os.pathsep.join(map(str, [*_PROGRAMS, *programs]))
    environment = {"HOME": home, "USER": USER, "LOGNAME": USER, "SHELL": "/bin/bash", "LANG": "C.UTF-8"}
    # The process holds the mounts until its input closes, as it does if the tests are killed.
    words = ["unshare", "--mount", "--uts", "--propagation=slave", "cat"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(words, bufsize=0, start_new_session=True, **pipes) as holder:
        holder.stdin.write(b"\n")
        assert holder.stdout.readline(), "the machine got no mounts of its own"
        try:
            made = Machine(holder, folder, home, environment | {"PATH": path} | variables)
            made.set_up(needed)
            yield made
        finally:
            wait_for(lambda: not _kill_those_left(holder), f"the processes of {folder.name} to end")
            holder.kill()
