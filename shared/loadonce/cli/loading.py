"""The commands that change a table's rows."""

from typing import Annotated, Literal

import typer

from loadonce.cli import serving
from loadonce.cli.options import At, Database, Destination, Json, Source, Table, TableName, Variables, config_options
from loadonce.cli.output import finish_run, print_json, progress_bar
from loadonce.plain import plural

Patterns = Annotated[list[str], typer.Argument(metavar="FILE...", help="Names, paths or globs.", show_default=False)]


def run(
    source: Source,
    destination: Destination = None,
    database: Database = None,
    table: TableName = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Count the files to load, and change nothing.")] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Keep running, and load files as they arrive.")] = False,
    poll: serving.Poll = serving.POLL_SECONDS,
    variables: Variables = None,
    at: At = None,
    as_json: Json = False,
) -> None:
    """Load the files that are not in the table yet."""
    from loadonce.cli.running import NoTableError, load
    from loadonce.engine.references import definition_to_run, pipeline_to_run

    options = config_options(variables, at, database=database, table=table)
    if watch and dry_run:
        raise typer.BadParameter("it cannot go with --dry-run", param_hint="--watch")

    def keep_loading() -> None:
        watched = definition_to_run(source).with_variables(options.variables)
        serving.watch(watched, lambda: pipeline_to_run(source, destination, options), poll, as_json)

    try:
        load(
            source,
            destination,
            options=options,
            as_json=as_json,
            dry_run=dry_run,
            watch=keep_loading if watch else None,
        )
    except NoTableError:
        advice = "name the table to load into, as in: loadonce run drop/ lake/events"
        raise typer.BadParameter(advice, param_hint="TABLE") from None


def retry(
    table: Table,
    on_change: Annotated[
        Literal["replace", "append", "ignore"] | None, typer.Option(help="What to do with the held versions.")
    ] = None,
    widen: Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="First make this column text.")] = None,
    variables: Variables = None,
    at: At = None,
    as_json: Json = False,
) -> None:
    """Load failed files, rejected rows and held versions."""
    from loadonce.engine import mending
    from loadonce.engine.references import pipeline_to_mend

    with pipeline_to_mend(table, config_options(variables, at)) as pipeline, progress_bar() as progress:
        result = mending.retry(pipeline, progress, on_change=on_change, widen=widen or ())
    finish_run(result, as_json, table)


def reload(table: Table, patterns: Patterns, variables: Variables = None, at: At = None, as_json: Json = False) -> None:
    """Swap some files' rows for what the source holds now."""
    from loadonce.engine import mending
    from loadonce.engine.references import pipeline_to_mend

    with pipeline_to_mend(table, config_options(variables, at)) as pipeline, progress_bar() as progress:
        result = mending.reload(pipeline, patterns, progress)
    finish_run(result, as_json, table)


def unload(table: Table, patterns: Patterns, variables: Variables = None, as_json: Json = False) -> None:
    """Remove some files' rows, and keep those files out."""
    from loadonce.engine import mending
    from loadonce.engine.references import table_ledger

    with table_ledger(table, config_options(variables)) as ledger:
        result = mending.unload(ledger, patterns)
    if as_json:
        print_json(result)
    else:
        print(f"Removed {plural(result.rows_removed, 'row')} of {plural(result.files_unloaded, 'file')}.")
