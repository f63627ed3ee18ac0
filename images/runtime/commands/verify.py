"""Checks each mode's numbers against NumPy, and proves where they were computed."""

import json
import os
import tempfile
from typing import Any, Iterator, List, Mapping, Optional, Sequence, Tuple

from .. import manifest as manifests
from ..devices import cures, modes, settings
from ..errors import UNAVAILABLE, USAGE, Refusal
from . import bug_report, jobs, libraries, notebook, options, output, thorough
from .jobs import Job, Row

GPU_PATH = "gpu-path"
_REPORT = "verify-report.json"


def main(outer: str, arguments: List[str]) -> int:
    parser = options.Parser("verify", __doc__)
    parser.add_run_options()
    parser.add_argument("--check", action="append", help="only these checks, separated by commas")
    parser.add_argument(
        "--require-gpu", action="store_true", help="exit 3 unless every GPU mode ran on a GPU"
    )
    parser.add_argument(
        "--thorough",
        action="store_true",
        help="also run every Keras layer, cuDNN's RNNs and common habits on the GPU",
    )
    parser.add_argument(
        "--report", help="keep the report in this file as it grows (with --thorough, {})".format(_REPORT)
    )
    parser.add_argument("--stream", action="store_true", help="also send the report to stderr as it grows")
    given = parser.parse_args(arguments)
    manifest = manifests.load()

    names = options.words(given.mode)
    real = [name for name in names if name != GPU_PATH]
    chosen = options.pick_modes(outer, real, manifest) if real or not names else []
    planned = [Job(mode.name, mode.name, "checks", _checks(mode, manifest)) for mode in chosen]
    if GPU_PATH in names or not (names or outer):
        planned += _gpu_path(manifest)
    if given.thorough:
        planned += _thorough(chosen)
    planned = _narrowed(planned, given.check)

    obstacles = dict(options.obstacles(chosen, manifest))
    if not manifest["has_cuda"]:
        obstacles[GPU_PATH] = "this image was built without CUDA"
    path = _REPORT if given.thorough and given.report is None and not given.json else given.report
    head = {"stack": manifest["stack"], "fast": options.take_fast(given)}
    if given.thorough or given.stream or path is not None:
        head.update(bug_report.facts(manifest), thorough=given.thorough)
        planned = [job._replace(options={"lists_libraries": True}) for job in planned]
    report = bug_report.BugReport(path, given.stream, head)
    with tempfile.TemporaryDirectory() as answers:
        runner = thorough.Runner(manifest, answers, given.timeout)
        rows = output.gather(map(report.add, _run(planned, obstacles, manifest, given.timeout, runner)))
    status, summary = conclude(rows, given.require_gpu, given.thorough)
    report.update({"ok": status == 0, "summary": summary}, [])
    if given.json:
        print(json.dumps(report.document, indent=1))
    else:
        lines = [
            (
                r["mode"],
                r["name"],
                r["status"],
                r.get("device", {}).get("kind", ""),
                r.get("reason") or r["evidence"],
            )
            for r in output.folded(rows)
        ]
        output.print_table(("mode", "check", "status", "device", "evidence"), lines)
        print("\n{}: {}".format(manifest["stack"], summary))
        if path:
            print("The report is in {}.".format(os.path.abspath(path)))
    return status


def _thorough(chosen: Sequence[modes.Mode]) -> List[Job]:
    """Theano's rows come last, since they take longest."""
    found = [
        job for mode in sorted(chosen, key=lambda m: m.backend == "theano") for job in thorough.plan(mode)
    ]
    if not found:
        raise Refusal(USAGE, "--thorough checks only the GPU modes of Keras's backends, and none was chosen.")
    return found


def _narrowed(planned: Sequence[Job], checks: Optional[List[str]]) -> List[Job]:
    """Keep the checks that were named. `layer` names all the tasks such as `layer:dense`."""

    def names(task: str) -> List[str]:
        return [task.partition(":")[0], task.replace(":", "-")]

    known = list(dict.fromkeys(name for job in planned for task in job.tasks for name in names(task)))
    wanted = set(options.pick(checks, known, "check"))
    return [job._replace(tasks=[t for t in job.tasks if wanted.intersection(names(t))]) for job in planned]


def _checks(mode: modes.Mode, manifest: Mapping[str, Any]) -> List[str]:
    checks = manifest["checks"][mode.backend]
    names = ["versions", *checks["in_every_mode"], *(checks["on_the_cpu"] if mode.device == "cpu" else [])]
    if mode.backend == "theano" and "pymc3" in manifest["extras"]:
        names.append("glm")
    if mode.device == "cpu" and "notebook" in manifest["extras"]:
        names.append("notebook")
    return names


def _gpu_path(manifest: Mapping[str, Any]) -> List[Job]:
    found: List[Job] = []
    for backend in manifest["backends"]:
        tasks, flags = ["libraries"] if not found else [], ""
        tasks += ["nvrtc"] if not found and backend not in manifest.get("own_cuda", ()) else []
        own = manifest["checks"][backend]["of_the_gpu_path"]
        tasks += [task for task in own if task != "cudnn:" + backend or backend not in manifest["cpu_only"]]
        if backend == "theano":
            # These are the mode's own flags, except for the device.
            flags = settings.format_flags(
                dict(settings.parse_flags(modes.known(manifest)["theano-gpu-dnn"].theano_flags), device="cpu")
            )
        found.append(Job(GPU_PATH, backend + "-cpu", "gpu_path", tasks, theano_flags=flags))
    return found


def _run(
    planned: Sequence[Job],
    obstacles: Mapping[str, str],
    manifest: Mapping[str, Any],
    timeout: int,
    runner: thorough.Runner,
) -> Iterator[Row]:
    for job in planned:
        if job.label in obstacles:
            yield from output.skipped(job.label, job.tasks, obstacles[job.label])
            continue
        if job.suite in thorough.SUITES:
            yield from runner.rows(job)
            continue
        # These two need no framework, so the controller runs them itself.
        if "libraries" in job.tasks:
            yield dict(mode=job.label, name="libraries", **libraries.check(manifest))
        yield from jobs.rows(
            job._replace(tasks=[t for t in job.tasks if t not in ("libraries", "notebook")]), timeout
        )
        if "notebook" in job.tasks:
            yield dict(mode=job.label, name="notebook", **notebook.check(job.mode, timeout))


def conclude(rows: Sequence[Row], require_gpu: bool, is_thorough: bool = False) -> Tuple[int, str]:
    """Return the exit status, and a line that explains it."""
    counts = output.count(rows)
    passed = [row for row in rows if row["status"] == "passed"]
    on_gpu = [row for row in passed if row["device"]["kind"] == "gpu"]
    cards = ", ".join(sorted({row["device"]["name"] for row in on_gpu}))
    if any(row["status"] == "failed" for row in rows):
        return 1, counts + "."
    ran = {row["mode"] for row in on_gpu}
    missed = [row for row in rows if "-gpu" in row["mode"] and row["mode"] not in ran]
    if (require_gpu and missed) or ((require_gpu or is_thorough) and not on_gpu):
        why = "{mode} did not run: {reason}".format(**missed[0]).rstrip(".") if missed else "no GPU mode ran"
        return UNAVAILABLE, "{}. A GPU is required, but {}. Run with {} on a GPU host.".format(
            counts, why, cures.gpu_option(os.environ)
        )
    if not passed:
        return UNAVAILABLE, "{}. Nothing could be checked.".format(counts)
    return 0, "{}. {}".format(counts, "Checked on {}.".format(cards) if cards else "No GPU was used.")
