"""A real Slurm on loopback, with one node and two pretend GPUs. It has no accounting, so no sacct."""

from contextlib import ExitStack, contextmanager

from support.cli import command, free_port
from support.daemons import serving, wait_for
from support.machine import LOGIN, NODE, USER

_SETTINGS = """\
ClusterName=test
SlurmctldHost={login}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=5
MessageTimeout=60
MaxArraySize=1001
EnforcePartLimits=ALL
GresTypes=gpu
NodeName={node} NodeAddr=127.0.0.1 CPUs=4 RealMemory=4000 Gres=gpu:v100:2
PartitionName=main Nodes=ALL Default=YES State=UP
PartitionName=short Nodes=ALL MaxTime=1 State=UP
"""
_GPUS = "Name=gpu Type=v100 File=/dev/null\nName=gpu Type=v100 File=/dev/zero\n"
# The daemons end with the tests, even if those are killed, and a Ctrl-C leaves them to cancel the jobs.
_TIED = ("setpriv", "--pdeathsig=TERM", "setsid")


class Slurm:
    """What an administrator can see and do. The daemons' logs are in `folder`."""

    def __init__(self, login, folder):
        self._login, self.folder = login, folder

    def states(self, job=None):
        """Return each task's state, by ids such as 7 and 7_0. Slurm forgets one 5 minutes after its end."""
        rows = self._login.administer("squeue", "--noheader", "--array", "--states=all", "--format=%i %T").out
        states = dict(map(str.split, rows.splitlines()))
        return {name: state for name, state in states.items() if job is None or str(job) in _ids(name)}

    def wait(self, seconds=600):
        """Wait until no job is pending or running."""
        wait_for(lambda: not self._login.administer("squeue", "--noheader").out, "the jobs to end", seconds)

    def cancel_all(self):
        self._login.administer("scancel", f"--user={USER}")
        self.wait()

    @contextmanager
    def paused(self):
        """Accept jobs for the default partition, and leave them pending."""
        self._login.administer("scontrol", "update", "PartitionName=main", "State=DOWN")
        try:
            yield
        finally:
            self._login.administer("scontrol", "update", "PartitionName=main", "State=UP")

    def run_out_of_time(self, job):
        """Move a running job's time limit to now. Slurm looks at the limits every 30 seconds."""
        self._login.administer("scontrol", "update", f"JobId={job}", "EndTime=now+1")


def _ids(task):
    return task, task.partition("_")[0]


@contextmanager
def slurm(folder, login, node):
    for name in ("state", "spool"):
        (folder / name).mkdir(parents=True)
    settings = _SETTINGS.format(folder=folder, login=LOGIN, node=NODE, ports=(free_port(), free_port()))
    for machine in (login, node):
        machine.seen_from_outside("/etc/slurm/slurm.conf").write_text(settings)
        machine.seen_from_outside("/etc/slurm/gres.conf").write_text(_GPUS)
    command("mungekey", "--create", f"--keyfile={folder}/munge.key").expect(0)
    munged = ["munged", "--foreground", f"--socket={folder}/munge.sock"]
    munged += [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]

    def node_is(state):
        return state in command(*login.as_root(), "sinfo", "--noheader", "--format=%T").out

    with ExitStack() as stack:
        for machine, words, ready in (
            (login, munged, (folder / "munge.sock").exists),
            (login, ["slurmctld", "-D"], lambda: node_is("unknown")),
            (node, ["slurmd", "-D"], lambda: node_is("idle")),
        ):
            stack.enter_context(serving([*machine.as_root(), *_TIED, *words], ready))
        made = Slurm(login, folder)
        stack.callback(made.cancel_all)
        yield made
