"""`invoke runs`."""

from invoke.context import Context

from dlstrata.cli.options import task
from dlstrata.cli.output import console
from dlstrata.cli.running import running
from dlstrata.errors import BadInput

_LATEST = 30


@task
def runs(
    c: Context, show: str | None = None, project: str | None = None, all: bool = False, json: bool = False
) -> None:
    """List the runs, local and submitted, or show one as a page for a reviewer."""
    with running(c) as progress:
        from dlstrata.cli.output import record_page, run_list
        from dlstrata.cluster import standings

        if show is not None:
            if project is not None or all:
                raise BadInput("--show names one run. Leave out --project and --all.")
            standing, index = standings.named(show)
            if json:
                console.print_json({"schema": 1, **standing.to_json(index)})
            else:
                console.show(record_page.render(standing, index))
                for known in standing.explain(index):
                    progress.note(f"\n{known}")
            return
        found, is_all = standings.latest(project, None if all or json else _LATEST, progress)
        if json:
            console.print_json({"schema": 1, "runs": [one.summary() for one in found]})
        elif found:
            console.print_table(run_list.table(found))
        else:
            console.show("There are no runs yet.")
        if not is_all:
            progress.note(f"These are the latest {_LATEST}. --all lists the others too.")
