"""The packages layer, against an index on loopback."""

import hashlib
import io
import itertools
import json
import tarfile

import pytest
from support.cli import invoke
from support.conda_channel import record, serve_channel
from support.mirror import Mirror
from support.projects import clone_from, wheel, write

from dlstrata.build import dockerfile, plan
from dlstrata.errors import BadInput, Failed
from dlstrata.gpus.cards import Gpus
from dlstrata.locking import lock
from dlstrata.planning import inputs, planner
from dlstrata.planning.request import Request
from dlstrata.progress import Progress
from dlstrata.running import lock_plan
from dlstrata.stacks import catalog, loader, lockfile, variant


@pytest.fixture
def release(tmp_path, monkeypatch):
    pages = {}

    def add(name, version, day=None, needs=(), path=None):
        path = path or wheel(tmp_path, name, version, needs)
        mirror.files[f"/f/{path.name}"] = content = path.read_bytes()
        entry = {"filename": path.name, "url": f"/f/{path.name}", "size": len(content)}
        entry |= {
            "hashes": {"sha256": hashlib.sha256(content).hexdigest()},
            "upload-time": day and f"{day}T00:00:00Z",
        }
        page = pages.setdefault(name, {"meta": {"api-version": "1.1"}, "name": name, "files": []})
        page["files"].append(entry)
        mirror.files[f"/simple/{name}/"] = json.dumps(page).encode()

    with Mirror() as mirror:
        monkeypatch.setenv("PIP_INDEX_URL", f"{mirror.url}/simple")
        monkeypatch.setenv("CONDA_CHANNEL_ALIAS", mirror.url)
        monkeypatch.setenv("DLSTRATA_CACHE", str(tmp_path / "store"))
        serve_channel(mirror, [])
        add.requests, add.files = mirror.requests, mirror.files
        add.on_conda = lambda *records: serve_channel(mirror, records)
        yield add


@pytest.fixture
def added(tmp_path):
    def locked(text, parent="cuda9.2-cudnn7"):
        (tmp_path / "mine.toml").write_text(f'format = 1\nextends = "{parent}"\n{text}')
        file = loader.load(tmp_path / "mine.toml")
        lock.lock(file, Progress())
        pinned = {p.sha256 for p in catalog.by_name(parent).lock().packages if p.layers != ["packages"]}
        assert pinned <= {p.sha256 for p in file.lock().packages}
        return {p.name: p.version for p in file.lock().packages if p.sha256 not in pinned}

    return locked


def test_versions_are_as_of_the_date_and_later_only_where_they_must_be(release, added):
    for version, day in (("1", "2016-01-01"), ("2", "2017-01-01"), ("3", "2019-01-01")):
        release(
            "old", version, day, ["young", "numpy>=1.9", "absent; python_version < '3'", "x; extra == 'y'"]
        )
    for version, day in (("1", "2020-01-01"), ("2", "2021-01-01")):
        release("young", version, day)
    assert added('as_of = 2018-01-01\nlayers.packages.pypi.old = "*"') == {"old": "2", "young": "1"}
    assert added('layers.packages.pypi.old = "*"') == {"old": "3", "young": "2"}


def test_python_2_gets_no_release_from_after_its_end_unless_it_is_asked_for(release, added):
    release("lib", "1", "2019-08-01")
    release("lib", "2", "2020-04-01")
    for specifier, version in (("*", "1"), (">1", "2")):
        text = f'layers.packages.pypi = {{ lib = "{specifier}", lasagne = false }}'
        assert added(text, "cuda10.0-cudnn7-py27") == {"lib": version}


def test_a_later_package_does_not_redate_one_that_the_code_itself_uses(release, added):
    release("late", "1", "2024-01-01", ["table"])
    release("table", "1", "2017-01-01")
    release("table", "2", "2023-01-01")
    found = added('as_of = 2018-01-01\nlayers.packages.pypi = { late = "*", table = "*" }')
    assert found == {"late": "1", "table": "1"}


def test_an_index_with_no_dates_gives_the_newest_that_fits_the_pins(release, added):
    for version, needs in (("1", []), ("2", ["six"]), ("3", ["numpy>=1.20"])):
        release("lib", version, needs=needs)
    assert added('as_of = 2015-01-01\nlayers.packages.pypi.lib = "*"') == {"lib": "2"}
    with pytest.raises(BadInput, match=r"lib 3 needs numpy>=1.20, but the stack pins numpy 1\.16"):
        added('layers.packages.pypi.lib = "==3"')
    assert added('[layers.packages]\npypi.lib = "==3"\noverride.numpy = "*"') == {"lib": "3"}
    with pytest.raises(BadInput, match="the index has none for Python"):
        added('layers.packages.pypi.nowhere = "*"')


def test_a_source_package_for_python_2_is_read_and_not_run(release, added, tmp_path):
    members = {
        "setup.py": b"print 'x'",
        "src.egg-info/requires.txt": b'[:python_version<"3"]\nback\n[plot]\nnone',
    }
    with tarfile.open(tmp_path / "src-1.tar.gz", "w:gz") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(f"src-1/{name}")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    release("src", "1", path=tmp_path / "src-1.tar.gz")
    release("back", "1")
    found = added('layers.packages.pypi = { src = "*", lasagne = false }', "cuda10.0-cudnn7-py27")
    assert found == {"src": "1", "back": "1"}


def test_a_git_revision_is_locked_by_its_commit_and_with_no_address(release, added, tmp_path):
    source = write(tmp_path / "repo", {"setup.py": "setup(install_requires=['dep'])"}, "2018-01-01").as_uri()
    release("dep", "1")
    found = added(f'layers.packages.git.thing = "{source}@v1"')
    assert (found["dep"], len(found["thing"])) == ("1", 40)
    assert "://" not in (tmp_path / "mine.lock").read_text()
    with pytest.raises(BadInput, match="has no revision v2"):
        added(f'layers.packages.git.thing = "{source}@v2"')
    with pytest.raises(BadInput, match="would replace theano"):
        added(f'layers.packages.git.theano = "{source}@v1"')
    with pytest.raises(BadInput, match="is not a repository and a revision"):
        added('layers.packages.git.thing = "--upload-pack=x@v1"')


def source(folder, name, version="1", **members):
    path = folder / f"{name}-{version}.tar.gz"
    with tarfile.open(path, "w:gz") as archive:
        for member, text in members.items():
            entry = tarfile.TarInfo(f"{name}-{version}/{member.replace('_', '.')}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return path


def locked(folder):
    return loader.load(folder / "mine.toml").lock()


def test_a_pin_moves_within_its_range_and_takes_along_what_was_built_on_it(release, added, tmp_path):
    for name, versions in {
        "numpy": "1.9 1.15.4 1.16.2",
        "scipy": "1.2.3 1.6",
        "h5py": "2.8",
        "pandas": "0.24",
    }.items():
        for version in versions.split():
            release(name, version)
    release("matplotlib", "3")
    assert added('layers.packages.pypi.numpy = "==1.16.2"') == {"numpy": "1.16.2"}
    assert locked(tmp_path).format == 3
    assert lockfile.versions(locked(tmp_path).packages, "theano")["numpy"] == "1.16.2"
    moved = {"numpy": "1.15.4", "scipy": "1.2.3", "h5py": "2.8", "pandas": "0.24", "matplotlib": "3"}
    assert added('layers.packages.pypi.numpy = "<1.16"') == moved
    with pytest.raises(BadInput, match=r"may move only within >=1\.11,<1\.20"):
        added('layers.packages.pypi.numpy = "==1.9"')


def test_a_release_that_is_known_to_break_on_the_stack_is_passed_over(release, added):
    release("scikit-image", "0.14.1", "2018-10-02")
    release("scikit-image", "0.14.2", "2019-01-18")
    assert added('as_of = 2018-11-15\nlayers.packages.pypi.scikit-image = "*"') == {"scikit-image": "0.14.2"}


def test_a_release_from_after_the_date_gets_the_dependencies_of_its_own_day(release, added):
    release("late", "1", "2019-01-01", ["under"])
    for version, day in (("1", "2016-01-01"), ("2", "2018-12-01"), ("3", "2020-01-01")):
        release("under", version, day)
    assert added('as_of = 2017-01-01\nlayers.packages.pypi.late = "*"') == {"late": "1", "under": "2"}


@pytest.mark.parametrize(
    ("settings", "under", "deep"),
    [
        ("layers.packages.dated_pins = false", "3", "3"),
        ("layers.packages.dated_pins = true", "2", "2"),
        ("layers.packages.dated_pins = true\nas_of = 2021-01-01", "2", "2"),
        ("layers.packages.dated_pins = true\nas_of = 2017-03-01", "1", "1"),
        ('layers.packages.dated_pins = true\nlayers.packages.pypi.under = "*"', "2", "2"),
        ('layers.packages.dated_pins = true\nlayers.packages.pypi.under = "*"\nas_of = 2021-01-01', "3", "3"),
    ],
)
def test_an_old_pin_gets_the_dependencies_of_its_day(release, added, settings, under, deep):
    release("old", "1", "2017-01-01", ["under"])
    for version, day in (("1", "2016-01-01"), ("2", "2017-10-01"), ("3", "2020-01-01")):
        release("under", version, day, ["deep"])
        release("deep", version, day)
    assert added(f'{settings}\nlayers.packages.pypi.old = "==1"') == {
        "old": "1",
        "under": under,
        "deep": deep,
    }


def test_a_release_with_no_wheel_gives_way_to_the_next_and_not_to_an_ancient_one(release, added, tmp_path):
    release("lib", "1", "2014-01-01")
    release("lib", "2", "2017-01-01", path=source(tmp_path, "lib", "2"))
    compiled = wheel(tmp_path, "lib", "3").rename(tmp_path / "lib-3-cp36-cp36m-manylinux1_x86_64.whl")
    release("lib", "3", "2018-01-01", path=compiled)
    assert added('as_of = 2017-06-01\nlayers.packages.pypi.lib = "*"') == {"lib": "3"}


def test_a_release_gets_the_requirements_that_its_metadata_lacks(release, added):
    release("librosa", "0.7.2", needs=["numba"])
    release("moviepy", "0.2")
    for name, version in (("numba", "0.48"), ("numba", "0.53"), ("requests", "2")):
        release(name, version)
    found = added('[layers.packages.pypi]\nlibrosa = "*"\nmoviepy = "*"')
    assert (found["numba"], found["requests"]) == ("0.48", "2")


@pytest.mark.parametrize("versions", [["1"], ["1", "2"]])
def test_only_a_party_to_a_conflict_gives_way_however_long_the_list(release, tmp_path, versions):
    bystanders = [f"free{number}" for number in range(12)]
    for name, version in itertools.product([*bystanders, "under"], "123"):
        release(name, version, needs=["under"] if name != "under" else [])
    release("aside", "1", needs=["under>=1", "wants"])
    release("aside", "2")
    for version in versions:
        release("strict", version, needs=["under==1"])
        release("wants", version, needs=["under>=2"])
    release("strict", "3", needs=["under"])
    listed = "\n".join([*bystanders, "aside==1", "strict<3", "wants<3"])
    project = write(tmp_path / "project", {"a.py": "import theano", "requirements.txt": listed})
    done = invoke("run", "--project", project, "--save").expect(0, "strict of any version takes its place")
    assert (done.err.count("does not fit"), done.err.count("Resolving")) == (1, 1)
    assert "dated_pins = true" in (project / "dlstrata.toml").read_text()
    pages = [path for path, *_ in release.requests if path.startswith("/simple/")]
    downloads = len(release.requests) - len(pages)  # Each looks up its own address.
    assert len(pages) <= len(set(pages)) + downloads


def test_a_dependency_brings_no_backport_and_no_second_tensorflow(release, added):
    release("lib", "1", needs=["enum34", "tensorflow>=1.4", "opencv-python"])
    release("opencv-python-headless", "1")
    assert added('layers.packages.pypi.lib = "*"') == {"lib": "1", "opencv-python-headless": "1"}


def test_what_a_source_package_needs_to_build_is_locked_in_order(release, added, tmp_path):
    script = "import numpy\nfrom Cython.Build import cythonize\nsetup(setup_requires=['runner'])"
    release("src", "1", path=source(tmp_path, "src", setup_py=script))
    release("runner", "1", needs=["under"])
    release("under", "1")
    release("cython", "1")
    added('layers.packages.pypi.src = "*"')
    packages = {package.name: package for package in locked(tmp_path).packages}
    assert [file.partition("-")[0] for file in packages["src"].built_with] == ["cython", "under", "runner"]
    assert packages["runner"].use == "build"
    assert "runner" not in lockfile.importable(packages.values())


@pytest.mark.parametrize(
    ("script", "parent", "tools"),
    [
        ("from torch.utils.cpp_extension import CppExtension", "pytorch-py36", ["torch"]),
        ("setup(setup_requires=['helper'])", "pytorch-py36", ["torch", "helper"]),
        ("import numpy", "pytorch-py36", []),
        ("import torch", "cuda9.2-cudnn7", []),
    ],
)
def test_only_a_build_that_needs_pytorch_sees_the_images_own(release, added, tmp_path, script, parent, tools):
    release("src", "1", path=source(tmp_path, "src", setup_py=script))
    release("helper", "1", needs=["torch"])
    assert "torch" not in added('layers.packages.pypi.src = "*"', parent)
    file = loader.load(tmp_path / "mine.toml")
    (built,) = [package for package in file.lock().packages if package.name == "src"]
    assert [name.partition("-")[0] for name in built.built_with] == tools
    image = variant.choose(file, None, None, None)
    made = plan.make(image, file.lock())
    (stage,) = made.sources
    assert "torch" not in made.texts[f"files/{stage}/source.json"]
    assert ("target=/dlstrata-build/stack" in dockerfile.render(image, made)) == bool(tools)


def test_a_requirement_that_cannot_be_had_gives_way_with_a_notice(release, tmp_path, monkeypatch):
    release("near", "2")
    release("needy", "1", needs=["absent"])
    listed = "near==1\nforeign==3\nneedy\ngit+https://example.invalid/gone@v1#egg=gone"
    clone_from(monkeypatch, "https://example.invalid/", tmp_path)
    project = write(tmp_path / "project", {"a.py": "import theano", "requirements.txt": listed})
    invoke("run", "--project", project, "--save").expect(
        0,
        "near==1 does not fit cuda9.2-cudnn7, and near==2 takes its place",
        "foreign==3 does not fit cuda9.2-cudnn7, and is left out",
        "needy does not fit",
        "cannot be had (Cannot clone",
    )
    assert invoke("detect", "--project", project, "--json").json["packages"] == ["near==2"]
    (project / "dlstrata.toml").unlink()
    invoke("run", "--project", project, "--save", "--packages", "foreign==3").expect(2, "--packages:1")


def test_a_dependency_does_not_bring_the_namesake_of_a_fork(release, tmp_path):
    release("forked", "1")
    release("user", "1", needs=["forked"])
    listed = "user\nforked @ https://example.invalid/fork.tar.gz"
    project = write(tmp_path / "project", {"a.py": "import theano", "requirements.txt": listed})
    words = ["run", "--project", project, "--save"]
    invoke(*words, "--packages", "user").expect(2, "To take the index's instead: --packages forked")
    invoke(*words).expect(0, "user needs forked, which is to come from requirements.txt:2")
    assert '"forked"' not in (project / "dlstrata.lock").read_text()


def test_an_address_in_a_packages_metadata_does_not_become_the_index(release, added):
    release("forked", "1")
    release("user", "1", needs=["forked @ https://example.invalid/fork.tar.gz"])
    with pytest.raises(BadInput, match="Name forked with --packages"):
        added('layers.packages.pypi.user = "*"')
    assert added('layers.packages.pypi = {user = "*", forked = "*"}') == {"user": "1", "forked": "1"}


def save(project, *words):
    return invoke("run", "--project", project, "--cuda", "9.2", "--save", *words)


def saved_packages(project):
    return {p.name: p.version for p in loader.load(project / "dlstrata.toml").lock().packages}


def test_a_wheel_must_match_the_hash_of_an_html_index(release, added, tmp_path):
    content = wheel(tmp_path, "lib").read_bytes()
    name = "lib-1.0-py2.py3-none-any.whl"
    release.files["/simple/lib/"] = (
        f'<a href="/f/{name}#sha256={hashlib.sha256(content).hexdigest()}">{name}</a>'.encode()
    )
    release.files[f"/f/{name}"] = wheel(tmp_path, "lib", code="SWAPPED = True").read_bytes()
    with pytest.raises(Failed, match="does not match the hash that the index gives"):
        added('layers.packages.pypi.lib = "*"')
    release.files[f"/f/{name}"] = content
    assert added('layers.packages.pypi.lib = "*"') == {"lib": "1.0"}


def test_a_wheel_must_match_the_hash_of_a_requirements_file(release, tmp_path):
    release("lib", "1.0")
    right = hashlib.sha256(release.files["/f/lib-1.0-py2.py3-none-any.whl"]).hexdigest()
    project = write(tmp_path / "p", {"a.py": "import theano, lib"})
    write(project, {"requirements.txt": f"lib==1.0 \\\n    --hash=sha256:{'0' * 64}\n"})
    save(project).expect(1, "has none of the hashes that requirements.txt:1", right)
    assert not (project / "dlstrata.lock").exists()
    write(project, {"requirements.txt": f"lib==1.0 --hash=sha256:{'0' * 64} --hash=sha256:{right}\n"})
    save(project).expect(0)
    assert saved_packages(project)["lib"] == "1.0"


def test_a_wheel_must_match_the_hash_of_a_pipfile_lock(release, tmp_path):
    release("lib", "1.0")
    locked = json.dumps({"default": {"lib": {"version": "==1.0", "hashes": [f"sha256:{'0' * 64}"]}}})
    project = write(tmp_path / "p", {"a.py": "import theano, lib", "Pipfile.lock": locked})
    save(project).expect(1, "has none of the hashes that Pipfile.lock")


@pytest.mark.parametrize("length", [35, 200])
def test_a_long_list_keeps_the_parser_that_its_packages_use(tmp_path, length):
    needs = "beautifulsoup4==4.6.0\nlxml==4.2.1\n" + "".join(f"unused{n}==1.0\n" for n in range(length))
    write(tmp_path, {"a.py": "import theano, bs4", "requirements.txt": needs})
    found = invoke("detect", "--project", tmp_path, "--json").expect(0).json
    assert found["packages"] == ["beautifulsoup4==4.6.0", "lxml==4.2.1"]
    assert any("left out" in warning and "unused0" in warning for warning in found["warnings"])


def test_a_login_page_leaves_no_package_out(release, tmp_path):
    project = write(tmp_path / "p", {"a.py": "import theano, toolz"})
    release.files["/simple/toolz/"] = b'<html><form action="/login"><input type="password"></form></html>'
    save(project).expect(3, "may want a login")
    release("toolz", "0.9")
    save(project).expect(0)
    assert saved_packages(project)["toolz"] == "0.9"


def test_a_package_that_the_index_lacked_is_asked_for_again(release, tmp_path):
    project = write(tmp_path / "p", {"a.py": "import theano, toolz"})
    save(project).expect(0, "toolz")
    assert "toolz" not in saved_packages(project)
    (project / "dlstrata.toml").unlink()
    release("toolz", "0.9")
    save(project).expect(0)
    assert saved_packages(project)["toolz"] == "0.9"


@pytest.mark.parametrize(
    ("settings", "array"), [("", "1"), ("as_of = 2022-01-01", "1"), ("as_of = 2020-09-10", "2")]
)
def test_a_package_that_gives_way_takes_the_dependencies_of_its_own_day(release, added, settings, array):
    release("plots", "9", "2020-06-01", ["array"])
    release("plots", "10", "2020-09-20", ["array", "numpy>=1.20"])
    for version, day in (("1", "2020-03-01"), ("2", "2020-09-01"), ("3", "2020-11-01")):
        release("array", version, day, ["deep"])
        release("deep", version, day)
    found = added(f'{settings}\nlayers.packages.pypi.plots = "*"')
    assert found == {"plots": "9", "array": array, "deep": array}


def test_giving_way_dates_no_dependency_back_before_another_package_that_needs_it(release, added):
    release("plots", "9", "2018-01-01", ["array"])
    release("plots", "10", "2018-06-01", ["numpy>=1.20"])
    release("modern", "1", "2020-10-01", ["array"])
    for version, day in (("1", "2018-01-01"), ("2", "2020-09-01"), ("3", "2021-11-01")):
        release("array", version, day)
    assert added('layers.packages.pypi = { plots = "*", modern = "*" }')["array"] == "2"


PY36 = ["python >=3.6,<3.7"]


class TestFromCondaForge:
    @pytest.fixture(autouse=True)
    def channel(self, release):
        needs = [*PY36, "numpy >=1.14", "cairo", "pillow", "graphviz"]
        release.on_conda(
            record("rdkit", "2017.09.3", needs, "2018-02-01"),
            record("rdkit", "2018.03.4", needs, "2020-06-01"),  # It was built again, long after its day.
            record("rdkit", "2018.09.3", ["python 2.7.*"], "2019-01-01"),
            record("rdkit", "2019.03.2", needs, "2019-05-01"),
            record("rdkit", "2021.03.5", [*PY36, "numpy >=1.19"], "2021-08-01"),
            record("dlib", "19.4", PY36, "2017-01-01"),
            record("dlib", "19.22", [*PY36, "numpy >=1.19"], "2021-01-01"),
            record("some-model-en_web", "1", PY36),
            record("numpy", "1.19", PY36),
            record("pillow", "8", PY36),
            record("python", "3.6.1"),
            *(record(name, "1") for name in ("cairo", "graphviz", "zlib")),
        )

    @pytest.mark.parametrize(
        ("settings", "version"),
        [
            ("", "2019.03.2"),
            ("as_of = 2019-02-01", "2018.03.4"),
            ("as_of = 2018-06-01", "2017.09.3"),
            ("as_of = 2016-01-01", "2017.09.3"),
        ],
    )
    def test_the_version_is_that_of_the_date_which_fits_the_stack(self, added, settings, version):
        found = added(f'{settings}\nlayers.packages.pypi.rdkit = "*"')
        assert (found["rdkit"], found["cairo"]) == (version, "1")
        assert found.keys().isdisjoint(["python", "numpy"])

    def test_a_python_package_of_the_image_is_not_installed_again(self, release, added, tmp_path):
        release("graphviz", "0.8")
        added('layers.packages.pypi = { rdkit = "*", graphviz = "*" }')
        file = loader.load(tmp_path / "mine.toml")
        assert [p.name for p in file.lock().packages if p.use == "apart"] == ["cairo", "graphviz", "rdkit"]
        importable = lockfile.importable_versions(file.lock().packages)
        assert [importable[name] for name in ("rdkit", "pillow", "graphviz")] == ["2019.03.2", "8.3.2", "0.8"]
        texts = plan.make(variant.choose(file, None, None, None), file.lock()).texts
        assert "rdkit-2019.03.2" in texts["files/packages/conda-0/conda.txt"]
        assert "rdkit" not in texts.get("files/packages/conda.txt", "")
        assert (file.lock().format, "://" in file.lock_path.read_text()) == (4, False)

    def test_a_version_that_needs_another_numpy_is_refused_with_a_cure_that_works(self, release, added):
        with pytest.raises(
            BadInput, match=r"NumPy 1\.16\.6\. Ask for rdkit==2019\.03\.2, or for another NumPy"
        ):
            added('layers.packages.pypi.rdkit = "==2021.3.5"')
        release("numpy", "1.19.5")
        assert (
            added('layers.packages.pypi = { rdkit = "==2021.3.5", numpy = "==1.19.5" }')["rdkit"]
            == "2021.03.5"
        )

    def test_a_name_that_only_conda_forge_has_needs_no_table(self, added):
        assert added('layers.packages.pypi.some-model-en_web = "*"') == {"some-model-en_web": "1"}
        with pytest.raises(BadInput, match="the index has none"):
            added('layers.packages.pypi.zlib = "*"')

    def test_packages_whose_libraries_conflict_get_a_prefix_each(self, release, added, tmp_path):
        release.on_conda(
            record("openbabel", "3", [*PY36, "icu 68"]),
            record("rdkit", "2018", PY36),
            record("rdkit", "2019", [*PY36, "icu 58"]),
            record("vina", "1", [*PY36, "icu 68"]),
            record("python", "3.6.1"),
            record("numpy", "1.19", PY36),
            *(record("icu", version) for version in ("58", "68")),
        )
        added('layers.packages.pypi = { rdkit = "*", openbabel = "*", vina = "*" }')
        found = [f"{p.prefix} {p.name} {p.version}" for p in locked(tmp_path).packages if p.use == "apart"]
        assert found == ["0 icu 68", "0 openbabel 3", "0 vina 1", "1 icu 58", "1 rdkit 2019"]

    def test_a_build_that_asks_for_any_boost_gets_that_of_its_day(self, release, added):
        release.on_conda(
            record("rdkit", "2018", [*PY36, "boost"], "2018-10-16"),
            record("numpy", "1.19", PY36),
            *(record("boost", f"1.{year - 1950}", day=f"{year}-08-01") for year in (2017, 2018, 2019)),
        )
        assert added('layers.packages.pypi.rdkit = "*"') == {"rdkit": "2018", "boost": "1.68"}

    def test_nltks_data_fits_an_older_nltk_with_any_spelling_of_its_version(self, release, added, tmp_path):
        release("nltk", "3.2-2", path=source(tmp_path, "nltk", "3.2-2", setup_py=""))
        data = record("nltk_data", "2019", [*PY36, "nltk >=3.4"])
        release.on_conda(data, record("nltk", "3.4", PY36), record("numpy", "1.19", PY36))
        found = added('layers.packages.pypi = { nltk = "*", nltk-data = "*" }')
        assert found == {"nltk": "3.2-2", "nltk_data": "2019"}

    def test_a_model_fits_the_package_that_it_only_constrains(self, release, added):
        release("spacy", "2.1")
        models = [record("model", f"{n}.1", PY36) | {"constrains": [f"spacy {n}.*"]} for n in (2, 3)]
        release.on_conda(*models, record("spacy", "3.1", PY36), record("numpy", "1.19", PY36))
        assert added('layers.packages.pypi = { spacy = "*", model = "*" }') == {
            "spacy": "2.1",
            "model": "2.1",
        }

    def test_a_wheel_of_the_day_is_preferred_to_it(self, release, added):
        release("rdkit", "2022.3", "2022-06-01")
        assert added('layers.packages.pypi.rdkit = "*"') == {"rdkit": "2022.3"}
        assert added('as_of = 2020-01-01\nlayers.packages.pypi.rdkit = "*"')["rdkit"] == "2019.03.2"

    def test_a_dependency_comes_from_it_and_is_not_compiled(self, release, added, tmp_path):
        release("dlib", "19.9", "2018-01-01", path=source(tmp_path, "dlib", "19.9", setup_py="setup()"))
        release("faces", "1", "2018-01-01", ["dlib>=19.7"])
        release("mols", "1", "2018-01-01", ["rdkit<2019"])
        assert added('as_of = 2018-02-01\nlayers.packages.pypi.faces = "*"') == {
            "faces": "1",
            "dlib": "19.22",
        }
        assert added('layers.packages.pypi.mols = "*"')["rdkit"] == "2018.03.4"
        assert added('layers.packages.pypi.dlib = "==19.9"') == {"dlib": "19.9"}

    def test_a_project_gets_the_nearest_to_the_version_that_it_declares(self, release, tmp_path):
        release("dlib", "19.20", path=source(tmp_path, "dlib", "19.20", setup_py="setup()"))
        needs = "dependencies:\n- python=3.6\n- rdkit=2018.09\n- dlib=19.20.0"
        project = write(tmp_path / "p", {"a.py": "import theano, rdkit, dlib", "environment.yml": needs})
        save(project).expect(0, "rdkit==2018.03.4 takes its place", "dlib==19.22 takes its place")
        assert saved_packages(project).items() >= {"rdkit": "2018.03.4", "dlib": "19.22"}.items()
        warnings = invoke("detect", "--project", project, "--json").expect(0).json["warnings"]
        assert not [warning for warning in warnings if "is not in dlstrata.toml" in warning]

    def test_a_projects_hashes_keep_it_out(self, release, tmp_path):
        path = source(tmp_path, "dlib", "19.4", setup_py="setup()")
        release("dlib", "19.4", path=path)
        needs = f"dlib==19.4 --hash=sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}"
        project = write(tmp_path / "p", {"a.py": "import theano, dlib", "requirements.txt": needs})
        save(project, "--without=make,cmake").expect(0)
        assert path.name in (project / "dlstrata.lock").read_text()


def test_an_extra_that_does_not_build_does_not_take_its_package_along(release, tmp_path):
    release("world", "1", needs=["games; extra == 'atari'"])
    release("games", "1")
    project = write(tmp_path / "p", {"a.py": "import theano", "requirements.txt": "world[atari]"})
    locked = lock_plan.lock(planner.make(inputs.read(Request(project), Gpus())), Progress())
    (games,) = (p.file for p in locked.image.file.lock().packages if p.name == "games")
    names = {p.name for p in lock_plan.without(locked, games, Progress()).image.file.lock().packages}
    assert names & {"world", "games"} == {"world"}


@pytest.mark.parametrize("is_source", [False, True])
def test_what_a_package_imports_and_does_not_declare_comes_with_it(release, tmp_path, is_source):
    code = "import numpy, json, yaml, unheard_of\nfrom tabulate import x\ntry:\n import cv2\nexcept: pass"
    members = {"setup_py": "", "lib_py": "import more", "more_py": code, "example_py": "import cv2"}
    path = source(tmp_path, "lib", **members) if is_source else wheel(tmp_path, "lib", "1", code=code)
    release("lib", "1", path=path)
    release("tabulate", "1", path=wheel(tmp_path, "tabulate", "1", code="import toolz, tqdm"))
    release("toolz", "1")
    release("opencv-python-headless", "1")
    project = write(tmp_path / "p", {"a.py": "import theano, lib", "requirements.txt": "lib"})
    for _ in ("solved", "remembered"):
        locked = lock_plan.lock(planner.make(inputs.read(Request(project), Gpus())), Progress())
        packages = locked.image.file.lock().packages
        added = {p.name for p in packages if p.layers == ["packages"] and p.use == "install"}
        assert added == {"lib", "tabulate", "toolz"}  # The index has no tqdm, and the run goes on.
