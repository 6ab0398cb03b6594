"""Puts the commands together."""

from copy import copy
from typing import Annotated

import typer

from loadonce.cli import (
    backfill,
    exporting,
    guessing,
    inspecting,
    loading,
    manifest,
    schedules,
    serving,
    smoke,
    treasure_data,
    upkeep,
    worker,
)

app = typer.Typer(
    help="Load files into tables exactly once.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for _command in (
    loading.run,
    guessing.guess,
    guessing.preview,
    inspecting.query,
    inspecting.status,
    inspecting.files,
    inspecting.rejects,
    loading.retry,
    loading.reload,
    loading.unload,
    backfill.backfill,
    exporting.export,
    upkeep.verify,
    upkeep.maintain,
    serving.serve,
    worker.worker,
    smoke.smoke,
):
    app.command()(_command)
for _name, _alias in treasure_data.COMMANDS.items():
    app.command(_name, hidden=True)(_alias)
app.add_typer(schedules.app, name="schedule")
app.add_typer(manifest.app, name="manifest")


def for_command(name: list[str]) -> typer.Typer:
    """Typer prepares every command that it has, so it is given only the named one, if that is among them."""
    own = [each for each in app.registered_commands if [each.name or getattr(each.callback, "__name__", "")] == name]
    if not own:
        return app
    narrow = copy(app)
    narrow.registered_commands, narrow.registered_groups = own, []
    return narrow


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version

        print(f"loadonce {version('loadonce')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass
