import json
import re

import pytest
from support.cli import invoke
from support.projects import write
from support.stand_in_engine import StandInEngine

from dlstrata.errors import BadInput
from dlstrata.export import output_folder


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
        output_folder.check(folder)


def test_an_export_inside_its_project_is_not_taken_for_the_projects_code(tmp_path, own_store):
    project = write(tmp_path / "p", {"a.py": "import theano"})
    before = invoke("detect", "--project", project, "--json").expect(0).json
    invoke("export", "--project", project, "--output", project / "environment").expect(0)
    assert invoke("detect", "--project", project, "--json").expect(0).json == before


def test_the_current_folder_stays_the_same_folder(tmp_path, own_store):
    project, folder = write(tmp_path / "p", {"a.py": "import theano"}), tmp_path / "out"
    folder.mkdir(0o700)
    before = folder.stat()
    for _ in range(2):
        invoke("export", "--project", project, "--output", ".", cwd=folder).expect(0)
    assert (folder.stat().st_ino, folder.stat().st_mode) == (before.st_ino, before.st_mode)
    (folder / "results").mkdir()
    invoke("export", "--project", project, "--output", folder).expect(2, "results would be lost")
    (folder / "results").rmdir()
    (folder / "Dockerfile").chmod(0o444)
    invoke("export", "--project", project, "--output", folder).expect(2, "Dockerfile is read-only")


def test_a_read_only_model_is_not_overwritten(tmp_path):
    write(tmp_path, {"m.h5": "a model", "m.onnx": "a published model"})
    (tmp_path / "m.onnx").chmod(0o444)
    invoke("export", "--model", "m.h5", "--output", "m.onnx", cwd=tmp_path).expect(2, "is read-only")
    assert (tmp_path / "m.onnx").read_text() == "a published model"


@pytest.mark.parametrize(
    "words",
    [
        "--model m.h5 --output m.npz --project .",
        "--model m.h5 --output m.npz --backend theano",
        "--model m.h5 --output m.onnx -- python a.py",
        "--project . --output out --cpu-only --gpu 8.6",
    ],
)
def test_an_option_with_no_effect_is_an_error(tmp_path, words):
    done = invoke("export", *words.split(), cwd=write(tmp_path, {"m.h5": "a model", "a.py": "import theano"}))
    assert re.search("Leave out|Drop one", done.expect(2).err)


def test_an_image_with_no_cuda_asks_for_no_card(tmp_path, own_store):
    project = write(tmp_path / "p", {"a.py": "import theano"})
    for options, value in (([], "all"), (["--cpu-only"], "void")):
        invoke("export", "--project", project, "--output", tmp_path / "out", *options).expect(0)
        assert f'ARG VISIBLE_CARDS="{value}"' in (tmp_path / "out/Dockerfile").read_text()


@pytest.mark.parametrize("has_cdi", [False, True])
def test_the_dev_container_gets_the_gpu_as_this_engine_offers_it(tmp_path, own_store, has_cdi):
    project, folder = write(tmp_path / "p", {"a.py": "import theano"}), tmp_path / "out"
    devices = [{"Source": "cdi", "ID": "nvidia.com/gpu=all"}] if has_cdi else []
    with StandInEngine(DiscoveredDevices=devices) as engine:
        invoke("export", "--project", project, "--output", folder, env=engine.env).expect(0)
    (other,) = folder.glob("*/devcontainer.json")
    for path, through_cdi in ((folder / "devcontainer.json", has_cdi), (other, not has_cdi)):
        found = json.loads(path.read_text())
        assert ("--device=nvidia.com/gpu=all" in found["runArgs"]) == through_cdi
        assert ("hostRequirements" in found) != through_cdi
        assert (path.parent / found["build"]["dockerfile"]).samefile(folder / "Dockerfile")
        assert (path.parent / found["build"]["context"]).samefile(folder)
    invoke("export", "--project", project, "--output", folder, "--cpu-only").expect(0)
    assert [path.parent for path in folder.rglob("devcontainer.json") if "gpu" not in path.read_text()] == [
        folder
    ]
