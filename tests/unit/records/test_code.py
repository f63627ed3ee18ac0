"""The commit and the uncommitted change in a record."""

import os
import shutil

import pytest
from support.cli import command
from support.projects import write

from dlstrata.project.scan import scan
from dlstrata.records import code
from dlstrata.records.secrets import Secrets

FILES = {
    "train.py": "a = 1\n",
    "a b/é.py": "b = 1\r\n",
    "gone.sh": "true\n",
    "data.bin": b"\0\1",
    "link": "x",
}


@pytest.fixture
def project(tmp_path):
    return write(tmp_path / "project", FILES, "2018-01-01")


def describe(project, used=()):
    return code.describe(project, used, Secrets({}))


def test_a_clean_clone_has_only_its_commit(project):
    os.utime(project / "train.py", (1, 1))
    found, patch = describe(project)
    assert found.commit == command("git", "-C", project, "rev-parse", "HEAD").out.strip()
    assert (found.changed, patch) == ([], b"")


def test_the_patch_turns_the_commit_into_the_code_that_ran(project, tmp_path):
    clone = shutil.copytree(project, tmp_path / "clone")
    write(project, {"train.py": "a = 2\n", "a b/é.py": "b = 2\r\n", "new one.py": "c", "lib/__init__.py": ""})
    write(project, {"staged.txt": "s\n", "mine.json": "{}\n", "result.csv": "1"})
    command("git", "-C", project, "add", "staged.txt").expect(0)
    (project / "gone.sh").unlink()
    (project / "link").unlink()
    (project / "link").symlink_to("train.py")
    found, patch = describe(project, ["mine.json", "--no-file"])
    (tmp_path / "patch").write_bytes(patch)
    command("git", "-C", clone, "apply", tmp_path / "patch").expect(0)
    assert found.patch_gaps == []
    assert command("diff", "-r", "--exclude=.git", clone, project).out == f"Only in {project}: result.csv\n"


def test_secrets_and_binary_files_are_named_and_left_out(project):
    write(project, {"secrets.py": "x = 'zebra'", "train.py": "password = 'zebra1'\n", "data.bin": b"\0\2"})
    found, patch = describe(project)
    assert b"zebra" not in patch and b"+password = '***'" in patch
    assert found.changed == ["data.bin", "secrets.py", "train.py"]
    assert len(found.patch_gaps) == 3


def test_a_copy_of_a_repository_has_the_same_change(project, tmp_path):
    write(project, {"train.py": "a = 2\n"})
    copy = shutil.copytree(project, tmp_path / "copy", copy_function=shutil.copy)
    assert describe(copy) == describe(project)
    assert describe(copy)[0].changed == ["train.py"]


def test_any_changed_file_has_its_hash(project):
    before = describe(write(project, {"link": "y"}))[0]
    assert describe(write(project, {"link": "z"}))[0].files["link"] != before.files["link"]


def test_an_earlier_jobs_folder_is_no_part_of_the_project(project):
    write(project, {"out/dlstrata-job-7/n=1/work/old.py": "import cntk"})
    assert describe(project)[0].changed == []
    assert not any("old.py" in path for path in scan(project).sources)


def test_new_data_is_hashed_and_not_copied(project):
    files = {"patients.json": '["zebra"]', "labels.csv": "zebra", "old.ipynb": '{"outputs": "zebra"}'}
    found, patch = describe(write(project, files), ["labels.csv"])
    assert patch == b"" and found.changed == sorted(files) and files.keys() <= found.files.keys()


def test_ignored_files_and_keys_are_hashed_and_not_copied(project):
    files = {"local.py": "zebra", "notes.txt": "zebra", "sa.json": "-----BEGIN PRIVATE KEY-----zebra"}
    found, patch = describe(write(project, files | {".gitignore": "local.py\n"}), list(files))
    assert patch == b"" and files.keys() <= found.files.keys() and len(found.patch_gaps) == 3


def test_the_repositorys_own_programs_do_not_run(project, tmp_path):
    for name in ("filter.x.clean", "diff.x.textconv", "diff.external", "core.fsmonitor"):
        command("git", "-C", project, "config", name, f"touch {tmp_path}/ran; cat").expect(0)
    write(project, {".gitattributes": "* filter=x diff=x\n", "train.py": "a = 2\n"})
    assert b"+a = 2" in describe(project)[1]
    assert not (tmp_path / "ran").exists()


def test_a_project_in_a_folder_of_a_repository_has_only_its_own_change(project):
    write(project, {"train.py": "a = 2\n", "a b/é.py": "b = 2\n"})
    assert describe(project / "a b")[0].changed == ["é.py"]


def test_a_folder_that_git_does_not_track_has_no_commit(project):
    found, patch = describe(write(project / "other", {"x.py": "1"}))
    assert (found.commit, list(found.files), patch) == (None, ["x.py"], b"")


def test_a_file_outside_the_project_is_not_read(project, tmp_path):
    write(tmp_path, {"outside.py": "zebra"})
    (project / "inside.py").symlink_to(tmp_path / "outside.py")
    found, patch = describe(project, ["../outside.py"])
    assert b"zebra" not in patch and not {"inside.py", "../outside.py"} & found.files.keys()
