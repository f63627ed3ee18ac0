import math
from fnmatch import filter as matching
from unittest.mock import MagicMock

import pytest
from support.cli import ROOT, command
from support.projects import write

from dlstrata import paths
from scripts.lib import leftovers, run_tests, shards


def commit(folder, files, day):
    write(folder, files)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["add", "."], ["commit", "-m", "test"]):
        command(*git, *step, env={"GIT_COMMITTER_DATE": f"{day}T12:00:00Z"}).expect(0)


@pytest.mark.parametrize(
    ("changed", "shard"),
    [
        ({"images/locks/cuda10.1-cudnn7.lock": 2, "README.md": 900}, "cuda10.1"),
        ({"images/runtime/entry.py": 30, "src/dlstrata/export/model.py": 10}, "exports"),
        ({"images/runtime/kit/pack.py": 5, "images/runtime/entry.py": 1, "scripts/gpu-kit": 1}, "gpu-kit"),
        ({"README.md": 900}, None),
    ],
)
def test_the_most_touched_shard(changed, shard):
    assert shards.most_touched(changed) == shard


def test_changes_to_every_stack_get_each_in_turn():
    assert len({shards.most_touched({"images/runtime/entry.py": lines}) for lines in range(1, 15)}) == 14


def test_every_pattern_fits_a_file():
    held = [
        path.relative_to(ROOT).as_posix()
        for top in ("src", "images", "tests", "scripts")
        for path in (ROOT / top).rglob("*")
    ]
    assert {one for own in shards.patterns().values() for one in own if not matching(held, one)} == set()


def test_the_change_is_what_the_upstream_lacks_or_else_the_latest_commits(tmp_path):
    origin = write(tmp_path / "origin", {"old": "1\n"}, "2020-01-01")
    commit(origin, {"a": "1\n2\n"}, "2020-02-01")
    commit(origin, {"b": "1\n"}, "2020-02-01")
    command("git", "clone", origin, clone := tmp_path / "clone").expect(0)
    assert shards.changed_lines(clone) == {"a": 2, "b": 1}
    commit(clone, {"c": "1\n"}, "2020-02-01")
    assert shards.changed_lines(write(clone, {"old": "2\n"})) == {"c": 1, "old": 2}


def test_a_stopped_run_resumes_until_a_file_changes(tmp_path, monkeypatch):
    ran, outcomes = [], {"b": 1, "c": KeyboardInterrupt}

    def run(shard, options):
        ran.append(shard)
        if (status := outcomes.pop(shard, 0)) is KeyboardInterrupt:
            raise status
        return status, "1 min"

    def run_all():
        return run_tests.run_all(["a", "b", "c"], [], tmp_path / run_tests.record_for(top, []).name)

    monkeypatch.setattr(run_tests, "run", run)
    top = write(tmp_path / "top", {"code.py": "1"}, "2020-01-01")
    with pytest.raises(KeyboardInterrupt):
        run_all()
    assert (run_all(), "".join(ran)) == (0, "abcbc")
    write(top, {"code.py": "2"})
    outcomes["a"] = 1
    assert (run_all(), "".join(ran)) == (1, "abcbcabc")


@pytest.mark.parametrize(
    ("options", "rooms"), [([], {"usual": 0}), (["--touched"], {"usual": 25e9, "exports": math.inf})]
)
def test_the_usual_tests_leave_room_for_the_shard_that_follows(monkeypatch, options, rooms):
    asked = {}

    def run(shard, options, room=math.inf):
        asked[shard] = room
        return 0, "1 min"

    monkeypatch.setattr(run_tests, "run", run)
    monkeypatch.setattr(shards, "changed_lines", lambda top: {"src/dlstrata/export/model.py": 1})
    monkeypatch.setattr("sys.argv", ["test", *options])
    assert (run_tests.main(), asked) == (0, rooms)


@pytest.mark.parametrize(("room", "kept"), [(1, ["earlier", "new"]), (1e18, ["earlier"])])
def test_new_downloads_stay_only_where_there_is_room(own_store, monkeypatch, room, kept):
    monkeypatch.setattr(leftovers, "connect", MagicMock())
    downloads = write(paths.cache() / "downloads", {"earlier": ""})
    with leftovers.removed(room):
        write(downloads, {"new": ""})
    assert sorted(path.name for path in downloads.iterdir()) == kept
