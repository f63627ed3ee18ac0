"""What reaches the terminal, and what happens when it cannot."""

import os

from support.cli import INVOKE, command, invoke
from support.projects import write

ERASE = "\x1b[2J\x1b]0;title\x07\x9b\u202e"
LATIN = os.fsdecode(b"caf\xe9")


def is_harmless(text):
    return all(character.isprintable() or character == "\n" for character in text)


def test_control_codes_in_names_and_values_are_escaped(tmp_path):
    files = {f"{ERASE}\nstack: fake.py": "import theano", ".theanorc": f"device = gpu{ERASE}"}
    project = write(tmp_path, files | {f"{ERASE}\nerror: fake.ipynb": "", "requirements.txt": f"-r {ERASE}"})
    done = invoke("detect", "--project", project).expect(
        0, r"\x1b[2J\x1b]0;title\x07\x9b\u202e\nstack: fake.py:1"
    )
    assert is_harmless(done.out) and "\nerror" not in done.out
    write(project, {"dlstrata.toml": 'format = 1\nextends = "cuda9.2-cudnn7"\n"\\u001b[2J" = 1'})
    assert is_harmless(invoke("detect", "--project", project).expect(2, r"\x1b[2j: unknown key").err)


def test_a_name_that_is_not_utf_8_is_shown(tmp_path):
    project = write(tmp_path / LATIN, {f"{LATIN}.py": "import theano"})
    strict = {"PYTHONIOENCODING": "utf-8:strict"}  # As in a locale such as en_US.UTF-8.
    invoke("detect", "--project", project, env=strict).expect(0, r"caf\xe9.py:1")
    assert invoke("detect", "--project", project, "--json").json["evidence"][0]["file"] == f"{LATIN}.py"
    invoke("run", "--project", project, "--save", "--setup", LATIN).expect(2, "can hold only UTF-8")
    assert [path.suffix for path in project.iterdir()] == [".py"]


def test_results_that_cannot_be_written_are_an_error():
    for words in (["stacks"], ["stacks", "--json"], ["lock", "--check", "--cuda", "9.2"]):
        command("sh", "-c", '"$@" >/dev/full', "-", *INVOKE, *words).expect(3, "Cannot write the output")


def test_a_reader_of_results_may_leave_early():
    done = command("bash", "-o", "pipefail", "-c", '"$@" | true', "-", *INVOKE, "stacks")
    assert (done.status, done.err) == (0, "")
