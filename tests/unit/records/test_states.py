"""How a task stands, also once Slurm has forgotten it, and what `runs` makes of damaged records."""

import json
import shutil

import pytest
from support.cli import invoke

from dlstrata.cli.repeating import Earlier
from dlstrata.progress import Progress
from dlstrata.records import secrets, states, store
from dlstrata.records.schema import Code, Image, Job, Record, Task
from dlstrata.running import recording

STOPPED = "slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-01T00:00:00"
STARTED = {"started": 1}


def record(id="20260101-000000-abcd", **changes):
    texts = dict.fromkeys(("dlstrata", "host", "folder", "project", "workdir", "runtime"), "/x")
    image = Image(name="x.sif", id="1", stack="s", lock="2", packages={})
    rest = {
        "options": {},
        "variables": {},
        "settings": {},
        "mounts": [],
        "decisions": [],
        "command": ["true"],
    }
    return Record(id=id, created=1, code=Code(), image=image, **(texts | rest | changes))


@pytest.fixture(autouse=True)
def own_data(tmp_path, monkeypatch):
    monkeypatch.setenv("DLSTRATA_DATA", str(tmp_path))


@pytest.mark.parametrize(
    ("written", "log", "queue", "name"),
    [
        ({}, "", {0: "PENDING"}, "pending"),
        ({"status": 143, "signal": "TERM"}, "", {0: "PENDING"}, "pending"),
        (STARTED, "", {0: "COMPLETING"}, "running"),
        ({"status": 0}, "", {}, "completed"),
        ({"status": 1}, "", {}, "failed"),
        ({"status": 0, "signal": "TERM"}, "", {0: "TIMEOUT"}, "timed out"),
        ({"status": 0, "signal": "TERM"}, f"{STOPPED} DUE TO TIME LIMIT ***", {}, "timed out"),
        ({"status": 0, "signal": "TERM"}, "", {}, "interrupted"),
        (STARTED, f"{STOPPED} ***", {}, "cancelled"),
        (STARTED, f"{STOPPED} ***\ndlstrata: Task 0 runs", {}, "cut off"),
        (
            {"status": 137},
            "slurmstepd: error: Detected 1 oom_kill event in StepId=7.batch.",
            {},
            "out of memory",
        ),
        ({"status": 137}, "", {}, "failed"),
        (STARTED, "", None, "unknown"),
        ({}, "", {0: "CANCELLED"}, "cancelled"),
        ({}, "", {}, "never started"),
    ],
)
def test_a_tasks_state(written, log, queue, name):
    made = record(job=Job(folder="/x", resources=[], tasks=[Task(name="task")]))
    with store.created(made, {store.JOB_ID: b"7\n"}) as folder:
        folder.write_state(0, written)
        folder.of_task(0, "log").write_text(log)
    assert [one.name for one in states.of(folder, made, queue)] == [name]
    if name not in states.UNFINISHED:  # It stays so when Slurm has forgotten the job.
        assert [one.name for one in states.of(folder, made, {})] == [name]


def test_a_local_run_is_cut_off_once_its_process_is_gone():
    with store.created(made := record(), {}) as folder:
        assert invoke("runs", "--json").json["runs"][0]["state"] == "running"
    assert states.of(folder, made, None)[0].name == "cut off"


def test_a_damaged_or_newer_record_does_not_hide_the_others():
    for number, text in enumerate(["{", "[]", json.dumps({"format": 2}), None]):
        with store.created(record(f"20260101-00000{number}-abc{number}"), {}) as folder:
            if text:
                (folder.path / store.RECORD).write_text(text)
    done = invoke("runs", "--json").expect(0, "is damaged", "is not valid", "Upgrade dlstrata")
    assert [one["id"] for one in done.json["runs"]] == ["20260101-000003-abc3"]
    invoke("runs", "--show", "ABC2").expect(2, "has format 2")
    invoke("runs", "--show", "abc3.1").expect(2, "has no task 1")
    invoke("runs", "--show", "ffff").expect(2, "There is no run")


def test_a_page_holds_no_control_code_and_no_markup_of_the_commands():
    with store.created(record(command=["echo", "```", "caf\udce9"]), {}) as folder:
        folder.of_task(0, "log").write_bytes(b"10%\r\x1b[1m100%\x1b[0m\r\n```\n\x1b]0;title\x07")
        folder.of_task(0, "journal").write_text(
            '[]\n{"kind": "device"}\n{"kind": "repair", "text": "<b>\\n# x"}\n{"ki'
        )
    page = invoke("runs", "--show", "last").expect(0, "````\n100%\n```\n", "- &lt;b>\\n# x", "caf\\xe9").out
    assert "\x1b" not in page


def test_a_failure_is_explained_beside_the_page():
    with store.created(record(), {}) as folder:
        folder.write_state(0, {"status": 1})
        folder.of_task(0, "log").write_text("ModuleNotFoundError: No module named 'sklearn'\n")
    done = invoke("runs", "--show", "last").expect(0)
    assert "--packages scikit-learn" in done.err and "Cure" not in done.out
    invoke("run", "--again", str(shutil.copytree(folder.path, folder.path / "copy"))).expect(
        2, "your own runs"
    )


def test_letters_that_the_locale_lacks_are_escaped():
    with store.created(record(command=["echo", "Zoë"]), {}):
        for words in (["runs"], ["runs", "--show", "last"]):
            invoke(*words, env={"PYTHONIOENCODING": "ascii"}).expect(0, "Zo\\xeb")


@pytest.mark.parametrize(
    ("has_setup", "set_up", "named"), [(True, "1", []), (True, "3", ["(3)"]), (False, None, ["(bare)"])]
)
def test_a_repeat_compares_the_image_in_which_the_command_runs(has_setup, set_up, named):
    notes, progress = [], Progress()
    progress.note = notes.append
    with store.created(record(), {}) as folder:
        earlier = Earlier(folder, record(), 0)
    new = record("20260101-000001-abcd")
    new.image.id = "bare"
    earlier.compare_before(new, progress, has_setup=has_setup)
    with recording.recorded(recording.Draft(new, {}, secrets.find({}, [], [], ()))) as recorder:
        recorder.on_set_up = lambda: earlier.compare_image(new, progress)
        if set_up:
            recorder.use_image("x.sif", set_up)
    assert [note.split()[-2] for note in notes if "The image was x.sif (1)" in note] == named
