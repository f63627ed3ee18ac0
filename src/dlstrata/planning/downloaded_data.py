"""Finds the data that a project's code downloads, which a run with no network must already have."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from dlstrata.doctor import data_cures
from dlstrata.paths import HOME
from dlstrata.project.facts import Evidence, Source

_TEXT = r"""\(\s*(?:\w+\s*=\s*)?u?['"]([\w./:-]{1,200})['"]"""  # A call's first argument, if it is a string.
_LONGEST_CALL = 300
_MOST = 10  # Warnings.

_NLTK_CALLS = {
    "word_tokenize": "punkt",
    "sent_tokenize": "punkt",
    "pos_tag": "averaged_perceptron_tagger",
    "WordNetLemmatizer": "wordnet",
    "SentimentIntensityAnalyzer": "vader_lexicon",
    "ne_chunk": "maxent_ne_chunker",
}
_HAS_NLTK_DATA = re.compile(r"nltk\.download|data\.path\b")
_NLTK_CORPORA = "brown|cmudict|gutenberg|movie_reviews|names|reuters|stopwords|treebank|wordnet|words"
# A data set of Keras -> its file, and the start of that name, which differs between releases after it.
_KERAS_DATA = {
    "boston_housing": ("boston_housing.npz", "boston_housing."),
    "cifar10": ("cifar-10-batches-py.tar.gz", "cifar-10-batches-py"),
    "cifar100": ("cifar-100-python.tar.gz", "cifar-100-python"),
    "fashion_mnist": ("the folder fashion-mnist", "fashion-mnist/"),
    "imdb": ("imdb.npz", "imdb."),
    "mnist": ("mnist.npz", "mnist."),
    "reuters": ("reuters.npz", "reuters."),
}
_KERAS_NETWORKS = (
    "VGG1[69]|ResNet\\d+(?:V2)?|InceptionV3|InceptionResNetV2|Xception|MobileNet(?:V2)?|DenseNet\\d+"
    "|NASNet(?:Large|Mobile)|EfficientNetB\\d"
)
_ANOTHER_WEIGHTS = re.compile(r"""\bweights\s*=(?!\s*u?['"]imagenet)|\*\*""")


@dataclass(frozen=True)
class _Download:
    title: str
    place: Evidence
    sign: str  # A pattern for a path that shows that the data is there.
    cure: str = ""
    nltk: str = ""
    spacy: str = ""


def warnings(
    sources: Sequence[Source], versions: Mapping[str, str], at_hand: Callable[[], Iterable[str]]
) -> list[str]:
    """`versions` has the image's packages. `at_hand` lists the files that the run will have."""
    found: dict[str, _Download] = {}
    for source in sources:
        for one in _downloads(source):
            found.setdefault(one.title, one)
    lacking = [one for one in found.values() if not _is_installed(one, versions)][:_MOST]
    paths = "\n".join(at_hand()) if lacking else ""
    lacking = [one for one in lacking if not re.search(one.sign, paths, re.MULTILINE)]
    texts = [
        _warning(one.place, one.title, one.cure or data_cures.for_spacy(one.spacy, versions.get("spacy")))
        for one in lacking
        if not one.nltk
    ]
    if of_nltk := [one for one in lacking if one.nltk]:
        names = [one.nltk for one in of_nltk]
        texts.append(_warning(of_nltk[0].place, f"NLTK's {', '.join(names)}", data_cures.for_nltk(names)))
    return texts


def nltk_data(sources: Sequence[Source]) -> dict[str, Evidence]:
    """Return NLTK's data that the code reads, if it neither downloads any nor has a folder of its own."""
    users = [source for source in sources if any(one.name.startswith("nltk") for one in source.imports)]
    if any(_HAS_NLTK_DATA.search(source.code) or "nltk_data" in source.text for source in users):
        return {}
    return {one.nltk: one.place for source in reversed(users) for one in _nltk(source)}


def _warning(place: Evidence, title: str, cure: str) -> str:
    return f"{place} needs a download, {title}, and this run has no network. {cure}"


def _is_installed(one: _Download, versions: Mapping[str, str]) -> bool:
    if one.spacy:
        names = (data_cures.spacy_package(one.spacy), data_cures.spacy_model(one.spacy).replace("_", "-"))
        return any(name in versions for name in names)
    return bool(one.nltk) and data_cures.NLTK_PACKAGE in versions


def _downloads(source: Source) -> Iterator[_Download]:
    imported = " ".join(one.name for one in source.imports)
    for word, find in _FINDERS:
        if word in imported:
            yield from find(source)


def _calls(pattern: str, source: Source) -> Iterator[tuple[re.Match[str], Evidence]]:
    """Yield the matches that start in the code, and not in a comment or a string."""
    for match in re.finditer(rf"(?<!\w)(?<!def ){pattern}", source.text):
        if source.code[match.start()] != " ":
            yield match, source.place(match.start(), match[0].partition("(")[0])


def _kept_in(folder: str, what: str) -> str:
    return (
        f"Run once with a network, and it is kept. Or add `--mount FOLDER:{folder}`, with {what} in FOLDER."
    )


def _nltk(source: Source) -> Iterator[_Download]:
    imports = {one.name for one in source.imports if one.name.startswith("nltk")}
    members = {name.rpartition(".")[2] for name in imports}
    named = [(match[1], place) for match, place in _calls(rf"nltk\.download{_TEXT}", source)]
    named += [
        (_NLTK_CALLS[match[2]], place)
        for match, place in _calls(rf"(nltk\.(?:\w+\.){{0,2}})?({'|'.join(_NLTK_CALLS)})\(", source)
        if match[1] or match[2] in members
    ]
    named += [
        (match[2], place)
        for match, place in _calls(rf"(nltk\.corpus\.)?({_NLTK_CORPORA})\.\w+\(", source)
        if match[1] or f"nltk.corpus.{match[2]}" in imports
    ]
    named += [
        ("punkt", place) for _, place in _calls(r"""load\(\s*['"](?:nltk:)?tokenizers/punkt/""", source)
    ]
    for name, place in named:
        # A collection such as "popular" has no file of its own.
        held = rf"/(nltk_data/\w+|corpora|tokenizers|taggers)/{re.escape(name)}(\.zip)?$"
        sign = "nltk_data/" if name in ("all", "book", "popular") else rf"{held}|nltk\.download"
        yield _Download(f"NLTK's {name}", place, sign, nltk=name)


def _spacy(source: Source) -> Iterator[_Download]:
    for match, place in _calls(rf"spacy\.load{_TEXT}", source):
        if re.fullmatch(r"[a-z]{2}(_[a-z]+_[a-z]+_[a-z]+)?", match[1]):
            yield _spacy_model(match[1], place)


def _spacy_packages(source: Source) -> Iterator[_Download]:
    for one in source.imports:
        if re.fullmatch(r"[a-z]{2}_core_[a-z]+_(sm|md|lg)", one.name):
            yield _spacy_model(one.name, source.place(one.position, f"import {one.name}"))


def _spacy_model(name: str, place: Evidence) -> _Download:
    sign = rf"{data_cures.spacy_model(name)}|spacy download {name}\b"
    return _Download(f"spaCy's model {name}", place, sign, spacy=name)


def _keras(source: Source) -> Iterator[_Download]:
    imported, datasets = " ".join(one.name for one in source.imports), f"{HOME}/.keras/datasets"
    if "keras.datasets" in imported or "datasets." in source.code:
        for match, place in _calls(rf"({'|'.join(_KERAS_DATA)})\.load_data\(", source):
            file, start = _KERAS_DATA[match[1]]
            sign = rf"/{re.escape(start)}" + ("(npz|pkl)" if start.endswith(".") else "")
            yield _Download(f"Keras's data set {match[1]}", place, sign, _kept_in(datasets, file))
    if re.search(r"keras[._]applications", imported) or "applications." in source.code:
        for match, place in _calls(rf"({_KERAS_NETWORKS})\(", source):
            if not _ANOTHER_WEIGHTS.search(_arguments(source, match.end())):
                sign = f"(?i)/{'_?'.join(match[1])}[^/\n]*\\.h5$"
                cure = _kept_in(f"{HOME}/.keras/models", "its .h5 file")
                yield _Download(f"the weights of {match[1]}", place, sign, cure)
    for match, place in _calls(rf"get_file{_TEXT}", source) if "get_file" in source.code else ():
        if "cache_" not in _arguments(source, source.text.index("(", match.start()) + 1):
            yield _Download(
                f"the file {match[1]}", place, f"/{re.escape(match[1])}", _kept_in(datasets, "it")
            )


def _arguments(source: Source, start: int) -> str:
    depth = 0
    for bracket in re.finditer(r"[()]", source.code[start : start + _LONGEST_CALL]):
        depth += 1 if bracket[0] == "(" else -1
        if depth < 0:
            return source.text[start : start + bracket.start()]
    return source.text[start : start + _LONGEST_CALL]


def _mnist_tutorial(source: Source) -> Iterator[_Download]:
    cure = "Put MNIST's four .gz files in the folder that the call names, or run once with a network."
    for _, place in _calls(r"read_data_sets\(", source):
        yield _Download("MNIST", place, "/train-images-idx3-ubyte", cure)


def _by_name(call: str, owner: str, folder: str) -> Callable[[Source], Iterator[_Download]]:
    """Return a finder for a call that keeps each data set in a folder of its name."""

    def find(source: Source) -> Iterator[_Download]:
        for match, place in _calls(f"{call}{_TEXT}", source):
            name = re.split("[/:]", match[1])[0]
            cure = _kept_in(f"{HOME}/{folder}", f"the folder {name}")
            yield _Download(f"{owner} {name}", place, f"/{re.escape(name)}/", cure)

    return find


def _hub(source: Source) -> Iterator[_Download]:
    for match in re.finditer(r"""['"](https://tfhub[\w./-]{1,200})['"]""", source.text):
        if source.code[match.start()] != " ":
            name = hashlib.sha1(match[1].encode(), usedforsecurity=False).hexdigest()  # Hub's own rule.
            cure = _kept_in(f"/tmp/tfhub_modules/{name}", "the unpacked module")
            yield _Download(
                f"the module {match[1]}", source.place(match.start(), "TensorFlow Hub"), f"/{name}/", cure
            )


# Each finder reads the files that import a name with this in it.
_FINDERS: tuple[tuple[str, Callable[[Source], Iterator[_Download]]], ...] = (
    ("nltk", _nltk),
    ("spacy", _spacy),
    ("_core_", _spacy_packages),
    ("keras", _keras),
    ("tensorflow", _keras),
    ("tensorflow.examples.tutorials.mnist", _mnist_tutorial),
    ("gensim.downloader", _by_name(r"(?:api|downloader)\.load", "Gensim's", "gensim-data")),
    ("tensorflow_datasets", _by_name(r"tfds\.(?:load|builder)", "the data set", "tensorflow_datasets")),
    ("tensorflow_hub", _hub),
)
