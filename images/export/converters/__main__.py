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


if __name__ == "__main__":
    step.main({"identify": _identify, "weights": _weights, "convert": _convert})
