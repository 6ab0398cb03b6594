"""What `run` does once its arguments are known. It needs no Typer, so a plain `run` starts without it."""

from collections.abc import Callable

from loadonce.cli import reports
from loadonce.cli.output import finish_run, progress_bar
from loadonce.engine.operations.definitions import NO_OPTIONS, Definition, Options
from loadonce.engine.references import named_pipeline, pipeline_to_run
from loadonce.engine.running import run_pipeline


class NoTableError(Exception):
    """A bare source came without a table. Nothing has been done."""


def load(
    source: str,
    destination: str | None = None,
    *,
    options: Options = NO_OPTIONS,
    as_json: bool = False,
    dry_run: bool = False,
    watch: Callable[[], None] | None = None,
) -> None:
    if not (watch or dry_run or destination) and (definition := named_pipeline(source)):
        run_recorded(definition, options, as_json)
    with pipeline_to_run(source, destination, options) as pipeline:
        if pipeline.bare_source is not None and not (destination or options.out.get("table")):
            raise NoTableError
        if watch:
            watch()
            return
        with progress_bar() as progress:
            result = run_pipeline(pipeline, progress, dry_run=dry_run)
        if not (result.files_loaded or result.files_skipped or result.problems or result.notes):
            places = pipeline.places_shown
            result.notes.append(f"No file matches, under {places}. If you expected some, check the path and pattern.")
    finish_run(result, as_json, destination or source, dry_run=dry_run)


def run_recorded(definition: Definition, options: Options, as_json: bool) -> None:
    """Ends the command."""
    from loadonce.engine.operations.control import Operations, new_run

    definition = definition.with_variables(options.variables)
    with progress_bar() as progress:
        done = Operations().run_here(definition, new_run(definition, "command", options), progress)
    reports.finish(done, as_json)
