"""Ends a run: gives it its status, and tells the logs, the pipeline's state and the webhook."""

from dataclasses import replace

import xxhash

from loadonce import clock
from loadonce.config.pipeline import PipelineConfig
from loadonce.engine import log
from loadonce.engine.operations import runs, states, webhook
from loadonce.engine.operations.runs import Run, Status
from loadonce.engine.results import RunResult
from loadonce.plain import summary

LOG_LINES_MAX = 200
_LINE_LENGTH_MAX = 600
_DAYS_KEPT = 31
_GAPS_MAX = 100
_OWED_MAX = 20_000
_ERROR = "error "
RETRY_HINT = "Once the cause is mended, `loadonce retry` reads failed files again."


def digest(*facts: object) -> str:
    return xxhash.xxh3_64_hexdigest(repr(facts).encode(errors="replace"))


def digest_of_config(config: PipelineConfig) -> str:
    return digest(config.model_dump_json(exclude={"schedule", "exec"}))


def choice_of_files(config: PipelineConfig) -> str:
    return digest(config.source.model_dump_json(exclude={"parser"}))


def line(text: str) -> str:
    return f"{runs.now():%Y-%m-%d %H:%M:%S}Z {_storable(text)}"


def ended(run: Run, result: RunResult, error: str = "") -> Run:
    status: Status = "success"
    if error or not result.is_complete:
        status = "failed" if error else "incomplete"
    elif run.is_by_schedule and not result.files_loaded:
        status = "no_files"
    problems = [each._replace(file=_storable(each.file), reason=_storable(each.reason)) for each in result.problems]
    result = replace(result, problems=problems, notes=list(map(_storable, result.notes[:LOG_LINES_MAX])))
    lines = [f"{state}: {file}: {reason}" for file, state, reason in problems]
    lines += [RETRY_HINT] * bool(result.files_failed)
    lines += [f"note: {note}" for note in result.notes]
    lines.append(f"error: {error}" if error else summary(result))
    lines = [*run.log, *map(line, lines)][-LOG_LINES_MAX:]
    return replace(run, status=status, result=result, error=_storable(error, 2000), finished=runs.now(), log=lines)


def trouble_of(run: Run, choice: str = "") -> str:
    """Empty if all is in. The same for as long as the same things are wrong."""
    if run.error:
        return _ERROR + digest(run.error, choice)
    return digest(sorted(run.result.problems), run.result.rows_rejected and run.id) if run.exit_status else ""


def is_news(run: Run, state: states.State | None, choice: str = "") -> bool:
    """Whether the run tells of new trouble, or of its end."""
    trouble, known = trouble_of(run, choice), state.trouble if state else ""
    # An arrival sees only its own files, so it cannot tell that a held or failed one is mended.
    return trouble != known and bool(trouble or run.trigger != "arrival" or known.startswith(_ERROR))


def announce(run: Run, choice: str = "") -> None:
    """`choice` stands for the files that a config with dates in it chose."""
    result, trouble = run.result, trouble_of(run, choice)
    counts = {name: value for name, value in vars(result).items() if isinstance(value, int)}
    facts = {"pipeline": run.pipeline, "run": run.id, "status": run.status, "table": run.table, **counts}
    log.info(log.RUN_FINISHED, **facts, trigger=run.trigger, scheduled=run.scheduled.isoformat(), seconds=run.seconds)
    if run.error:
        log.warning(log.RUN_FAILED, pipeline=run.pipeline, run=run.id, reason=run.error)
    is_new = False

    def noted(state: states.State) -> states.State:
        nonlocal is_new
        is_new = is_news(run, state, choice)
        state = replace(state, trouble=trouble) if is_new else state
        # A load into another table says nothing of this pipeline's own.
        return state if run.out else _with_debts(_with_delivery(state, run, choice), run, choice)

    states.change(run.pipeline, noted)
    if trouble and is_new:
        cause = run.error or " ".join([summary(result), *(f"{f}: {why}" for f, _, why in result.problems[:1])])
        cause += f" {RETRY_HINT}" * bool(result.files_failed)
        event = log.RUN_FAILED if run.error else "run_incomplete"
        webhook.notify(event, f"loadonce: {run.pipeline}: {cause}", **facts, error=run.error)


def _with_debts(state: states.State, run: Run, choice: str) -> states.State:
    others = [time for time in state.owed if time.timestamp() != run.scheduled.timestamp()]
    if run.error:
        # One that fails again goes last, so that it holds up no other.
        return replace(state, owed=[*others, run.scheduled][-_OWED_MAX:]) if run.is_by_schedule else state
    if run.action != "load" or run.trigger == "arrival":
        return state
    # With no dates in the config, any run takes every file.
    return replace(state, owed=others if choice else [])


def _with_delivery(state: states.State, run: Run, choice: str) -> states.State:
    result, scheduled = run.result, run.scheduled.timestamp()
    gaps = {key: time for key, time in state.gaps.items() if (runs.now() - time).days < _DAYS_KEPT}
    has_files = result.files_loaded or result.files_skipped or result.files_held or result.files_failed
    if has_files:
        gaps.pop(choice, None)
    elif choice and run.trigger == "schedule":
        gaps.setdefault(choice, run.scheduled)
    delivered = state.delivered
    if run.action == "load" and (
        result.files_loaded or (choice and has_files and run.is_by_schedule and state.has_cron)
    ):
        # A dated file belongs to its day, however late it is loaded.
        delivered = max(delivered or 0, scheduled if choice else clock.now())
    checked = max(state.checked or 0, scheduled) if run.trigger == "schedule" else state.checked
    today = runs.now().date()
    days = {day: sums for day, sums in state.days.items() if (today - day).days < _DAYS_KEPT}
    if result.files_loaded:
        rows, files = days.get(today, (0, 0))
        days[today] = rows + result.rows_loaded, files + result.files_loaded
    return replace(state, days=days, gaps=dict(list(gaps.items())[-_GAPS_MAX:]), delivered=delivered, checked=checked)


def _storable(text: str, length_max: int = _LINE_LENGTH_MAX) -> str:
    return text[:length_max].encode(errors="backslashreplace").decode()
