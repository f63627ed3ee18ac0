"""How `doctor` and `detect` show their results."""

from dataclasses import asdict
from typing import Any

from rich.text import Text

from dlstrata.cli.output.console import print_json, print_table, show
from dlstrata.cli.output.tables import new_table
from dlstrata.doctor.failures import Failure
from dlstrata.doctor.finding import Finding
from dlstrata.escaping import one_line
from dlstrata.frameworks import BACKENDS
from dlstrata.gpus.verdicts import Verdict

_COLOURS = {"ok": "green", "warning": "yellow", "problem": "bold red"}


def show_failures(known: list[Failure], as_json: bool) -> None:
    if as_json:
        entries = [{key: value for key, value in asdict(f).items() if key != "says"} for f in known]
        print_json({"schema": 1, "known": bool(known), "failures": entries})
    else:
        unknown = "Unknown: this log shows no failure that dlstrata knows. `invoke verify` checks the image."
        texts = [f"{failure}\nSee: {failure.source}" if failure.source else str(failure) for failure in known]
        show("\n\n".join(texts) or unknown)


def verdict_json(verdict: Verdict) -> dict[str, Any]:
    return {
        "name": verdict.file.stack.name,
        "serves": verdict.serves,
        "bridge": verdict.file.stack.bridged,
        "backends": {backend: _per_card(verdict, backend) for backend in verdict.support},
        "advice": verdict.advice(list(verdict.support)),
    }


def _per_card(verdict: Verdict, backend: str) -> list[str]:
    old = verdict.driver_is_too_old(backend)
    return ["old-driver" if old and s != "unsafe" else s for s in verdict.support[backend]] or ["cpu"]


def show_host(findings: list[Finding], verdicts: list[Verdict]) -> None:
    table = new_table("check", "status", "found", "remedy")
    for finding in findings:
        table.add_row(
            finding.name, Text(finding.status, _COLOURS[finding.status]), finding.found, finding.remedy
        )
    print_table(table)
    show("")
    table = new_table("stack", *BACKENDS)
    for verdict in verdicts:
        name = verdict.file.stack.name + (" (needs --base)" if verdict.file.stack.needs_base else "")
        table.add_row(
            name, *(", ".join(_per_card(verdict, b)) if b in verdict.support else "-" for b in BACKENDS)
        )
    print_table(table)
    if not verdicts[0].host.cards:
        return
    show("\nnative: runs as built. jit: a slow first start. unsafe: may give wrong numbers, and is refused.")
    if len(verdicts) == 1:
        lines = verdicts[0].advice(list(verdicts[0].support))
    else:
        lines = [line for backend in BACKENDS for line in _best_for(backend, verdicts)]
        lines += _best_for_tensorflow_1(verdicts)
    for line in lines:
        show(line)


def show_next_steps(steps: list[str]) -> None:
    if steps:
        show("\n".join(["", *map(one_line, steps)]))


def _best_for(backend: str, verdicts: list[Verdict]) -> list[str]:
    having = [verdict for verdict in verdicts if backend in verdict.support]
    best = min(
        having,
        key=lambda v: (
            -len(v.usable(backend)),
            v.file.stack.needs_base,
            not v.file.stack.default,
            v.file.stack.python < "3",
        ),
    )
    use = [f"For {backend}: invoke build {best.file.build_options}"] if best.usable(backend) else []
    return use + best.advice([backend])


def _best_for_tensorflow_1(verdicts: list[Verdict]) -> list[str]:
    """Prefer TensorFlow 1 itself, and the bridge only where that serves more of the cards."""
    having = [v for v in verdicts if v.file.stack.has_tensorflow_1 and not v.file.stack.needs_base]
    best = min(
        having,
        key=lambda v: (-len(v.usable("tensorflow")), v.file.stack.bridged, v.file.stack.python[0] == "2"),
    )
    how = "through the bridge, on TensorFlow 2's kernels" if best.file.stack.bridged else "on its own kernels"
    return (
        [f"For TensorFlow 1, {how}: invoke build {best.file.build_options}"]
        if best.usable("tensorflow")
        else []
    )


def show_detection(found: dict[str, Any]) -> None:
    file = f" ({found['stack_file']})" if found.get("stack_file") else ""
    show(f"stack:    {found['stack'] or 'none'}{file}")
    if found["stack"]:
        as_of = f" (as of {found['as_of']})" if found["as_of"] and found["packages"] else ""
        if decision := found["decided_by"]:
            show("because:  {reason} ({criterion}); next best is {over}".format(**decision))
        show(f"backend:  {found['backend']}")
        if found.get("runtime"):
            show(f"runtime:  {found['runtime']}")
        show(f"packages: {', '.join(found['packages']) or 'none'}{as_of}")
    for key in ("system", "setup"):
        if found.get(key):
            show(one_line(f"{key + ':':<9} {', '.join(found[key])}"))
    if found["extras"]:
        show(f"extras:   {', '.join(found['extras'])}")
    if found["evidence"]:
        show("evidence:")
    for place in found["evidence"]:
        show(one_line("  {file}:{line}  {text}".format(**place)))
    for warning in found["warnings"]:
        show(one_line(f"warning: {warning}"))
