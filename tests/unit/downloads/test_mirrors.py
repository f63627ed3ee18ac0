import pytest
from support.saved import SAVED_AS

from dlstrata.downloads import mirrors
from dlstrata.errors import BadInput


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_pip_and_conda_files_are_read_however_they_were_saved(save, tmp_path):
    pip, conda = tmp_path / "pip.conf", tmp_path / "condarc"
    pip.write_bytes(save("[Global]\n# für uns\nIndex_URL = https://m.test/simple\nproxy = http://p.test:1\n"))
    conda.write_bytes(
        save("# für uns\nChannel_Alias: https://m.test/c/\nproxy_servers:\n  https: http://p.test:1\n")
    )
    env = {"PIP_CONFIG_FILE": str(pip), "CONDARC": str(conda)}
    assert mirrors.pypi(env).url == "https://m.test/simple/"
    assert mirrors.conda(env=env).url == "https://m.test/c/conda-forge/"
    assert mirrors.pypi(env).proxies["https"] == mirrors.conda(env=env).proxies["https"] == "http://p.test:1"


@pytest.mark.parametrize(
    "text",
    [
        "custom_channels: {conda-forge: https://m.test}",
        "mirrored_channels: {conda-forge: [https://m.test/conda-forge]}",
    ],
)
def test_a_channel_of_its_own_beats_the_alias_and_the_environment_beats_both(text, tmp_path):
    (tmp_path / "condarc").write_text(f"channel_alias: https://other.test\n{text}\n")
    env = {"CONDARC": str(tmp_path / "condarc")}
    assert mirrors.conda(env=env).url == "https://m.test/conda-forge/"
    assert (
        mirrors.conda(env={**env, "CONDA_CHANNEL_ALIAS": "http://e.test"}).url == "http://e.test/conda-forge/"
    )


@pytest.mark.parametrize(
    ("env", "message"),
    [({"PIP_INDEX_URL": "m.test/simple"}, "not an http"), ({"PIP_CERT": "/no/such.pem"}, "does not exist")],
)
def test_bad_settings_are_named(env, message):
    with pytest.raises(BadInput, match=message):
        mirrors.pypi(env)


def test_broken_files_are_named(tmp_path):
    broken = tmp_path / "broken"
    broken.write_text("a: [\n")
    with pytest.raises(BadInput, match="broken is not valid YAML"):
        mirrors.conda(env={"CONDARC": str(broken)})
    with pytest.raises(BadInput, match="broken is not a valid pip configuration"):
        mirrors.pypi({"PIP_CONFIG_FILE": str(broken)})
