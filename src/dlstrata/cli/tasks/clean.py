"""`invoke clean`."""

import os
from pathlib import Path

from invoke.context import Context

from dlstrata import amounts
from dlstrata.cli.options import task
from dlstrata.cli.output.console import print_json, show
from dlstrata.cli.running import running
from dlstrata.errors import BadInput


@task
def clean(
    c: Context,
    downloads: bool = False,
    dry_run: bool = False,
    json: bool = False,
    results: str | None = None,
    project: str | None = None,
    older_than: str | None = None,
) -> None:
    """Remove the images, containers and build cache that dlstrata made, and nothing else."""
    with running(c, has_dry_run=True) as progress:
        from dlstrata.build import clean as cleaning
        from dlstrata.cli.output import cleaned
        from dlstrata.engine import connect
        from dlstrata.running import clean_results

        dry_run = dry_run or c.config.run.dry
        is_partial = project is not None or older_than is not None
        if results is not None and (downloads or is_partial):
            other = "--downloads" if downloads else "--older-than" if project is None else "--project"
            raise BadInput(f"--results removes one project's files and nothing else. Leave out {other}.")
        if downloads and is_partial:
            raise BadInput(
                "--downloads empties the whole store, whatever --project or --older-than says. Leave it out."
            )
        if project == "":
            raise BadInput("--project is empty. Name a project's folder.")
        age = None if older_than is None else amounts.age(older_than, "--older-than")
        folder = None if project is None else Path(os.path.realpath(os.path.expanduser(project)))  # noqa: PTH111
        with connect() as engine:
            if results is not None:
                done = clean_results.remove(engine, results, dry_run, progress)
            elif is_partial:
                done = cleaning.clean_some(engine, folder, age, dry_run)
            else:
                if not dry_run:
                    clean_results.rescue_all(engine, progress)
                done = cleaning.clean(engine, downloads, dry_run)
        if json:
            print_json(cleaned.document(done, dry_run))
        else:
            show(cleaned.text(done, dry_run))
