"""The commands for saved pipelines."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from loadonce.cli import reports
from loadonce.cli.options import At, Database, Json, TableName, Variables, config_options
from loadonce.cli.output import print_json, print_json_list, print_table, printable

if TYPE_CHECKING:
    from loadonce.engine.operations.control import Operations
    from loadonce.engine.operations.definitions import Definition

app = typer.Typer(help="Save pipelines, and see their runs.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(metavar="NAME", help="The pipeline's name.", show_default=False)]
Config = Annotated[str, typer.Argument(metavar="CONFIG", help="A config file.", show_default=False)]
Cron = Annotated[str | None, typer.Option(help="Five cron fields, @hourly, @daily, @weekly or @monthly.")]
Zone = Annotated[str | None, typer.Option("--timezone", "-t", help="The zone of the cron and of dates. Default: UTC.")]
Delay = Annotated[str | None, typer.Option("--delay", "-D", help="Start this much later: seconds, 30m, 6h or 1d.")]
Expect = Annotated[str | None, typer.Option(metavar="DURATION", help="Report it when no file comes for this long.")]
Watch = Annotated[bool | None, typer.Option(help="Load files as they arrive. Default: if there is no cron.")]
TimeColumn = Annotated[str | None, typer.Option(metavar="COLUMN", help="Partition the table by this column's day.")]


def operations() -> "Operations":
    from loadonce.engine.operations.control import Operations

    return Operations()


@app.command()
def create(
    name: Name,
    config: Annotated[str, typer.Argument(metavar="SOURCE", help="A config, or a folder, glob or URL.")],
    cron: Cron = None,
    timezone: Zone = None,
    delay: Delay = None,
    expect_every: Expect = None,
    watch: Watch = None,
    database: Database = None,
    table: TableName = None,
    time_column: TimeColumn = None,
    variables: Variables = None,
) -> None:
    """Save a copy of a config under a name."""
    options = config_options(variables, database=database, table=table, time_column=time_column)
    schedule = _given(cron=cron, timezone=timezone, delay=delay, expect_every=expect_every, watch=watch)
    text = _text_of(config)
    _tell(operations().save(name, text, label=config, out=options.out, schedule=schedule, variables=options.variables))


@app.command()
def update(
    name: Name,
    config: Annotated[str | None, typer.Argument(metavar="[SOURCE]", help="A new config.")] = None,
    new_name: Annotated[str | None, typer.Option("--name", help="A new name.")] = None,
    cron: Cron = None,
    timezone: Zone = None,
    delay: Delay = None,
    expect_every: Expect = None,
    watch: Watch = None,
    database: Database = None,
    table: TableName = None,
    time_column: TimeColumn = None,
    variables: Variables = None,
) -> None:
    """Change a saved pipeline. '' removes a setting of its schedule."""
    options = config_options(variables, database=database, table=table, time_column=time_column)
    schedule = _given(cron=cron, timezone=timezone, delay=delay, expect_every=expect_every, watch=watch)
    settings = {"text": _text_of(config), "label": config} if config else {}
    settings |= _given(new_name=new_name, out=options.out, schedule=schedule, variables=options.variables)
    _tell(operations().update(name, **settings))


@app.command("list")
def list_all(as_json: Json = False) -> None:
    """List the pipelines with their health."""
    found = operations().overviews()
    if as_json:
        print_json_list(each.report() for each in found)
        return
    rows = (
        (
            each.name,
            each.health,
            reports.timing(each),
            reports.when(each.last_run.started if each.last_run else None, each.schedule.zone),
            reports.when(each.next_run, each.schedule.zone),
            each.status.table if each.status else each.error,
        )
        for each in found
    )
    print_table(("name", "health", "runs", "last run", "next run", "table"), rows)
    for each in [each for each in found if each.schedule.cron or each.is_watched][:1]:
        reports.note_scheduler(each)


@app.command()
def show(name: Name, as_json: Json = False) -> None:
    """Show a pipeline and its config, without its secrets."""
    found, text = operations().overview(name), operations().yaml(name)
    if as_json:
        print_json({**found.report(), "config": text})
    else:
        reports.print_overview(found)
        print("", *map(printable, text.splitlines()), sep="\n")


@app.command()
def history(
    name: Name,
    run_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Show this run with its log.")] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many runs to show.")] = 20,
    as_json: Json = False,
) -> None:
    """List a pipeline's runs, newest first."""
    if run_id:
        show_run(run_id, as_json)
    elif as_json:
        print_json_list(run.report() for run in operations().history(name, limit))
    else:
        reports.print_history(operations().history(name, limit))


def show_run(run_id: Annotated[str, typer.Argument(metavar="ID")], as_json: Json = False) -> None:
    """Show a run with its log."""
    found = operations().run(run_id)
    if as_json:
        print_json(found.report())
    else:
        reports.print_run(found)


@app.command()
def run(name: Name, database: Database = None, table: TableName = None, at: At = None, as_json: Json = False) -> None:
    """Run a pipeline now, in this process."""
    from loadonce.cli.running import run_recorded

    run_recorded(
        operations().catalog.definition(name), config_options(None, at, database=database, table=table), as_json
    )


@app.command()
def pause(name: Name) -> None:
    """Stop a pipeline from running by itself."""
    operations().pause(name)
    print(printable(f"Paused {name}."))


@app.command()
def resume(
    name: Name,
    skip_missed: Annotated[bool, typer.Option("--skip-missed", help="Do not catch up on the times it missed.")] = False,
) -> None:
    """Let a paused pipeline run again."""
    operations().resume(name, skip_missed=skip_missed)
    print(printable(f"Resumed {name}."))


@app.command()
def delete(name: Name) -> None:
    """Delete a saved pipeline and its history. Its table stays."""
    operations().delete(name)
    print(printable(f"Deleted {name}. Its table is untouched."))


def _given(**values: Any) -> dict[str, Any]:
    return {name: None if value == "" else value for name, value in values.items() if value is not None}


def _text_of(source: str) -> str:
    from loadonce.config.loading import is_config_path, read_config_text
    from loadonce.engine.operations.definitions import text_for_source

    return read_config_text(source) if is_config_path(source) else text_for_source(source)


def _tell(definition: "Definition") -> None:
    from loadonce.engine.operations.health import overview
    from loadonce.registry import open_registry

    found = overview(definition, with_table=False)
    upcoming = f" The next run is at {reports.when(found.next_run, found.schedule.zone)}." if found.next_run else ""
    print(printable(f"Saved {found.name}. It runs {reports.timing(found)}.{upcoming}"))
    if definition.is_local and open_registry().is_shared:
        reports.note("Its files or its table are on this machine, so the Function app cannot run it.")
    reports.note_scheduler(found)
