"""The steps that run beside today's ONNX Runtime."""

from typing import Any, Dict

from .. import step


def _identify(task: Dict[str, Any]) -> "step.Result":
    from .identify import identify

    return identify()


def _weights(task: Dict[str, Any]) -> "step.Result":
    from .weights import write

    return write(task)


def _convert(task: Dict[str, Any]) -> "step.Result":
    from .convert import convert

    return convert(task)


def _pieces(task: Dict[str, Any]) -> "step.Result":
    from .convert import pieces

    return pieces(task)


def _arrays(task: Dict[str, Any]) -> "step.Result":
    from .weights import for_a_loader

    return for_a_loader()


if __name__ == "__main__":
    step.main(
        {
            "identify": _identify,
            "weights": _weights,
            "arrays": _arrays,
            "convert": _convert,
            "pieces": _pieces,
        }
    )
