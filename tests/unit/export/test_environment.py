import pytest
from support.cli import invoke
from support.projects import write

from dlstrata.errors import BadInput
from dlstrata.export import environment


def test_an_export_replaces_an_earlier_one_but_not_an_edit(tmp_path, own_store):
    project, folder = write(tmp_path / "p", {"a.py": "import theano"}), tmp_path / "out"
    for cuda in ("9.2", "10.0"):
        invoke("export", "--project", project, "--output", folder, "--cuda", cuda).expect(0)
    text = (folder / "Dockerfile").read_text()
    assert 'ARG CUDA_VERSION="10.0"' in text
    assert "source=files/" not in text
    assert str(tmp_path) not in text + (folder / "devcontainer.json").read_text()
    (folder / "Dockerfile").write_text(text + "RUN true\n")
    with pytest.raises(BadInput, match="Dockerfile would be lost"):
        environment.check_folder(folder)


def test_an_export_inside_its_project_is_not_taken_for_the_projects_code(tmp_path, own_store):
    project = write(tmp_path / "p", {"a.py": "import theano"})
    before = invoke("detect", "--project", project, "--json").expect(0).json
    invoke("export", "--project", project, "--output", project / "environment").expect(0)
    assert invoke("detect", "--project", project, "--json").expect(0).json == before
