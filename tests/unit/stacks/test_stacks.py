import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.saved import SAVED_AS

from dlstrata.errors import BadInput
from dlstrata.stacks import catalog, loader, variant

HEAD = 'format = 1\nextends = "cuda9.2-cudnn7"\n'
MINE = HEAD + '# für uns\n[layers.packages.pypi]\nnetworkx = "==2.5"\n'


@pytest.fixture
def load(tmp_path):
    def write_and_load(content, name="mine.toml"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return catalog.by_name(str(tmp_path / name))

    return write_and_load


@pytest.mark.parametrize(
    "text", ["9.2", "9.2.148", "v9.2", "V9.2", "cu92", "CUDA9.2", "cuda 9.2", " 9.2 ", "92"]
)
def test_spellings_of_a_version(text):
    assert catalog.by_version(text, None).stack.name == "cuda9.2-cudnn7"


@pytest.mark.parametrize(
    ("cuda", "cudnn", "name"),
    [
        ("10.0", None, "cuda10.0-cudnn7"),
        ("cu118", "8", "cuda11.8-cudnn8"),
        ("12", None, "cuda12.9-cudnn9"),
        ("12.x", "9", "cuda12.9-cudnn9"),
        ("9.2", "7.6.5", "cuda9.2-cudnn7"),
    ],
)
def test_a_version_picks_its_default_stack(cuda, cudnn, name):
    assert catalog.by_version(cuda, cudnn).stack.name == name


@pytest.mark.parametrize(("cuda", "cudnn"), [("9.1", None), ("9.2", "5"), ("", None), ("9.2; ls", None)])
def test_an_unknown_pair_lists_the_valid_ones(cuda, cudnn):
    with pytest.raises(BadInput, match=r"The pairs are: .*9\.2 \(cuDNN 7\)"):
        catalog.by_version(cuda, cudnn)


def test_an_ambiguous_version_lists_the_choices():
    with pytest.raises(BadInput, match=r"--cuda 10\.0, --cuda 10\.1"):
        catalog.by_version("10", None)


@given(st.text(), st.none() | st.text())
def test_any_version_text_gives_a_stack_or_a_clear_error(cuda, cudnn):
    try:
        assert catalog.by_version(cuda, cudnn).shipped
    except BadInput as error:
        assert "Choose" in str(error) or "pairs" in str(error)


def test_all_leaves_out_the_stacks_that_need_a_base():
    left_out = set(map(id, catalog.shipped())) - set(map(id, catalog.select(None, None, None, True)))
    assert {f.stack.cuda for f in catalog.shipped() if id(f) in left_out} == {"7.5", "8.0", "9.0"}


@pytest.mark.parametrize(
    ("backends", "extras", "base", "tag"),
    [
        (None, None, None, "dlstrata:cuda9.2-cudnn7"),
        ("cntk,theano,tensorflow", None, None, "dlstrata:cuda9.2-cudnn7"),
        ("Theano, cntk,theano", None, None, "dlstrata:cuda9.2-cudnn7-cntk-theano"),
        ("theano", "opencl", None, "dlstrata:cuda9.2-cudnn7-theano-opencl"),
        (None, "pymc3,notebook", "nvidia", "dlstrata:cuda9.2-cudnn7-notebook-pymc3-base"),
    ],
)
def test_tags(backends, extras, base, tag):
    assert variant.choose(catalog.by_name("cuda9.2-cudnn7"), backends, extras, base).tag == tag


def test_base_nvidia_is_the_recorded_tag():
    chosen = variant.choose(catalog.by_name("cuda11.8-cudnn8"), None, None, "nvidia")
    assert chosen.base == "nvidia/cuda:11.8.0-cudnn8-devel-ubuntu22.04"
    assert "cuda" not in chosen.layers


@pytest.mark.parametrize(
    ("stack", "options", "message"),
    [
        ("cuda11.8-cudnn8", ("cntk", None, None), r"stacks that can: .*cuda9\.2-cudnn7, cuda10\.0-cudnn7\."),
        ("cuda9.2-cudnn7", ("torch", None, None), "Choose from: theano, tensorflow, cntk"),
        ("cuda9.2-cudnn7", ("", None, None), "no backend"),
        ("cuda9.2-cudnn7", ("cntk", "opencl", None), "Add theano"),
        ("cuda9.2-cudnn7", (None, None, "x\nRUN id"), "not an image reference"),
        ("cuda8.0-cudnn5", (None, None, None), "Add --base REF"),
    ],
)
def test_impossible_variants(stack, options, message):
    with pytest.raises(BadInput, match=message):
        variant.choose(catalog.by_name(stack), *options)


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_a_stack_file_reads_the_same_however_it_was_saved(save, load):
    assert load(save(MINE)).stack == load(MINE).stack


def test_keys_are_read_in_any_case_and_override_inherited_ones(load):
    stack = load('Format = 1\nEXTENDS = "CUDA9.2-cudnn7"\n[Layers.Keras.PyPI]\nKeras = "2.2.0"\n').stack
    assert stack.layers["keras"].pypi == {"keras": "==2.2.0"}


def test_extending_adds_to_lists_drops_false_keys_and_inherits_no_claims(load):
    parent = catalog.by_name("cuda9.2-cudnn7").stack
    stack = load(HEAD + 'layers.cntk = false\nlayers.python.remove = ["/opt/x"]\n').stack
    assert stack.backends == ["theano", "tensorflow"]
    assert stack.layers["python"].remove == [*parent.layers["python"].remove, "/opt/x"]
    assert (parent.default, stack.default, stack.verified) == (True, False, [])


def test_only_a_change_of_packages_changes_the_inputs_hash(load):
    parent = catalog.by_name("cuda9.2-cudnn7").stack.inputs_hash()
    assert load(HEAD + '# note\nlayers.python.remove = ["/opt/x"]\n').stack.inputs_hash() == parent
    assert load(MINE).stack.inputs_hash() != parent


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "does not state its format"),
        ("format = 2", "Upgrade dlstrata"),
        ("format = 1\ncuda = ", "not valid TOML"),
        ('format = 1\nextends = "nope"', "one of: .*cuda9.2-cudnn7"),
        ('format = 1\nextends = "mine.toml"', "extends itself"),
        ("format = 1\nextends = 3", "a name or a list"),
        ("format = 1", "cuda: missing"),
        (HEAD + "cuda = 9.2", "cuda: must be text in quotes"),
        (HEAD + "cudaa = 1", "cudaa: unknown key"),
        (HEAD + "[layers.torch]", "no layer 'torch'"),
        (HEAD + "layers.keras = 1", "layers.keras"),
        (HEAD + 'layers.keras.pypi.six = "latest"', "not a version range"),
        (HEAD + 'layers.keras.pypi."-r x" = "*"', "not a plain name"),
        (HEAD + 'layers.keras.conda.six = "$(id)"', "not a version range"),
        (HEAD + 'layers.keras.remove = ["/opt/../etc"]', "not a path under"),
        (HEAD + 'cuda = "9.2\\nRUN id"', "not a version"),
    ],
)
def test_a_broken_stack_file_names_its_fault(text, message, load):
    with pytest.raises(BadInput, match=message):
        load(text)


def test_a_users_file_may_not_take_a_shipped_name(load):
    with pytest.raises(BadInput, match="Rename the file"):
        load(HEAD, "cuda9.2-cudnn7.toml")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:500], "is damaged"),
        (lambda text: "[]", "not valid"),
        (lambda text: text.replace('"format": 1', '"format": 9'), "Upgrade dlstrata"),
        (lambda text: text.replace('"file": "', '"file": "../', 1), "not a file name"),
        (
            lambda text: re.sub('"inputs": "[^"]*"', f'"inputs": "{"0" * 64}"', text),
            "is stale.*invoke lock --stack",
        ),
    ],
)
def test_a_broken_lock_names_its_fault(damage, message, load):
    file = load(HEAD)
    file.lock_path.write_text(damage(catalog.by_name("cuda9.2-cudnn7").lock_path.read_text()))
    with pytest.raises(BadInput, match=message):
        file.lock()


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_a_lock_reads_the_same_however_it_was_saved(save, load):
    file, shipped = load(HEAD), catalog.by_name("cuda9.2-cudnn7")
    file.lock_path.write_bytes(save(shipped.lock_path.read_text()))
    assert file.lock() == shipped.lock()


@pytest.mark.parametrize("file", catalog.shipped(), ids=lambda file: file.stack.name)
def test_shipped_locks_are_current_and_hold_no_address(file):
    text = file.lock_path.read_text()
    assert file.lock().dumps() == text
    assert "://" not in text
    assert file.path.parent == loader.SHIPPED


def test_a_backend_is_read_in_any_case(tmp_path):
    (tmp_path / "mine.toml").write_text('format = 1\nextends = "cuda9.2-cudnn7"\nbackend = "Theano"')
    assert loader.load(tmp_path / "mine.toml").stack.backend == "theano"
