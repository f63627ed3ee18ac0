"""`invoke submit`, with a real Slurm and a real Apptainer, as an ordinary user."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from support import public
from support.cli import INVOKE, command, invoke
from support.daemons import wait_for
from support.exported import THEANO, export
from support.projects import write

pytestmark = [pytest.mark.shard("clusters"), pytest.mark.xdist_group("cluster")]

# It saves its work at a signal, which takes a while, and then exits 0.
SAVES = """\
import os, signal, sys, time
signals = []
signal.signal(signal.SIGTERM, lambda *_: signals.append(1))
if os.path.exists("checkpoint"):
    sys.exit(print("resumed from", open("checkpoint").read()))
open("/tmp/early", "w").write("early")
print("ready")
while not signals:
    time.sleep(0.05)
time.sleep(1.5)
import h5py
open("checkpoint", "w").write("%d signal" % len(signals))
"""


class Jobs:
    def __init__(self, cluster, image):
        self.cluster, self.login, self.image = cluster, cluster.login, image

    def try_to_submit(self, project, *words, gpus="0", **options):
        start = ("submit", "--project", project, "--image", self.image, "--gpus", gpus, "--memory", "500M")
        return self.login.invoke(*start, *words, **options)

    def submit(self, project, *words, **options):
        return self.try_to_submit(project, "--json", *words, **options).expect(0).json

    def tasks(self, run="last", **options):
        return self.login.invoke("runs", "--show", run, "--json", **options).expect(0).json["tasks"]

    def finish(self, project, *words, **options):
        self.submit(project, *words, **options)
        self.cluster.slurm.wait()
        return self.tasks()

    def wait_until_ready(self):
        wait_for(lambda: "ready" in log(self.tasks()[0]), "the script to start")

    def without_slurm(self):
        """Return the tasks' states as they are once Slurm has forgotten the job."""
        folder = self.login.new_folder()
        (folder / "squeue").symlink_to("/bin/true")
        for path in self.login.environment["DLSTRATA_DATA"].glob("runs/*/tasks/*.slurm"):
            path.unlink()
        return states(self.tasks(env={"PATH": f"{folder}:{self.login.environment['PATH']}"}))


@pytest.fixture
def jobs(cluster, cpu_sif, home_project):
    return Jobs(cluster, cpu_sif)


def log(task):
    return Path(task["log"]).read_text(errors="surrogateescape") if Path(task["log"]).exists() else ""


def states(tasks):
    return [task["state"] for task in tasks]


def outputs(task):
    top = Path(task["outputs"])
    return {str(path.relative_to(top)): path.read_text() for path in top.rglob("*") if not path.is_dir()}


def test_four_seeds_of_a_public_repository_give_dockers_numbers(
    cluster, home_project, run_anywhere, tmp_path
):
    project = public.theanolm(tmp_path)
    image = export(tmp_path, cluster.login, "--project", project, "--cpu-only")
    jobs = Jobs(cluster, image)
    jobs.submit(cluster.login.give(project), "--each", "seed=1..4", "--", *public.training("{seed}"))
    wanted = []
    for seed in range(1, 5):
        done = run_anywhere(project, "--", *public.training(seed)).expect(0)
        wanted.append(public.perplexity(done.out + done.err))
        (project / "model.h5").unlink()
    cluster.slurm.wait()
    tasks = jobs.tasks()
    assert states(tasks) == ["completed"] * 4, log(tasks[0])
    assert [public.perplexity(log(task)) for task in tasks] == wanted
    assert len(set(wanted)) == 4
    assert all(
        [path.name for path in Path(task["outputs"], "work").iterdir()] == ["model.h5"] for task in tasks
    )
    assert all(task["kinds"] == ["cpu"] for task in tasks)


def test_each_task_keeps_its_own_files_and_runs_the_code_that_was_submitted(jobs, home_project):
    script = "echo $1 | tee new old /tmp/t ~/h ../up; mv a b; cat data/shared .git/HEAD"
    files = {"go.sh": script, "old": "old", "a": "a", "b": "b", "data/shared": "shared\n"}
    project = home_project(files, "2018-01-01")
    with jobs.cluster.slurm.paused():
        shared = f"--mount={project}/data:/work/data:ro"
        jobs.submit(project, "--each", "n=1,2", shared, "--", "sh", "go.sh", "{n}")
        (project / "go.sh").write_text("exit 1")
        assert states(jobs.tasks()) == ["pending"] * 2
    jobs.cluster.slurm.wait()
    for number, task in enumerate(jobs.tasks(), 1):
        written = dict.fromkeys(("work/new", "work/old", "tmp/t", "home/user/h", "up"), f"{number}\n")
        assert (task["state"], outputs(task)) == ("completed", written | {"work/b": "a"})
        assert "shared\nref: " in log(task)
    assert (project / "old").read_text() == "old" and not (project / "new").exists()


def test_a_sweep_starts_from_no_weights_but_those_that_are_declared(jobs, home_project):
    script = "cat base.h5 model.h5 >seen; echo $1 >>model.h5"
    project = home_project({"go.sh": script, "base.h5": "base\0", "model.h5": "trial\0"})
    mount, words = f"--mount={project}/base.h5:/work/base.h5:ro", ("--each=n=1,2", "--", "sh", "go.sh", "{n}")
    jobs.try_to_submit(project, *words).expect(2, "base.h5 and 1 more", mount.replace("=", " "))
    jobs.try_to_submit(project, mount, *words).expect(2, "the project's model.h5, which")
    assert not list(jobs.login.environment["DLSTRATA_DATA"].glob("*/*"))
    trial = (project / "model.h5").rename(project.parent / "model.h5")
    assert [outputs(task) for task in jobs.finish(project, mount, *words)] == [
        {"work/seen": "base\0", "work/model.h5": f"{n}\n"} for n in (1, 2)
    ]

    (project / "job.sh").write_text(jobs.try_to_submit(project, "--dry-run", mount, *words).expect(0).out)
    jobs.login.run("bash", "job.sh", cwd=project).expect(0)
    trial.rename(project / "model.h5")
    jobs.login.run("bash", "job.sh", cwd=project).expect(3, "the project's model.h5, which")

    tasks = jobs.finish(project, "--each=m=base.h5,model.h5", "--", "sh", "-c", "cat {m} >seen; ! rm {m}")
    assert states(tasks) == ["completed"] * 2
    assert [outputs(task) for task in tasks] == [{"work/seen": "base\0"}, {"work/seen": "trial\0"}]


def test_compiled_code_is_on_the_nodes_own_disk(jobs, home_project):
    script = "import theano.tensor as T; x = T.vector(); print(T.erfc(x * 3).eval({x: [0]}))"
    (task,) = jobs.finish(home_project(), "--", "python", "-c", script)
    assert "[1.]" in log(task) and outputs(task) == {}
    assert any(jobs.cluster.node.tmp.glob("dlstrata-*/compiled/**/mod.cpp"))


def test_a_task_gets_the_data_that_a_run_downloaded_and_not_its_checkpoints(jobs, home_project):
    project, script = (
        home_project(),
        "mkdir -p ~/.keras/datasets; echo digits >~/.keras/datasets/m; touch /tmp/c",
    )
    jobs.login.invoke("run", "--project", project, "--image", jobs.image, "--", "sh", "-c", script).expect(0)
    (task,) = jobs.finish(project, "--", "sh", "-c", "cat ~/.keras/datasets/m && ! test -e /tmp/c")
    assert (task["state"], outputs(task)) == ("completed", {}) and "digits" in log(task)


def test_users_text_stays_text(jobs, home_project):
    odd = os.fsdecode(b"$(touch ~/x) `touch ~/x` '\"\\ caf\xe9 & %j\n#SBATCH --hold\nPYTHON\n")
    project = home_project().rename(jobs.login.new_folder() / "$(touch x) %j 'a,b")
    script = "import json, os, sys; json.dump([os.environ['ODD'], *sys.argv[1:]], open('seen', 'w'))"
    words = ["--each", f"v={odd}x", "--env", f"ODD={odd}{{v}}", "--output", project / "out %a"]
    (task,) = jobs.finish(project, *words, "--", "python", "-c", script, odd, "", "{v}", "{other}.h5")
    seen = json.loads(outputs(task)["work/seen"])
    assert seen == [f"{odd}{odd}x", odd, "", f"{odd}x", "{other}.h5"]
    assert not list(jobs.login.home.rglob("x"))


def test_a_secret_reaches_the_command_and_no_file(jobs, home_project):
    script = 'echo "$API_TOKEN $QUIET $2"; printf "$API_TOKEN$QUIET$2" | wc -c'
    words = [
        "--env",
        "API_TOKEN=zebra-1",
        "--env",
        "QUIET",
        "--",
        "sh",
        "-c",
        script,
        "-",
        "--password",
        "zebra-3",
    ]
    project = home_project()
    (task,) = jobs.finish(project, *words, env={"QUIET": "zebra-2"})
    assert "*** *** ***\n21\n" in log(task)
    jobs.login.run("grep", "-r", "zebra", jobs.login.environment["DLSTRATA_DATA"]).expect(1)
    assert "zebra" not in jobs.try_to_submit(project, "--dry-run", *words, env={"QUIET": "zebra-2"}).out


def test_a_variable_that_is_passed_by_name_is_private_and_spoils_no_output(jobs, home_project):
    words = ("--env", "MODE", "--each", "n=7", "--env", "CACHE_KEY={n}", "--", "sh", "-c")
    (task,) = jobs.finish(
        home_project(), *words, "echo ${MODE}ing {n} $CACHE_KEY; false", env={"MODE": "train"}
    )
    assert "training 7 7\n" in log(task)
    jobs.login.invoke("runs", "--show", "last").expect(0, "MODE=***")
    jobs.login.invoke("submit", "--resume", "last", env={"MODE": "test"}).expect(2, "DLSTRATA_SECRET_MODE")


def test_a_refused_job_gets_slurms_reason_and_leaves_nothing(jobs, home_project):
    project = home_project()
    jobs.try_to_submit(project, "--partition", "none", "--", "true").expect(2, "Invalid partition name")
    jobs.try_to_submit(project, "--partition=short", "--time=2h", "--", "true").expect(2, "time limit")
    jobs.try_to_submit(project, "--each", "n=0..1001", "--", "echo", "{n}").expect(2, "MaxArraySize")
    jobs.try_to_submit(project, "--", "true", gpus="1").expect(2, "has no CUDA")
    jobs.try_to_submit(project, "--", "python", "trian.py").expect(2, "There is no", "--workdir")
    jobs.try_to_submit(project, "--", "jupyter", "nbconvert", "a.ipynb").expect(2, "the extra notebook")
    assert not list(jobs.login.environment["DLSTRATA_DATA"].glob("*/*"))


def test_the_resources_reach_slurm(jobs, home_project):
    with jobs.cluster.slurm.paused():
        needs = [
            "--time",
            "1h30m",
            "--cpus",
            "2",
            "--account",
            "lab",
            "--sbatch=--comment=hi",
            "--at-once",
            "1",
        ]
        words = [*needs, "--each", "n=1..3", "--", "echo", "{n}"]
        job = jobs.submit(home_project(), *words, env={"SBATCH_TIMELIMIT": "5"})["job"]
        shown = ("TimeLimit=01:30:00", "CPUs/Task=2", "Account=lab", "Comment=hi", "Throttle=1", "Node=500M")
        jobs.login.run("scontrol", "show", "job", job).expect(0, *shown)
        jobs.login.run("scancel", job).expect(0)
    assert states(jobs.tasks()) == ["cancelled"] * 3


def test_the_printed_script_works_alone(jobs, home_project):
    project = home_project({"net.py": "import sys, theano; open('out', 'w').write(sys.argv[1])"})
    done = jobs.try_to_submit(project, "--dry-run", "--each", "n=1..2", "--", "python", "net.py", "{n}")
    (project / "job.sh").write_text(done.expect(0).out)
    assert not list(jobs.login.environment["DLSTRATA_DATA"].iterdir())
    bare = {"PATH": "/usr/bin", "PYTHONPATH": None, "DLSTRATA_DATA": None}
    for words in (["sbatch", "--wait"], ["bash"]):
        jobs.login.run(*words, "job.sh", env=bare, cwd=project).expect(0)
    for folder in (folders := list(project.glob("dlstrata-job-*"))):
        assert [outputs(task) for task in jobs.tasks(folder)] == [{"work/out": "1"}, {"work/out": "2"}]
        assert states(jobs.tasks(folder)) == ["completed"] * 2
        assert len(jobs.tasks(f"{folder}.1")) == 1
    assert len(folders) == 2


@pytest.mark.parametrize("how", [[], ["--batch", "--signal=TERM"]])
def test_a_cancelled_job_gets_one_signal_keeps_its_files_and_can_resume(jobs, home_project, how):
    run = jobs.submit(home_project({"train.py": SAVES}), "--", "python", "train.py")
    jobs.wait_until_ready()
    jobs.login.invoke("submit", "--resume", run["id"]).expect(2, "no task to resume: running")
    jobs.login.run("scancel", *how, run["job"]).expect(0)
    jobs.cluster.slurm.wait()
    (task,) = jobs.tasks()
    assert outputs(task) == {"work/checkpoint": "1 signal", "tmp/early": "early"}
    assert [task["state"]] == jobs.without_slurm() == ["cancelled"]
    jobs.login.invoke("submit", "--resume", run["id"], "--time", "5m").expect(0)
    jobs.cluster.slurm.wait()
    (task,) = jobs.tasks()
    assert task["state"] == "completed" and "resumed from 1 signal" in log(task)
    assert outputs(task) == {"work/checkpoint": "1 signal", "tmp/early": "early"}


def test_a_resumed_task_finds_its_folder_as_it_left_it(jobs, home_project):
    first = "rm ck/9000; touch ck/0100; mkdir empty; trap 'exit 0' USR1; (echo ready; exec sleep 600)"
    script = f"if [ -e ck/0100 ]; then ls ck empty; cat data/rows; else {first}; fi"
    project = home_project({"ck/9000": "", "data/rows": "all rows\n", "results/.gitkeep": ""})
    run = jobs.submit(project, "--output", project / "results", "--", "sh", "-c", f"ls -d results; {script}")
    jobs.wait_until_ready()
    jobs.login.run("scancel", "--batch", "--signal=USR1", run["job"]).expect(0)
    jobs.cluster.slurm.wait()
    assert states(jobs.tasks()) != ["completed"]
    jobs.login.invoke("submit", "--resume", run["id"]).expect(0)
    jobs.cluster.slurm.wait()
    (task,) = jobs.tasks()
    assert log(task).endswith("results\nck:\n0100\n\nempty:\nall rows\n")
    assert (task["state"], outputs(task)) == ("completed", {"work/ck/0100": ""})


def test_a_job_past_its_time_is_recorded_even_if_it_must_be_killed(jobs, home_project):
    script = "if [ $1 = saves ]; then exec python train.py; fi; trap '' TERM; echo 1 >kept; sleep 600"
    words = ("--each", "how=saves,hangs", "--time", "10m", "--", "sh", "-c", script, "-", "{how}")
    job = jobs.submit(home_project({"train.py": SAVES}), *words)["job"]
    jobs.wait_until_ready()
    wait_for(Path(jobs.tasks()[1]["outputs"], "work/kept").exists, "the second task")
    jobs.cluster.slurm.run_out_of_time(job)
    jobs.cluster.slurm.wait()
    saves, hangs = jobs.tasks()
    assert states([saves, hangs]) == jobs.without_slurm() == ["timed out"] * 2
    assert outputs(saves)["work/checkpoint"] == "1 signal"
    assert Path(hangs["outputs"], "work/kept").read_text() == "1\n"


def test_a_full_disk_is_recorded_and_does_not_end_the_command(jobs, home_project):
    script = "echo 1 >early; cat /dev/zero >filler; seq 100000; echo 2 >/out/late"
    project, other = home_project(), jobs.login.new_folder()
    with jobs.cluster.small_disk("2m") as disk:
        jobs.login.environment["DLSTRATA_DATA"] = disk
        (task,) = jobs.finish(project, "--mount", f"{other}:/out", "--", "sh", "-c", script)
        assert (task["status"], (other / "late").read_text()) == (0, "2\n")
        assert Path(task["outputs"], "work/early").read_text() == "1\n"
        jobs.login.invoke("runs").expect(0, "completed, disk full")
        jobs.login.run("sh", "-c", f"cat /dev/zero >{disk}/rest").expect(1)
        jobs.try_to_submit(project, "--", "true").expect(3, "full")
        assert len(jobs.login.invoke("runs", "--json").json["runs"]) == 1


def test_a_disk_that_fills_while_the_job_waits(jobs, home_project):
    with jobs.cluster.small_disk("1m") as disk:
        with jobs.cluster.slurm.paused():
            jobs.submit(home_project(), "--output", disk, "--", "true")
            jobs.login.run("sh", "-c", f"cat /dev/zero >{disk}/rest").expect(1)
        jobs.cluster.slurm.wait()
        (task,) = jobs.tasks()
        assert (task["state"], task["status"]) == ("failed", 3) and "disk is full" in task["problem"]


@pytest.mark.parametrize(("before", "state"), [('/usr/bin/sbatch "$@"', "completed"), ("", "not submitted")])
def test_a_killed_submit_leaves_a_true_record(jobs, home_project, before, state):
    folder = jobs.login.new_folder()
    (folder / "sbatch").write_text(f"#!/bin/sh\n{before}\nkill -KILL $PPID\n")
    (folder / "sbatch").chmod(0o755)
    words = [*INVOKE, "submit", "--project", home_project(), "--image", jobs.image, "--gpus=0", "--", "true"]
    jobs.login.run(*words, env={"PATH": f"{folder}:{jobs.login.environment['PATH']}"}).expect(-9)
    jobs.cluster.slurm.wait()
    assert states(jobs.tasks()) == [state]


def test_an_image_that_was_replaced_while_the_job_waited_is_not_used(jobs, home_project):
    jobs.image = jobs.login.give(Path(shutil.copy(jobs.image, jobs.login.new_folder())))
    with jobs.cluster.slurm.paused():
        jobs.submit(home_project(), "--", "true")
        jobs.image.write_bytes(b"another")
    jobs.cluster.slurm.wait()
    assert "has been replaced" in jobs.tasks()[0]["problem"]


def test_a_task_can_be_repeated_by_run(jobs, home_project):
    run = jobs.submit(home_project(), "--each", "n=5,6", "--env", "N={n}", "--", "sh", "-c", "echo $N {n}")
    jobs.cluster.slurm.wait()
    jobs.login.invoke("run", "--again", run["id"]).expect(2, "several tasks")
    assert jobs.login.invoke("run", "--again", f"{run['job']}_1").expect(0, "are those of").out == "6 6\n"
    jobs.login.invoke("runs", "--show", run["id"]).expect(
        0, "| 1 | n=6 | completed | node1 |", "| /work | a copy"
    )


def test_a_machine_with_an_engine_makes_the_image_once_and_both_runtimes_share_the_kept_files(
    run_anywhere, tmp_path
):
    project = write(tmp_path / "net", THEANO)
    words = ("submit", "--project", project, "--cuda", "9.2", "--dry-run")
    invoke(*words, "--", "true").expect(2, "--gpu A100")
    script = invoke(*words, "--gpus", "0", "--", "sh", "-c", "python net.py && echo 1 >out").expect(0).out
    assert "Converting" not in invoke(*words, "--gpus", "0", "--", "python", "net.py").expect(0).err
    (tmp_path / "job.sh").write_text(script)
    image, disk = Path(re.search("(?m)^image=(.*)", script)[1]), {"DLSTRATA_LOCAL_DISK": tmp_path}
    try:
        command("bash", "job.sh", cwd=tmp_path, env=disk).expect(0)
        assert next(tmp_path.glob("dlstrata-job-*/task/work/out")).read_text() == "1\n"
        run_anywhere(project, "--image", image, "--", "sh", "-c", "echo a >/kept", env=disk).expect(0)
        run_anywhere(project, "--", "sh", "-c", "echo b >>/kept").expect(0)
        assert run_anywhere(project, "--image", image, "--", "cat", "/kept", env=disk).out == "a\nb\n"
    finally:
        image.unlink()


class TestOnTheEmulatedGpu:
    @pytest.fixture(scope="class")
    @staticmethod
    def gpu_sif(shared_cluster, tmp_path_factory):
        options = ("--cuda", "9.2", "--backends", "theano", "--gpu", "V100")
        return export(tmp_path_factory.mktemp("sif"), shared_cluster.login, *options)

    @pytest.fixture
    def jobs(self, cluster, gpu_sif, home_project):
        return Jobs(cluster, gpu_sif)

    @pytest.fixture
    def emulated(self, cluster, theano_image):
        with cluster.emulated_gpu(theano_image) as options:
            yield [one + ":rw" if one.endswith(":/emu/kernels") else one for one in options]

    def test_verify_passes_with_the_driver_that_nv_binds(self, jobs, home_project, emulated):
        words = (*emulated, "--cpus", "2", "--", "verify", "--require-gpu")
        (task,) = jobs.finish(home_project(), *words, gpus="1")
        assert task["state"] == "completed", log(task)
        assert "Emulated GPU" in log(task)

    def test_an_unsafe_card_stops_the_job_before_it_trains(self, jobs, home_project, emulated):
        (task,) = jobs.finish(home_project(), *emulated, "--env=EMU_CC=86", "--", "touch", "ran", gpus="1")
        assert (task["state"], task["status"], outputs(task)) == ("failed", 3, {})
        assert "(compute 8.6)" in log(task) and "invoke export" in log(task)
        assert "cannot safely use" in task["problem"]

    def test_a_node_with_no_driver_stops_the_job(self, jobs, home_project):
        (task,) = jobs.finish(home_project(), "--", "touch", "ran", gpus="1")
        assert (task["status"], outputs(task)) == (3, {}) and "no NVIDIA driver" in log(task)

    def test_a_step_that_hides_the_gpu_fails_the_job_even_if_its_script_goes_on(
        self, jobs, home_project, emulated
    ):
        script = "CUDA_VISIBLE_DEVICES= python net.py; true"
        (task,) = jobs.finish(home_project(), *emulated, "--", "sh", "-c", script, gpus="1")
        assert (task["state"], task["status"]) == ("failed", 3)

    def test_each_task_keeps_to_its_card_whatever_the_script_sets(self, jobs, home_project, emulated):
        files = {
            "net.py": (
                "import os; os.environ['CUDA_VISIBLE_DEVICES'] = '2'\n"
                "import theano.tensor as T; x = T.vector(); print(T.exp(x).eval({x: [0]}))\n"
            ),
            "go.sh": "export LD_LIBRARY_PATH=/usr/local/cuda-8.0/lib64; python net.py",
        }
        words = (*emulated, "--each=n=1,2", "--env=N={n}", "--env=EMU_LOG=/kernels", "--", "sh", "go.sh")
        tasks = jobs.finish(home_project(files), *words, gpus="1")
        assert [(task["state"], task["kinds"]) for task in tasks] == [("completed", ["gpu"])] * 2, log(
            tasks[0]
        )
        used = [
            {line[15] for line in outputs(task)["kernels"].splitlines() if "kernel on" in line}
            for task in tasks
        ]
        assert sorted(map(sorted, used)) == [["0"], ["1"]]
