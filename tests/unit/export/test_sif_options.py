"""What `export --output NAME.sif` refuses or says before it needs an engine."""

import pytest
from support.cli import invoke
from support.projects import write

NO_ENGINE = "No Docker engine answers"


@pytest.fixture
def export(tmp_path):
    write(tmp_path, {"net/a.py": "import theano", "old/a.py": "import cntk", "notes.sif": "my notes"})
    (tmp_path / "folder.sif").mkdir()
    env = {"DOCKER_HOST": f"unix://{tmp_path}/none.sock"}
    return lambda words: invoke("export", *words.split(), cwd=tmp_path, env=env)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--output a.sif", "with --project DIR or --cuda X"),
        ("--cuda 9.2 --output folder", "with --project DIR or --cuda X"),
        ("--cuda 9.2 --output notes.sif", "no Apptainer image, and would be lost"),
        ("--cuda 9.2 --output folder.sif", "Name a file in a folder that exists"),
        ("--cuda 9.2 --output absent/a.sif", "Name a file in a folder that exists"),
        ("--cuda 9.2 --output a.sif --packages six", "Name the project with --project"),
        ("--cuda 9.2 --output a.sif -- python a.py", "Name the project with --project"),
        ("--cuda 9.2 --output a.sif --gpu V100 --cpu-only", "--gpu has no effect"),
        ("--cuda 9.2 --output a.SIF --gpu V100 --gpu H100", "Use: invoke export --cuda 11.8"),
        ("--project net --cuda 9.2 --output a.sif --gpu H100", "cannot safely use H100"),
        ("--project old --output a.sif --gpu H100", "No stack runs cntk on it"),
        ("--project net --output a.sif --backends theano", "A project's code chooses its own"),
        ("--project net --output folder --network none", "are for --output NAME.sif"),
    ],
)
def test_wrong_usage_is_refused_and_nothing_is_lost(export, tmp_path, words, cause):
    export(words).expect(2, cause)
    assert (tmp_path / "notes.sif").read_text() == "my notes"


def test_an_image_for_no_card_in_particular_says_which_it_cannot_use(export):
    export("--project net --output a.sif").expect(3, "cannot use an A100 or an H100", "--gpu A100", NO_ENGINE)
    for words in ("--project net --gpu H100", "--cuda 11.8", "--cuda 9.2 --cpu-only"):
        assert "This image cannot use" not in export(f"{words} --output a.sif").expect(3, NO_ENGINE).err


def test_a_failure_is_a_json_document_too(export):
    failure = export("--cuda 9.2 --gpu H100 --output a.sif --json").expect(2).json
    assert (failure["ok"], "H100" in failure["error"]) == (False, True)
