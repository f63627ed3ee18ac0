from support.cli import command
from support.projects import write

from dlstrata.publish import tags


def tag(folder, origin=None):
    write(folder, {"a.py": ""}, origin and "2019-01-01")
    if origin:
        command("git", "-C", folder, "remote", "add", "origin", origin).expect(0)
    return tags.of_a_project(folder, None, False).name


def test_projects_of_one_name_get_different_tags(tmp_path):
    assert tag(tmp_path / "one/net") != tag(tmp_path / "two/net")
    theirs = tag(tmp_path / "a", "https://example.invalid/theirs/net")
    assert theirs != tag(tmp_path / "b", "https://example.invalid/ours/net")


def test_every_clone_gets_the_same_tag(tmp_path):
    origins = [
        "https://example.invalid/lab/Net",
        "https://me:token@example.invalid/lab/net.git",
        "git@example.invalid:lab/net.git",
    ]
    (name,) = {tag(tmp_path / str(number), origin) for number, origin in enumerate(origins)}
    assert name.startswith("net-")
