"""`invoke doctor`."""

from dataclasses import asdict
from pathlib import Path

from invoke.context import Context

from dlstrata import files
from dlstrata.cli import selection
from dlstrata.cli.options import task
from dlstrata.cli.output import diagnosis
from dlstrata.cli.output.console import print_json
from dlstrata.cli.running import running
from dlstrata.doctor import checks, cluster_checks, failures
from dlstrata.errors import BadInput, Failed, Unavailable
from dlstrata.gpus import verdicts
from dlstrata.stacks import catalog


@task
def doctor(
    c: Context,
    cuda: str | None = None,
    cudnn: str | None = None,
    stack: str | None = None,
    gpu: list[str] | None = None,
    driver: str | None = None,
    log: str | None = None,
    json: bool = False,
) -> None:
    """Check this machine and tell which stacks serve it, or explain an error log."""
    with running(c) as run:
        asked, gpus = selection.one_stack(cuda, cudnn, stack), selection.other_machine(gpu, driver)
        if log is not None:
            if asked or gpus:
                raise BadInput("--log explains a log alone. Leave out the other options.")
            known = failures.explain(files.read_ends(None if log == "-" else Path(log)))
            diagnosis.show_failures(known, json)
            run.statuses.append(0 if known else Failed.status)
            return
        if gpus:
            found, steps = list(checks.of_gpus(gpus)), []
        else:
            from dlstrata.doctor.host import examine

            host = examine()
            found, steps, gpus = list(checks.of_host(host)), cluster_checks.next_steps(host), host.gpus
        judged = [
            verdicts.judge(file, file.lock(), gpus) for file in ([asked] if asked else catalog.shipped())
        ]
        ok = any(verdict.serves for verdict in judged) and all(f.status != "problem" for f in found)
        run.statuses.append(0 if ok else Unavailable.status)
        if json:
            stacks = [diagnosis.verdict_json(verdict) for verdict in judged]
            findings = [asdict(finding) for finding in found]
            print_json({"schema": 1, "ok": ok, "findings": findings, "stacks": stacks, "next_steps": steps})
        else:
            diagnosis.show_host(found, judged)
            diagnosis.show_next_steps(steps)
