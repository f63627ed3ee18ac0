import os
import shutil
import time
from types import SimpleNamespace

import pytest
from support.cli import invoke

from dlstrata import amounts
from dlstrata.build import budget, disk_use, turns, usage
from dlstrata.build.disk_use import Item
from dlstrata.engine.images import seconds_of
from dlstrata.errors import BadInput
from dlstrata.progress import Progress

pytestmark = pytest.mark.usefixtures("own_store")
ENGINE = SimpleNamespace(info={"Name": "test", "DockerRootDir": "/nowhere"}, is_local=False)


@pytest.fixture(autouse=True)
def released():
    usage.release()  # Another test may have built in this process.
    yield
    usage.release()


class Heard(Progress):
    def __init__(self):
        self.notes = []

    def note(self, message):
        self.notes.append(message)


def project(name, used, **fields):
    """Return its two images, on a layer of 500 bytes that all projects have."""
    parts = {"base": 500, name: 100}
    return [
        Item("project", f"project-{name}", parts, used, [name], **fields),
        Item("run", f"run-{name}", parts | {f"{name} settings": 1}, used, [name], **fields),
    ]


def chosen(items, excess):
    return [item.name for item in budget.choose(items, excess)]


def test_a_shared_layer_counts_once_and_not_at_all_under_an_image_that_stays():
    items = [*project("a", 1), *project("b", 2)]
    assert budget.counted_bytes(items) == 702
    assert budget.counted_bytes([*items, Item("stack", "stack", {"base": 500, "runtime": 5})]) == 202


def test_the_least_recently_used_go_first_and_no_more_than_needed():
    items = [one for used, name in enumerate("badcef") for one in project(name, used)]
    assert chosen(items, 0) == []
    assert chosen(items, 102) == ["run-b", "project-b", "run-a"]


def test_the_latest_projects_outlast_newer_build_cache_and_unneeded_layers():
    items = [one for used, name in enumerate("abcd") for one in project(name, used)]
    items += [Item("step", "step", {"step": 50}, 9), Item("layers", "idle", {"idle": 70}, 0)]
    items += [Item("layers", "needed", {"base": 500}, 0), Item("leftover", "draft", {"draft": 1}, 10)]
    assert chosen(items, 10_000) == [
        *("draft", "run-a", "project-a", "step", "idle"),
        *("run-b", "project-b", "run-c", "project-c", "run-d", "project-d", "needed"),
    ]


def test_a_step_goes_only_after_those_that_stand_on_it():
    steps = [Item("step", "low", {"low": 9}, 1), Item("step", "high", {"low": 0, "high": 9}, 2)]
    assert chosen(steps, 99) == ["high", "low"]
    assert chosen([*steps, Item("foreign", "theirs", {"high": 0, "theirs": 0})], 99) == []


@pytest.mark.parametrize(
    "fields", [{"in_use": disk_use.A_RUN}, {"in_use": disk_use.A_CONTAINER}, {"is_named": True}]
)
def test_what_is_in_use_or_named_stays(fields):
    assert chosen([*project("a", 1, **fields), *project("b", 2)], 10_000) == ["run-b", "project-b"]


def test_stacks_and_what_a_foreign_image_stands_on_stay():
    items = [*project("a", 1), Item("stack", "stack", {"stack": 9})]
    assert chosen([*items, Item("foreign", "theirs", {"base": 500, "a": 100, "more": 1})], 999) == ["run-a"]


def test_a_setup_that_could_fetch_stays_while_its_project_may_need_it(tmp_path):
    def setup(name, fetched_by, used=1, folder=tmp_path):
        return Item("setup", name, {name: 10}, used, [str(folder)], fetched_by=fetched_by)

    items = [setup("offline", ""), setup("unknown", None), setup("current", "x", 3), setup("older", "x", 2)]
    items.append(setup("orphan", "y", 4, tmp_path / "gone"))
    assert chosen(items, 999) == ["offline", "older", "orphan"]


def test_the_size_of_each_layer_is_found_in_the_history():
    empty = disk_use._NO_FILES
    below = disk_use.layer_sizes(["os", empty, "python", "workdir"], [70, 0, 0, 140, 0, 0], {})
    assert list(below.values()) == [70, 0, 140, 0]
    above = disk_use.layer_sizes(["os", empty, "python", "workdir", "setup"], [70, 0, 140, 0, 0, 9], below)
    assert list(above.values()) == [70, 0, 140, 0, 9]
    # The containerd store and Podman give even an empty layer a size.
    assert list(disk_use.layer_sizes(["os", empty, "python"], [70, 0, 4, 140], {}).values()) == [70, 4, 140]
    assert disk_use.layer_sizes(["other", "python"], [1, 140], {}).keys().isdisjoint(below)


def test_the_engines_times():
    assert seconds_of("1970-01-01T01:00:10.250000000+01:00") == seconds_of("1970-01-01T00:00:10.25Z") == 10.25
    assert seconds_of("0001-01-01T00:00:00Z") == seconds_of(None) == 0


@pytest.mark.parametrize(
    ("text", "size"), [("20GB", 20e9), (" 1.5 g\r", 1.5e9), ("2MiB", 2 << 20), ("0", 0), ("OFF", amounts.OFF)]
)
def test_the_setting(monkeypatch, text, size):
    monkeypatch.setenv(amounts.BUDGET, text)
    assert budget.limit(0, "/") == size


@pytest.mark.parametrize("text", ["20", "-1GB", "lots", "1e9", "20%", "9" * 400 + "GB"])
def test_a_wrong_setting_is_refused_before_any_work(text):
    invoke("build", "--cuda", "9.2", env={amounts.BUDGET: text}).expect(2, "such as 20GB, or `off`")


def test_the_usual_budget_shrinks_on_a_full_disk(monkeypatch):
    monkeypatch.delenv(amounts.BUDGET)
    assert budget.limit(5, "/nowhere") == budget.limit(5, None) == budget.USUAL
    for free, expected in ((500e9, 20e9), (2e9, 6e9)):
        monkeypatch.setattr(shutil, "disk_usage", lambda path, free=free: SimpleNamespace(free=free))
        assert budget.limit(10e9, "/") == expected


def test_ages():
    assert [amounts.age(text, "") for text in ("90m", "12H", "2 weeks", "0")] == [5400, 43200, 1209600, 0]
    for text in ("30", "", "-1d", "1 month"):
        with pytest.raises(BadInput, match="with its unit"):
            amounts.age(text, "--older-than")


@pytest.mark.parametrize(
    "words", ["--older-than 3d --downloads", "--project . --results .", "--older-than soon", "--project="]
)
def test_options_of_clean_that_cannot_be_honoured(words):
    invoke("clean", "--dry-run", *words.split()).expect(2)


def held():
    return usage.held(usage.folder(ENGINE), usage.read(usage.folder(ENGINE)))


def test_a_hold_lasts_as_long_as_its_process():
    ready, told = os.pipe()
    if not (child := os.fork()):
        try:
            usage.hold(ENGINE, "theirs")
            os.write(told, b".")
            time.sleep(120)
        finally:
            os._exit(0)
    os.close(told)
    os.read(ready, 1)
    os.close(ready)
    usage.hold(ENGINE, "mine")
    while_alive = held()
    os.kill(child, 9)
    os.waitpid(child, 0)
    assert (while_alive, held()) == ({"theirs", "mine"}, {"mine"})
    usage.release()
    assert (held(), list(usage.folder(ENGINE).glob("holder-*"))) == (set(), [])


@pytest.mark.parametrize("text", ["{", "[]", '{"format": 99}'])
def test_damaged_or_newer_notes_stop_no_run(text):
    usage.folder(ENGINE).mkdir(parents=True)
    (path := usage.folder(ENGINE) / "notes.json").write_text(text)
    usage.hold(ENGINE, "image")
    assert (path.read_text() == text) == ("99" in text)


def test_a_failure_is_one_warning_and_does_not_recur(monkeypatch):
    monkeypatch.setenv(amounts.BUDGET, "1GB")
    usage.hold(ENGINE, "image")
    usage.note_growth(ENGINE)
    heard = Heard()
    for _ in range(2):
        budget.after_building(ENGINE, heard)  # This engine can tell no sizes.
        budget.after_the_task(heard)
    assert [note.partition(": '")[0] for note in heard.notes] == ["warning: The disk budget was not applied"]


def test_the_next_build_applies_a_budget_that_had_to_be_put_off(monkeypatch):
    monkeypatch.setenv(amounts.BUDGET, "1GB")
    trimmed = []
    monkeypatch.setattr(budget, "_trim", lambda *_: trimmed.append(True))
    with turns.taken(ENGINE, Heard()):
        pass
    with turns.taken(ENGINE, Heard()):
        budget.after_building(ENGINE, Heard())
        assert not trimmed
    with turns.taken(ENGINE, Heard()):
        assert trimmed


@pytest.mark.parametrize(
    ("setting", "changes", "is_due"),
    [
        ("1GB", {}, False),
        ("600MB", {}, False),
        ("400MB", {}, True),
        ("off", {}, False),
        ("1GB", {"has_grown": True}, True),
        ("1GB", {"checked": 0}, True),
        ("1GB", {"budget": amounts.OFF}, True),
        ("1GB", {"total": 2_000_000_000}, False),
        ("1GB", {"total": 2_000_000_000, "checked": "meanwhile"}, True),
    ],
)
def test_a_run_that_built_nothing_seldom_asks_the_engine(monkeypatch, setting, changes, is_due):
    monkeypatch.setenv(amounts.BUDGET, setting)
    usage.hold(ENGINE, "image")
    usual = {"checked": time.time() - 100, "budget": 1_000_000_000, "total": 500_000_000}
    with usage.edited(usage.folder(ENGINE)) as notes:
        for name, value in (usual | changes).items():
            setattr(notes, name, time.time() + 1 if value == "meanwhile" else value)
    monkeypatch.setattr(budget, "connect", lambda: 1 / 0)
    budget.after_the_task(heard := Heard())
    assert bool(heard.notes) == is_due
