"""A project's source is honoured or named, and no other package takes its place."""

import json
import shlex

import pytest
from support.cli import invoke
from support.projects import wheel, write

from dlstrata.gpus.cards import Gpus
from dlstrata.planning import inputs, planner
from dlstrata.planning.request import Request
from dlstrata.stacks import catalog

CODE = {"a.py": "import theano, tabulate"}
FORK = "https://example.invalid/fork.tar.gz"
INDEX = "https://example.invalid/simple"


@pytest.fixture
def plan(tmp_path, own_store):
    def make(files, **asked):
        request = Request(
            write(tmp_path / "p", CODE | files), stack=catalog.by_name("cuda9.2-cudnn7"), **asked
        )
        made = planner.detect(inputs.read(request, Gpus()))
        return made["packages"], "\n".join(made["warnings"])

    return make


@pytest.mark.parametrize(
    "source",
    [
        "file:///srv/tabulate",
        "https://localhost/tabulate",
        "https://git.LOCALHOST/tabulate",
        "http://127.0.0.1:8000/tabulate",
        "https://127.1/tabulate",
        "https://0x7f.0.0.1/tabulate",
        "https://2130706433/tabulate",
        "https://10.0.0.1/tabulate",
        "https://git.internal/tabulate",
        "https://example.invalid:1@127.0.0.1/tabulate",
        "ssh://git@example.invalid/tabulate",
    ],
)
def test_a_repository_that_is_not_public_needs_the_users_option(plan, source):
    files = {"requirements.txt": f"git+{source}@v1#egg=tabulate"}
    packages, warnings = plan(files)
    assert packages == [] and warnings.startswith("requirements.txt:1 (")
    option, value = shlex.split(warnings.partition("To allow it: ")[2])
    packages, warnings = plan(files, packages=[value])
    assert (option, [text.partition(" @ ")[0] for text in packages], warnings) == (
        "--packages",
        ["tabulate"],
        "",
    )


def test_the_host_clones_and_copies_nothing_until_the_user_names_it(tmp_path):
    source = write(tmp_path / "thing", {"setup.py": ""}, "2018-01-01").as_uri()
    listed = f"git+{source}@v1\n../{wheel(tmp_path, 'own').name}"
    project = write(tmp_path / "p", {"a.py": "import theano", "requirements.txt": listed})
    env = {"DLSTRATA_CACHE": tmp_path / "store"}
    done = invoke("run", "--project", project, "--save", env=env).expect(0, "it is outside the project")
    assert not (tmp_path / "store/downloads").exists()

    (project / "dlstrata.toml").unlink()
    lines = [line.partition("To allow it: ")[2] for line in done.err.splitlines()]
    options = [word for line in lines for word in shlex.split(line)]
    invoke("run", "--project", project, "--save", *options, env=env).expect(0, "later runs need: --stack")
    found = invoke(
        "detect", "--project", project, "--stack", project / "dlstrata.toml", "--json", env=env
    ).json
    assert found["packages"] == [f"thing @ {source}@v1", "own-1.0-py2.py3-none-any.whl"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("requirements.txt", f"tabulate @ {FORK}"),
        ("requirements.txt", f"{FORK}#egg=Tabulate"),
        ("requirements.txt", "https://example.invalid/tabulate-0.8.2.tar.gz"),
        ("requirements.txt", "hg+https://example.invalid/tabulate@v1"),
        ("requirements.txt", "-e ../forks/tabulate"),
        ("Pipfile", f'packages.tabulate = {{file = "{FORK}"}}'),
        ("pyproject.toml", f'tool.poetry.dependencies.tabulate = {{url = "{FORK}"}}'),
        ("pyproject.toml", f'project.dependencies = ["tabulate"]\ntool.uv.sources.tabulate.url = "{FORK}"'),
        ("environment.yml", f"dependencies: [pip: [tabulate @ {FORK}]]"),
        ("setup.py", f"setup(install_requires=['tabulate'], dependency_links=['{FORK}#egg=tabulate-1'])"),
        ("setup.cfg", f"[options]\ndependency_links =\n  {FORK}#egg=tabulate-1"),
        ("Dockerfile", "RUN pip install /tmp/tabulate-1.0-py3-none-any.whl"),
        ("README.md", f"pip install {FORK}#egg=tabulate"),
    ],
)
def test_the_index_does_not_replace_a_source_that_is_not_honoured(plan, name, text):
    packages, warnings = plan({name: text})
    assert packages == [] and f"{name}:" in warnings and "--packages tabulate" in warnings
    packages, warnings = plan({name: text}, packages=["tabulate"])
    assert packages == ["tabulate"] and "--packages tabulate" not in warnings


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": "tabulate @ file:///tmp/build/80754af9/tabulate_1600000000000/work"},
        {"README.md": f"pip install tabulate\npip install {FORK}#egg=tabulate"},
    ],
    ids=["built by conda", "a choice"],
)
def test_the_index_serves_where_it_is_meant(plan, files):
    assert plan(files)[0] == ["tabulate"]


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": f"--index-url {INDEX}\ntabulate\nours"},
        {"requirements.txt": f"--extra-index-url={INDEX}\n-r more", "more": "tabulate\nours"},
        {"requirements.txt": "-r more\ntabulate\nours", "more": f"-f {INDEX}"},
        {"setup.py": f"setup(install_requires=['tabulate', 'ours'], dependency_links=['{INDEX}'])"},
        {"setup.cfg": f"[options]\ninstall_requires = tabulate; ours\ndependency_links = {INDEX}"},
        {"Dockerfile": f"RUN pip install -i {INDEX} tabulate ours"},
        {"Dockerfile": f"RUN pip install -i {INDEX} -r more", "more": "tabulate\nours"},
        {"Pipfile": f'[[source]]\nurl = "{INDEX}"\n[packages]\ntabulate = "*"\nours = "*"'},
        {"pyproject.toml": f'[tool.poetry]\nsource = [{{url = "{INDEX}"}}]\ndependencies.ours = "*"'},
    ],
    ids=lambda files: json.dumps(files)[:40],
)
def test_a_rare_name_is_not_taken_from_another_index_than_the_projects(plan, files, monkeypatch):
    packages, warnings = plan(files)
    assert packages == ["tabulate"] and f"({INDEX})" in warnings and "--packages ours" in warnings
    monkeypatch.setenv("PIP_INDEX_URL", INDEX)
    packages, warnings = plan(files)
    assert (sorted(packages), warnings) == (["ours", "tabulate"], "")


def test_the_index_of_one_command_does_not_apply_to_the_others(plan):
    readme = f"pip install torch -f {INDEX}\npip install -r requirements.txt"
    assert plan({"README.md": readme, "requirements.txt": "tabulate\nours"}) == (["tabulate", "ours"], "")


def test_every_line_that_is_not_honoured_is_named(plan):
    assert "and at lines 4, 5." in plan({"requirements.txt": "--pre\n" * 5})[1]
