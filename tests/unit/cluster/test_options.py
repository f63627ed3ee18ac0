"""What `submit` makes of its options, with no Slurm."""

import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.cli import invoke

from dlstrata.cluster import resources, sweep, task_files
from dlstrata.cluster.resources import Resources
from dlstrata.errors import BadInput
from dlstrata.runners.apptainer.script import quote


def test_a_sweep_is_every_combination():
    tasks = sweep.tasks(["seed=1..2,7", " lr = 0.1, 1e-2"])
    assert [task.name for task in tasks[:3]] == ["seed=1,lr=0.1", "seed=1,lr=1e-2", "seed=2,lr=0.1"]
    assert (len(tasks), tasks[-1].values) == (6, {"seed": "7", "lr": "1e-2"})


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("08..10", ["08", "09", "10"]),
        ("-1..1", ["-1", "0", "1"]),
        ("0..0", ["0"]),
        ("../a,b..c", ["../a", "b..c"]),
    ],
)
def test_values(text, values):
    assert [task.values["n"] for task in sweep.tasks([f"n={text}"])] == values


def test_no_two_tasks_share_a_folder():
    names = [task.name for task in sweep.tasks(["x=a/b,a b,A_B,../../up"])]
    assert len({name.lower() for name in names}) == 4
    assert not any("/" in name for name in names)


def test_only_the_sweeps_own_names_are_filled_in():
    assert sweep.filled("{a}-{epoch:02d}-{b}-${a}", {"a": "{b}"}) == "{b}-{epoch:02d}-{b}-${a}"


@pytest.mark.parametrize(
    ("needs", "options"),
    [
        ({"gpus": "0"}, []),
        ({"gpus": "A100:2", "cpus": "4"}, ["--gres=gpu:A100:2", "--cpus-per-task=4"]),
        ({"gpus": "0", "time": "1H 30m", "memory": "16 gb"}, ["--time=90", "--mem=16G"]),
        ({"gpus": "0", "time": "2-00:00:00", "sbatch": ["qos=long"]}, ["--time=2-00:00:00", "--qos=long"]),
        ({"gpus": "1", "sbatch": ["--gpus-per-node=1"]}, ["--gpus-per-node=1"]),
    ],
)
def test_resources(needs, options):
    assert Resources(**needs).options() == ["--nodes=1", "--ntasks=1", *options]


def test_an_array_lists_spans():
    assert resources.array([0, 1, 2, 5, 7, 8], "3") == "--array=0-2,5,7-8%3"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "Put the command after --"),
        (["--each", "seed", "--", "x"], "is not NAME=VALUES"),
        (["--each", "s=5..1", "--", "x", "{s}"], "counts down"),
        (["--each", "s=0.1..0.5", "--", "x", "{s}"], "whole numbers"),
        *(
            (["--each", f"s={text}", "--", "x", "{s}"], "would not sweep")
            for text in ("1-3", "{1..3}", "1 2 3", "1..10:2", "[1,2]", "range(3)", "1:5")
        ),
        (["--each", "s=1,,2", "--", "x", "{s}"], "whole numbers"),
        (["--each", "s=1..3,2", "--", "x", "{s}"], "a value twice"),
        (["--each", "s=1", "--each", "s=2", "--", "x", "{s}"], "names s twice"),
        (["--each", "s=1..999999999999", "--", "x", "{s}"], "over 10,000 tasks"),
        (["--each", "a=1..200", "--each", "b=1..200", "--", "x", "{a}{b}"], "over 10,000 tasks"),
        (["--each", "seed=1..2", "--", "python", "train.py"], "Nothing uses --each seed"),
        (["--", "python", "train.py", "--seed={seed}"], "--each seed=VALUES"),
        (["--each", "m=a,b", "--", "python", "{m}.py"], "different scripts"),
        (["--each", "s=1,2", "--mount", ".:/out", "--", "x", "{s}"], "End it with :ro"),
        (["--each", "m=a,b", "--", "python", "-m", "{m}"], "different scripts"),
        (["--memory", "16", "--", "x"], "such as 16G"),
        (["--time", "soon", "--", "x"], "such as 90m"),
        (["--time", "0", "--", "x"], "means no limit"),
        (["--partition", "a\n#SBATCH --uid=0", "--", "x"], "is not a value for Slurm"),
        (["--account", "$(id)", "--", "x"], "is not a value for Slurm"),
        (["--sbatch=--qos=a\nid", "--", "x"], "plain value"),
        (["--sbatch=--out=log", "--", "x"], "needs sbatch's --output"),
        (["--gpus", "0", "--sbatch=--gres=gpu:1", "--", "x"], "--gpus is 0"),
        (["--gpus", "1", "--mode", "theano-cpu", "--", "x"], "contradicts --gpus 1"),
        (["--gpus", "0", "--", "theano-gpu", "x"], "contradicts --gpus 0"),
        (["--at-once", "2", "--", "x"], "limits a sweep"),
        (["--output", "/no/such/folder", "--", "x"], "Cannot write --output"),
        (["--image", "none.sif", "--", "x"], "does not exist"),
    ],
)
def test_wrong_usage_exits_2(words, message, tmp_path):
    invoke("submit", "--dry-run", *words, cwd=tmp_path).expect(2, message)


@pytest.mark.parametrize(
    ("mount", "word", "is_safe"),
    [
        ("d:/data:ro", "{s}{t}", True),
        ("d:/out:rw", "{s}{t}", True),
        ("d:/out", "--to=/out/{s}-{t}", True),
        ("d:/work/runs", "runs/{s}/{t}", True),
        ("d:/out", "/out/{s} {t}", False),
        ("d:/out", "/output/{s}{t}", False),
    ],
)
def test_tasks_share_a_writable_mount_only_if_their_paths_differ(mount, word, is_safe):
    if is_safe:
        assert task_files.check_sharing([mount], [word], ["s", "t"]) is None
    else:
        with pytest.raises(BadInput, match="All tasks could write"):
            task_files.check_sharing([mount], [word], ["s", "t"])


def test_a_project_that_is_too_large_to_copy_gets_the_mount_that_cures_it(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "train.py").write_text("pass")
    for name in ("data/all.npy", "image.sif"):
        with (tmp_path / name).open("wb") as stream:
            stream.truncate(task_files.MOST_BYTES)
    with pytest.raises(BadInput) as refusal:
        task_files.check_size(task_files.TaskFiles([(tmp_path, "/work")], [], [], []))
    assert str(refusal.value).count("--mount") == 1
    assert f"--mount {tmp_path}/data:/work/data:ro" in str(refusal.value)
    task_files.check_size(task_files.TaskFiles([(tmp_path, "/work")], ["/work/data"], [], []))


@settings(max_examples=30, deadline=None)
@given(st.lists(st.binary() | st.text("a1 '\"\\$`(){}!~#*\n").map(str.encode), min_size=1))
def test_any_word_reaches_a_program_as_it_is(words):
    words = [word.replace(b"\0", b"") for word in words]
    line = " ".join(quote(os.fsdecode(word)) for word in words)
    assert line.isascii() and "\n" not in line
    assert subprocess.check_output(["bash", "-c", f"printf '%s\\0' {line}"]).split(b"\0")[:-1] == words
