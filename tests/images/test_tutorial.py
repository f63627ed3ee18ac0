"""Runs the tutorial's commands in one shell. Each must print the lines shown, where ... is any text."""

import re

from support.cli import ROOT, command

_NEXT = "==== next command"


def test_the_tutorial_works_as_written(run, tmp_path):
    blocks = re.findall(r"```console\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    steps = [step.splitlines() for step in re.split(r"(?m)^\$ ", "".join(blocks))[1:]]
    script = f"\necho '{_NEXT}'\n".join(typed.replace("~/", f"{tmp_path}/") for typed, *_ in steps)
    outputs = command("bash", "-ec", f"exec 2>&1\n{script}", cwd=ROOT).expect(0).out.split(_NEXT)
    for (typed, *shown), output in zip(steps, outputs, strict=True):
        for line in shown:
            pattern = ".*".join(map(re.escape, line.split("...")))
            assert re.search(f"^{pattern}$", output, re.MULTILINE), (typed, line, output)
    assert (tmp_path / "digits/digits.onnx").stat().st_size
