"""Writes a job's batch script. It needs only bash, the usual tools and Apptainer."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dlstrata.cluster import shared_weights, slurm, sweep
from dlstrata.cluster.task_files import NEVER_COPIED, TaskFiles
from dlstrata.paths import JOB_FOLDER
from dlstrata.records import journal, store
from dlstrata.records.schema import Job, Record
from dlstrata.records.secrets import Secrets
from dlstrata.runners.apptainer import script
from dlstrata.runners.apptainer.script import array, quote
from dlstrata.runners.interface import Session

SECRET = "DLSTRATA_SECRET_"
_IN_TURN = """\
if [[ -z ${SLURM_ARRAY_TASK_ID:-} && $count -gt 1 ]]; then # This is no job array, so they run in turn.
    for ((task = 0; task < count; task++)); do
        SLURM_ARRAY_TASK_ID=$task DLSTRATA_JOB_FOLDER=$folder bash -- "$0" || status=$?
        [ "${status:-0}" -le 128 ] || break
    done
    exit "${status:-0}"
fi
task=${SLURM_ARRAY_TASK_ID:-0}
[ "$task" -lt "$count" ] || { echo "dlstrata: This script has no task $task." >&2 && exit 2; }
"""


def variables(secrets: Secrets) -> dict[str, str]:
    """Return what the script takes from sbatch's environment, since it must not hold it."""
    common = {name: value for name, (_, value) in secrets.common.items()}
    return {SECRET + name: value for name, value in {**secrets.values, **common}.items()}


def write(
    record: Record,
    options: Sequence[str],
    session: Session,
    files: TaskFiles,
    apptainer: Path | None,
    secrets: Secrets,
) -> str:
    job = record.job
    assert job
    names = list(job.tasks[0].values)
    hidden = {value: SECRET + name for name, value in secrets.values.items()}
    whole = {a + b: f'{quote(a)}"${SECRET}{name}"' for name, (a, b) in secrets.common.items()}
    width = len(names) + 1
    # Each part becomes quoted text or a quoted variable, so no value is ever read as code.
    replaced = {f"{{{name}}}": f'"${{values[{n}]}}"' for n, name in enumerate(names, 1)}
    replaced |= {value: f'"${name}"' for value, name in hidden.items()}
    patterns = [
        *map(re.escape, sorted(hidden, key=len, reverse=True)),
        sweep.PLACEHOLDER.pattern.replace("([", "(?:["),
    ]
    splitter = re.compile(f"({'|'.join(patterns)})", re.ASCII)

    def words(text: str) -> str:
        if text in whole:
            return whole[text]
        parts = enumerate(splitter.split(text))
        return "".join((n % 2 and replaced.get(part)) or quote(part) for n, part in parts if part) or "''"

    environment = {**session.environment, journal.VARIABLE: journal.PATH}
    own = (
        f'"$root"{quote(source)} {quote(target)} {"ro" if ro else "rw"}' for source, target, ro in files.own
    )
    first = [f'"$record/tasks/$task.journal" {journal.PATH} rw', *own]
    # A printed script copies the project as it is by then, which `submit` has not seen.
    signs = shared_weights.SIGNS if job.is_by_hand and len(job.tasks) > 1 else ()
    return "".join(
        [
            "#!/bin/bash\n",
            *(f"#SBATCH {option}\n" for option in (f"--job-name={slurm.job_name(record.id)}", *options)),
            f"\n# dlstrata {record.dlstrata} wrote this script, which does not need it. Give it to sbatch.\n",
            *(f"# Set {name} first. It is a secret.\n" for name in variables(secrets)),
            _places(record, job),
            f"\n# A row holds a task's folder{''.join(f', and its {name}' for name in names)}.\n",
            array("tasks", (" ".join(map(quote, [one.name, *one.values.values()])) for one in job.tasks)),
            f"count={len(job.tasks)}\n{_IN_TURN}",
            f'values=("${{tasks[@]:task * {width}:{width}}}")\nroot=$folder/${{values[0]}}\n\n',
            script.settings(
                replace(session, folders=files.shared, environment=environment),
                Path(session.image),
                apptainer,
                words,
                first,
            ),
            array("secrets", variables(secrets)),
            array("rare_secrets", hidden.values()),
            array("copies", (f"{quote(str(source))} {quote(target)}" for source, target in files.copies)),
            array("left_out", map(quote, files.left_out)),
            array("never_copied", map(quote, NEVER_COPIED if job.is_by_hand else ())),
            array("signs_of_weights", (f"{quote(path)} {quote(head)}" for path, head in signs)),
            f"head_bytes={shared_weights.HEAD}\n",
            f"record_text={quote(' '.join(store.dumps(record).splitlines()) if job.is_by_hand else '')}\n\n",
            script.functions(),
            "\n",
            Path(__file__).with_name("job.sh").read_text(),
            "\nrun_task\n",
        ]
    )


def _places(record: Record, job: Job) -> str:
    if not job.is_by_hand:
        return f"folder={quote(job.folder)}\nrecord={quote(str(store.top() / record.id))}\n"
    top = quote(job.folder) if job.folder else "$PWD"
    return (
        "run=$(date +%Y%m%d-%H%M%S)-$$\n"
        '[ "${0##*/}" != slurm_script ] || run=${SLURM_ARRAY_JOB_ID:-$SLURM_JOB_ID}\n'
        f"folder={top}/{JOB_FOLDER}$run\n"
        "folder=${DLSTRATA_JOB_FOLDER:-$folder}\nrecord=$folder/record\n"
    )
