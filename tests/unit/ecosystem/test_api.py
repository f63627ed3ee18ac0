import pytest
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from dlstrata.ecosystem import api


def has(name, version, keyword=None):
    found = api.span(name, keyword)
    return found is None or version in found.versions


@pytest.mark.parametrize(
    ("name", "keyword", "specifier"),
    [
        ("tensorflow.pack", None, "<1.0"),
        ("tensorflow.placeholder", None, "<2.0"),
        ("tensorflow.contrib", None, "<2.0"),
        ("tensorflow.nn.rnn_cell.LSTMCell", None, "!=1.0.*,!=1.1.*,<2.0"),
        ("tensorflow.compat.v1.placeholder", None, ">=1.13"),
        ("tensorflow.nn.softmax", "dim", "<2.0"),
        ("tensorflow.reduce_sum", "keepdims", ">=1.5"),
        ("keras.layers.Merge", None, "<2.2"),
        ("keras.layers.Convolution2D", "data_format", ">=2.0"),
        ("keras.layers.Convolution2D", "border_mode", "<2.4"),
        ("lasagne.layers.batch_norm", None, ">=0.2.dev1"),
        ("theano.sandbox.cuda.dnn", None, "<1.0"),
        ("scipy.misc.imread", None, "<1.3"),
        ("sklearn.cross_validation.KFold", None, "<0.20"),
        ("pandas.DataFrame.ix", None, "<1.0"),
        ("h5py.Dataset.value", None, "<3.0"),
        ("torch.rfft", None, "<1.8"),
        ("torch.fft.rfft", None, ">=1.7"),
        ("torch._six.string_classes", None, "<2.0"),
        ("torch.Tensor.bool", None, ">=1.2"),
        ("torch.cuda.amp.autocast", None, ">=1.6"),
        ("torch.nn.functional.grid_sample", "align_corners", ">=1.3"),
        ("torchvision.transforms.Resize", None, ">=0.2"),
        ("torchvision.transforms.Scale", None, "<0.12"),
    ],
)
def test_known_changes(name, keyword, specifier):
    assert api.span(name, keyword).specifier == specifier


@pytest.mark.parametrize(
    "name",
    ["", "tensorflow", "tensorflow.matmul", "tensorflow.nothing", "keras.models.Sequential", "os.path"],
)
def test_a_name_that_tells_nothing_has_no_span(name):
    assert api.span(name) is None


def test_the_longest_known_prefix_decides():
    assert api.span("tensorflow.train.SummaryWriter.add_summary").name == "tensorflow.train.SummaryWriter"
    assert api.span("tensorflow.contrib.nothing.at.all").name == "tensorflow.contrib"


@pytest.mark.parametrize(
    ("name", "keyword", "version"),
    [
        ("tensorflow.contrib.slim.conv2d", None, "1.15.5"),  # a lazy loader
        ("tensorflow.examples.tutorials.mnist.input_data", None, "1.14.0"),  # only by import
        ("tensorflow.python.ops.rnn_cell_impl.RNNCell", None, "1.15.5"),  # in tensorflow_core
        ("tensorflow.flags.DEFINE_string", None, "1.12.0"),  # from absl
        ("tensorflow.python.ops.math_ops", None, "2.1.4"),  # only in sys.modules
        ("sklearn.feature_extraction.stop_words.ENGLISH_STOP_WORDS", None, "0.22.2.post1"),  # a proxy object
        ("numpy.int", None, "1.23.5"),  # from the module's __getattr__
        ("gensim.models.Word2Vec.wv", None, "3.8.3"),  # set in __init__
        ("keras.backend.set_session", None, "2.2.4"),  # with one backend only
        ("keras.layers.Dense", "output_dim", "2.3.1"),  # through the legacy wrapper
        ("keras.layers.LSTM", "return_sequences", "1.2.2"),  # handed to the base class
        ("keras.models.Sequential.fit", "nb_epoch", "2.2.4"),  # read from **kwargs
    ],
)
def test_what_is_hidden_still_counts(name, keyword, version):
    assert has(name, version, keyword)


def test_names_are_found_by_whole_last_components():
    assert api.ending_with("pack")[0].name == "tensorflow.pack"
    assert api.ending_with("Merge", "keras")[0].name == "keras.layers.Merge"
    assert api.ending_with("erge", "keras") == []
    assert api.ending_with("Merge", "unsurveyed") == []


def test_callables_are_found_by_keyword():
    assert api.taking("keep_dims", "reduce_sum")[0].name == "tensorflow.reduce_sum"
    assert "keras.layers.Conv2D" in [found.name for found in api.taking("border_mode")]
    assert api.taking("keep") != api.taking("keep_dims")


@pytest.mark.parametrize(
    ("having", "specifier"),
    [
        ("0.12.1", "<1.0"),
        ("2.0.1", ">=2.0"),
        ("1.1.0", ">=1.1,<1.1.1"),
        ("1.1.2", ">=1.1.2,<1.2"),
        ("1.1.2 1.3.0", ">=1.1.2,<2.0"),
        ("0.12.1 1.1.0 1.1.2", "!=1.0.*,<1.2"),
        ("1.0.1 1.1.0 1.3.0 2.0.1", ">=1.0,!=1.1.1,!=1.1.2,!=1.2.*"),
    ],
)
def test_a_range_leaves_out_the_releases_in_doubt(having, specifier):
    surveyed = {v: v in having.split() for v in ("0.12.1", "1.0.1", "1.1.0", "1.1.2", "1.3.0", "2.0.1")}
    assert api.specifier(surveyed, ["1.0.0", "1.1.1", "1.2.0", "1.3.1", "2.0.0"]) == specifier


@pytest.mark.parametrize("root", api.PACKAGES)
def test_each_range_admits_exactly_its_surveyed_releases(root):
    surveyed = [version for version, _ in api.releases(api.PACKAGES[root])]
    assert len(surveyed) > 1
    assert surveyed == sorted(surveyed, key=Version)
    one_name_each = {runs: name for name, runs in api._table(root).names.items()}
    assert one_name_each
    for name in one_name_each.values():
        found = api.span(name)
        assert tuple(SpecifierSet(found.specifier).filter(surveyed, prereleases=True)) == found.versions
