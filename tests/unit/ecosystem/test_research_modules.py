import io
import json
import tarfile
import zipfile

import pytest
from support.cli import ROOT
from support.mirror import Mirror

from dlstrata.downloads import mirrors
from dlstrata.errors import BadInput, Unavailable


def wheel(*paths):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for path in paths:
            archive.writestr(path, "")
    return buffer.getvalue()


def sdist(path, text):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        entry = tarfile.TarInfo(path)
        entry.size = len(text)
        archive.addfile(entry, io.BytesIO(text.encode()))
    return buffer.getvalue()


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from scripts.lib import research_modules

    return research_modules


@pytest.fixture
def index():
    with Mirror() as mirror:
        yield mirror


@pytest.fixture
def check(script, index, tmp_path):
    """Check the line of `seis` against files given with their years, and return what becomes of it."""

    def run(line, offered, name="Seis"):
        entries = []
        for file, (year, content) in offered.items():
            entry = {"filename": file, "url": f"/f/{file}", "hashes": {}, "size": len(content)}
            entries.append({**entry, "upload-time": f"{year}-06-01T00:00:00Z"})
            index.files[f"/f/{file}"] = content
        page = {"meta": {"api-version": "1.1"}, "name": "seis", "files": entries, "versions": []}
        index.files["/simple/seis/"] = json.dumps(page).encode()
        table, head = tmp_path / "table.txt", "# The head.\nother other\n"
        table.write_text(f"{head}{line}\n")
        script.check(table, [name], mirrors.Source(f"{index.url}/simple/", "PIP_INDEX_URL", None, {}))
        assert table.read_text().startswith(head)
        return table.read_text().removeprefix(head).strip()

    return run


def test_a_release_of_the_day_and_the_latest_are_read(check, index):
    offered = {
        "seis-1-py3-none-any.whl": (2016, wheel("seis_first.py")),
        "seis-2.tar.gz": (2019, sdist("seis-2/seis.egg-info/top_level.txt", "seis_old\ntests\n")),
        "seis-3-py3-none-any.whl": (2021, wheel("seis_between.py")),
        "seis-10.tar.gz": (2024, b"small"),
        "seis-10-py2-none-any.whl": (2024, wheel("seis_new.py", "a/large/one.txt" * 20)),
        "seis-10-py3-none-any.whl": (2024, wheel("seis-10.data/purelib/seis_new.py")),
    }
    assert check("seis seis_first seis_old seis_between seis_new", offered) == "seis seis_new seis_old"
    asked = [path for path, _ in index.requests]
    assert asked == ["/simple/seis/", "/f/seis-2.tar.gz", "/f/seis-10-py3-none-any.whl"]


@pytest.mark.parametrize(
    ("line", "paths", "result"),
    [
        ("seis seis", ["seis/a.py", "word2vec/a.py"], "seis seis"),
        ("seis seis_io", ["SeisIO/a.py"], "seis SeisIO"),
        ("seis seis pil", ["seis/a.py", "PIL/a.py"], "seis seis"),
        ("seis seis", ["unet/a.py"], ""),
    ],
)
def test_a_line_is_corrected_and_gains_no_module(check, capsys, line, paths, result):
    assert check(line, {"seis-1-py3-none-any.whl": (2019, wheel(*paths))}) == result
    assert paths[-1].partition("/")[0] in capsys.readouterr().out


@pytest.mark.parametrize(
    "offered",
    [
        {},
        {"seis-1-py3-none-any.whl": (2019, b"<html>")},
        {"seis-1-py3-none-any.whl": (2019, wheel("large.py", "a" * 2000))},
        {
            "seis-1.tar.gz": (2019, sdist("seis-1/setup.py", "")),
            "seis-2-py3-none-any.whl": (2024, wheel("renamed.py")),
        },
    ],
)
def test_a_line_stays_if_a_file_cannot_be_read(check, script, monkeypatch, capsys, offered):
    monkeypatch.setattr(script, "LARGEST", 1000)
    assert check("seis seis", offered) == "seis seis"
    assert "could not be read" in capsys.readouterr().out


def test_a_name_with_no_line_is_not_asked_for(check, index):
    with pytest.raises(BadInput, match="no line for absent"):
        check("seis seis", {}, "absent")
    assert index.requests == []


def test_a_refusal_names_the_setting(check, index):
    index.faults.append(403)
    with pytest.raises(Unavailable, match="PIP_INDEX_URL"):
        check("seis seis", {})
