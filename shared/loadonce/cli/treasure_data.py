"""Treasure Data's `td` commands, as other names for ours."""

from collections.abc import Callable
from typing import Annotated, Any

import typer

from loadonce.cli import guessing, schedules
from loadonce.cli.options import Database, Json, TableName, config_options
from loadonce.cli.output import printable
from loadonce.cli.schedules import Config, Delay, Name, TimeColumn, Zone
from loadonce.errors import ConfigError

Wait = Annotated[bool, typer.Option("--wait", "-w", help="Accepted; the command always waits.")]
DatabaseArgument = Annotated[str, typer.Argument(metavar="DATABASE")]
TableArgument = Annotated[str, typer.Argument(metavar="TABLE")]


def guess(
    config: Config,
    out: Annotated[str, typer.Option("--out", "-o", metavar="FILE", help="Write the config here.")] = "config.yml",
    plugins: Annotated[str | None, typer.Option("--guess", "-g", help="Accepted; every guess is tried.")] = None,
) -> None:
    """As `guess`."""
    guessing.guess(config, out)


def issue(
    config: Config,
    database: Database = None,
    table: TableName = None,
    time_column: TimeColumn = None,
    wait: Wait = False,
    auto_create_table: Annotated[bool, typer.Option("--auto-create-table", help="Accepted; it always is.")] = False,
    as_json: Json = False,
) -> None:
    """As `run`, with an id for `job`."""
    from loadonce.cli.running import run_recorded
    from loadonce.engine.operations.definitions import from_file

    options = config_options(database=database, table=table, time_column=time_column)
    run_recorded(from_file(config), options, as_json)


def create(
    name: Name,
    cron: Annotated[str, typer.Argument(metavar="CRON")],
    database: DatabaseArgument,
    table: TableArgument,
    config: Config,
    time_column: TimeColumn = None,
    timezone: Zone = None,
    delay: Delay = None,
) -> None:
    """As `schedule create`. With '' for CRON, it runs only when started."""
    watch = None if cron else False
    schedules.create(name, config, cron, timezone, delay, None, watch, database, table, time_column)


def update(
    name: Name,
    config: Annotated[str | None, typer.Argument(metavar="[CONFIG]")] = None,
    new_name: Annotated[str | None, typer.Option("--newname", "-n")] = None,
    database: Annotated[str | None, typer.Option("--database", "-d")] = None,
    table: Annotated[str | None, typer.Option("--table", "-t")] = None,
    cron: Annotated[str | None, typer.Option("--schedule", "-s")] = None,
    timezone: Annotated[str | None, typer.Option("--timezone", "-z")] = None,
    delay: Delay = None,
    time_column: Annotated[str | None, typer.Option("--time-column", "-T")] = None,
    config_option: Annotated[str | None, typer.Option("--config", "-c")] = None,
    config_diff: Annotated[str | None, typer.Option(metavar="FILE", help="Holds in.last_path, to start after.")] = None,
) -> None:
    """As `schedule update`."""
    from loadonce.config.loading import read_config_text

    if config_diff:
        # With the new config, so that no run sees one without the other.
        given = config_option or config
        settings = {"text": read_config_text(given), "label": given} if given else {}
        schedules.operations().update(name, source=_starting_point(config_diff), **settings)
        config = config_option = None
    watch = False if cron == "" else None
    schedules.update(
        name, config_option or config, new_name, cron, timezone, delay, None, watch, database, table, time_column
    )


def run(
    name: Name,
    time: Annotated[str | None, typer.Argument(metavar="[TIME]", help="The scheduled time.")] = None,
    wait: Wait = False,
    as_json: Json = False,
) -> None:
    """As `schedule run`."""
    schedules.run(name, at=time, as_json=as_json)


def create_database(database: DatabaseArgument) -> None:
    """Check the name. A database is a folder that comes with its first table."""
    print(printable(f"The tables of {database} will be in {_location(database, database).rpartition('/')[0]}"))


def create_table(database: DatabaseArgument, table: TableArgument) -> None:
    """Check the names. A table is made by its first load, which gives it its columns and partitions."""
    print(printable(f"The table {database}.{table} will be made by its first load, at {_location(database, table)}"))


def _starting_point(path: str) -> dict[str, Any]:
    from loadonce.config.loading import read_config_text
    from loadonce.config.templates import unexpanded

    diff = unexpanded(read_config_text(path), liquid=False)
    source = diff.get("in") if isinstance(diff, dict) else None
    if not (isinstance(source, dict) and source and source.keys() <= {"last_path", "last_modified_time"}):
        raise ConfigError(f"{path} must hold `in` with last_path or last_modified_time, and no other key there.")
    return source


def _location(database: str, table: str) -> str:
    from loadonce.config.loading import build_config
    from loadonce.config.outputs import in_warehouse

    build_config({"in": {"type": "file", "path": "."}, "out": {"database": database, "table": table}}, "the name")
    return in_warehouse(database, table).partition("?")[0]


COMMANDS: dict[str, Callable[..., None]] = {
    "connector:guess": guess,
    "connector:preview": guessing.preview,
    "connector:issue": issue,
    "connector:create": create,
    "connector:update": update,
    "connector:run": run,
    "connector:list": schedules.list_all,
    "connector:show": schedules.show,
    "connector:history": schedules.history,
    "connector:delete": schedules.delete,
    "database:create": create_database,
    "db:create": create_database,
    "table:create": create_table,
    "job": schedules.show_run,
    "job:show": schedules.show_run,
}
