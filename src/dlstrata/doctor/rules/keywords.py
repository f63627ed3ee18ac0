"""Explains a keyword that the installed version of a package does not accept."""

import re
from collections import Counter
from dataclasses import replace

from dlstrata.doctor.explanation import Context, Failure
from dlstrata.doctor.log_errors import Error
from dlstrata.doctor.rules import releases, spelling
from dlstrata.ecosystem import api
from dlstrata.ecosystem.api import Span

_PYTHON = re.compile(r"(\w+)(\.__init__)?\(\) got an unexpected keyword argument '(\w+)'")
_KERAS = re.compile(
    r"(?:Keyword argument not understood|Unexpected keyword argument passed to optimizer"
    r"|(?:Unrecognized|Received unknown) keyword arguments(?: passed to \w+)?):['\", \[{]*(?:u')?(\w+)"
)
_LOADING = re.compile(r"from_config|load_model|model_from_(?:json|yaml)")


def explain(error: Error, context: Context) -> Failure | None:
    if error.is_aside:
        return None
    if found := _KERAS.search(error.text):
        keyword, function = found[1], None
        spans = [span for span in api.taking(keyword) if "keras" in span.name.split(".")]
        if "python/keras/" in error.whole:
            spans = [span for span in spans if span.package == "tensorflow"]
        elif any(span.package == "keras" for span in spans):
            spans = [span for span in spans if span.package == "keras"]
    elif found := _PYTHON.search(error.text):
        # TensorFlow 2 names many of its functions NAME_v2 inside.
        keyword, function = found[3], re.sub(r"_v\d$", "", found[1])
        spans = api.taking(keyword, None if function == "__init__" else function)
    else:
        return None
    is_loading = bool(_LOADING.search(error.whole))
    called = [] if is_loading else _called(spans, error)
    if function and not called and not is_loading and not _may_be_a_package(function, keyword, error):
        return None
    if function == "__init__" and not called and (inside := _packages_in(error)):
        spans = [span for span in spans if span.name.partition(".")[0] in inside]
    left = releases.lacking(called or spans, context)
    if not left:
        return None
    span = left[0] if called else _most_usual(left)
    owner = f" of {span.name}" if called or len({one.name.rpartition(".")[2] for one in left}) == 1 else ""
    inferred = not called and (function is not None or len({one.versions for one in left}) > 1)
    failure = releases.explain(span, f"The keyword {keyword}{owner}", context, inferred)
    if function is None and not error.traceback:
        return replace(failure, cause=f"{failure.cause} The code or a saved model is of another Keras.")
    if not is_loading or "keras" not in span.name.split("."):
        return failure
    return replace(
        failure,
        name="model-of-another-keras",
        cause=f"Another version of Keras saved this model. {failure.cause}",
        cure=f"{failure.cure} Or build the model in code, and call load_weights.",
    )


def _called(spans: list[Span], error: Error) -> list[Span]:
    """Return the callables that the traceback shows being called."""
    for line in error.code:
        written = [spelling.expanded(name) for name in spelling.dotted_names(line) if f"{name}(" in line]
        ends = {name.rpartition(".")[2] for name in written}
        found = [span for span in spans if span.name in written]
        if found := found or [span for span in spans if span.name.rpartition(".")[2] in ends]:
            # A method of an object is not known to be the package's, unless the error came from inside that.
            roots = {name.partition(".")[0] for name in written} | set(_packages_in(error))
            exact = [span for span in found if span.name.partition(".")[0] in roots]
            return exact or [span for span in found if span.name.rpartition(".")[2][0].isupper()]
    return []


def _packages_in(error: Error) -> list[str]:
    """Return the installed package in which the error was raised, if it was in one."""
    frames = [line for line in error.traceback if line.startswith(("File ", "/"))]  # IPython omits the word.
    return re.findall(r"-packages/(\w+?)(?:_core)?/", frames[-1]) if frames else []


def _may_be_a_package(function: str, keyword: str, error: Error) -> bool:
    """Tell whether a call that the traceback does not show is likely to be a package's."""
    if function == "__init__":
        shows_a_class = error.code and re.search(r"\b[A-Z]\w*\(", error.code[0])
        return bool(_packages_in(error)) or (spelling.is_distinctive(keyword) and not shows_a_class)
    return bool(_packages_in(error)) or not error.code or spelling.is_distinctive(f"{function}{keyword}")


def _most_usual(spans: list[Span]) -> Span:
    """Return a span with the releases that most of the callables share."""
    counts = Counter((span.package, span.versions) for span in spans if span.package == spans[0].package)
    return max(spans, key=lambda span: counts[span.package, span.versions])
