"""The step that runs beside today's PyTorch."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any, Dict

import numpy as np
import safetensors.torch
import torch

from .. import comparison, step
from . import proof
from .writer import Writer


def _write(task: Dict[str, Any]) -> "step.Result":
    network = json.loads(Path("network.json").read_text())
    original, tolerance = dict(np.load("original.npz")), task["tolerance"]
    runs = comparison.runs(original, len(network["inputs"]), len(network["outputs"]))
    try:
        writer = Writer(network, original, shares_ties=False)
        found = proof.prove(writer, runs, tolerance)
        # Theano has its own gradient where values tie. PyTorch's layers stay unless that shows.
        if task["backend"] == "theano" and found.output_error <= tolerance < found.gradient_error:
            other = Writer(network, original, shares_ties=True)
            if (again := proof.prove(other, runs, tolerance)).gradient_error <= tolerance:
                writer, found = other, again
                step.note(
                    "Theano gives a maximum's gradient to every value that ties, and so does the export."
                )
    except NotImplementedError as error:
        raise step.Refusal(
            f"It cannot be written for PyTorch ({error}). Export it to ONNX instead.", step.FAILED
        ) from None
    if writer.traced:
        names = ", ".join(writer.traced)
        step.note(f"These layers were traced for inference, op by op, and do the same in training: {names}.")
    if not found.differs:
        facts = {
            "torch": torch.__version__,
            "relative_error": found.output_error,
            "gradient_error": found.gradient_error,
        }
        safetensors.torch.save_file(writer.state, "out/model.safetensors", step.metadata(task, facts))
        Path("out/model.py").write_text(writer.text())
        formatter = [sys.executable, "-m", "ruff", "format", "--isolated", "--no-cache", "--line-length=110"]
        subprocess.run([*formatter, "out/model.py"], check=True, capture_output=True)
        proof.check_files(writer, runs, tolerance)
    return {
        "errors": [found.output_error, found.gradient_error, found.end_to_end_error],
        "differs": found.differs,
        "batch_sizes": comparison.batch_sizes(runs),
        "is_telling": comparison.is_telling(runs, tolerance),
        "runtime": torch.__version__,
    }


if __name__ == "__main__":
    step.main({"write": _write})
