"""Adapts the command lines that compile a project's TensorFlow 1 ops to the bridge's TensorFlow 2."""

import os
import re
from typing import Iterator, List, Set

from .. import paths

_OWN = paths.HOME + "/nvcc"
_HEADERS = _OWN + "/tensorflow/include"
_CUDA = _OWN + "/targets/x86_64-linux"
_LIBRARIES = [paths.HOME + "/bridge/lib/libtensorflow_{}.so.2".format(name) for name in ("framework", "cc")]
_OLD_HEADERS = r"/[^\s=,]{0,500}/tensorflow(?:_core)?/+include\b"
_OLD_LIBRARY = r"(?:-l:?|.*/)_?(?:lib)?(?:tensorflow_framework|pywrap_tensorflow\w*)(?:\.so[.\d]*)?"
_DOES_NOT_LINK = {"-c", "-dc", "-E", "-M", "-MM", "-S", "-cubin", "-ptx", "-fsyntax-only", "-lib"}
_DOES_NOT_LINK |= {"--compile", "--device-c", "--preprocess", "--cubin", "--ptx", "--lib"}
# nvcc's options that are dropped together with their values, or that name architectures.
_REPLACED = ("-std", "--std", "-ccbin", "--compiler-bindir", "-cudart", "--cudart")
_TARGETS = ("-arch", "--gpu-architecture", "-code", "--gpu-code", "-gencode", "--generate-code")
_OLDEST = 52  # nvcc's own default


def main(name: str, arguments: List[str]) -> None:
    command = adapt(name, arguments)
    os.execv(command[0], command)


def adapt(name: str, arguments: List[str]) -> List[str]:
    """Return the command to run for the compiler of this name."""
    for_tensorflow = any(map(_shows_tensorflow, arguments))
    if name != "nvcc" and not for_tensorflow:
        # Theano and Python's extensions keep the stack's own compiler, where the image has it.
        usual = _compiler(paths.PREFIX, name)
        return [usual if os.path.exists(usual) else _compiler(_OWN, name), *arguments]
    links = bool(arguments) and not _DOES_NOT_LINK.intersection(arguments)
    words = [_modern(word) for word in arguments if not re.fullmatch(_OLD_LIBRARY, word)]
    if name == "nvcc":
        # The shared runtime is the image's, which TensorFlow uses too.
        command = [_OWN + "/bin/nvcc", "-ccbin", _compiler(_OWN, "g++"), "--cudart=shared"]
        command += ["--expt-relaxed-constexpr", "-Wno-deprecated-gpu-targets", *_nvcc_options(words)]
    else:
        command = [_compiler(_OWN, name), *words, "-isystem", _CUDA + "/include"]
    command.append("-std=c++17")
    if for_tensorflow:
        # As system headers they give no warnings. The library was built without their debug checks.
        command += ["-isystem", _HEADERS, "-DNDEBUG", "-Wno-deprecated-declarations"]
    if links:
        command += ["-L" + folder for folder in (_CUDA + "/lib", paths.CUDA + "/lib64", _CUDA + "/lib/stubs")]
    if links and for_tensorflow:
        command += [word for item in ("--no-as-needed", *_LIBRARIES) for word in ("-Xlinker", item)]
    return command


def _compiler(prefix: str, name: str) -> str:
    return "{}/bin/x86_64-conda-linux-gnu-{}".format(prefix, "g++" if name.endswith("++") else "gcc")


def _shows_tensorflow(word: str) -> bool:
    """Tell whether an argument names TensorFlow's files, or a file that uses TensorFlow."""
    if re.search(_OLD_HEADERS, word) or re.fullmatch(_OLD_LIBRARY, word):
        return True
    if not (word.endswith((".cc", ".cpp", ".cxx", ".cu", ".o", ".a")) and os.path.isfile(word)):
        return False
    with open(word, "rb") as stream:
        return bool(re.search(rb'# *include *["<]tensorflow/|_ZNK?10tensorflow', stream.read()))


def _modern(word: str) -> str:
    """Rewrite an argument. It may hold several options, for -Xcompiler."""
    word = re.sub(r"std=(c|gnu)\+\+(0x|11|1y|14)", r"std=\1++17", word)
    return re.sub(_OLD_HEADERS, _HEADERS, word).replace("CXX11_ABI=0", "CXX11_ABI=1")


def _nvcc_options(words: List[str]) -> Iterator[str]:
    """Pass nvcc's options on, with targets that it knows, and with PTX for the cards that came later.

    Without that PTX a kernel would not start on them, and few ops check for that.
    """
    named: Set[int] = set()
    rest = iter(words)
    for word in rest:
        option, equals, value = word.partition("=")
        if option not in _REPLACED + _TARGETS:
            yield word
            continue
        value = value if equals else next(rest, "")
        if option in _TARGETS:
            named.update(int(number) for number in re.findall(r"(?:sm|compute)_(\d{1,4})", value))
    numbers = sorted(number for number in named if number >= _OLDEST) or [_OLDEST]
    for number in numbers:
        yield "--generate-code=arch=compute_{0},code=sm_{0}".format(number)
    yield "--generate-code=arch=compute_{0},code=compute_{0}".format(numbers[0])
