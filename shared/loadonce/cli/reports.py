"""Prints pipelines and runs."""

import sys
from collections.abc import Mapping
from datetime import UTC, datetime, tzinfo
from typing import TYPE_CHECKING

from loadonce.cli.output import print_json, print_problems, print_table, printable
from loadonce.plain import plural, summary

if TYPE_CHECKING:
    from loadonce.engine.inspection import Status
    from loadonce.engine.operations.health import Overview
    from loadonce.engine.operations.runs import Run


def note(text: str) -> None:
    print(printable(f"note: {text}"), file=sys.stderr)


def when(time: datetime | None, zone: tzinfo | None, otherwise: str = "") -> str:
    return time.astimezone(zone or UTC).isoformat(" ", "seconds") if time else otherwise


def print_facts(facts: Mapping[str, object]) -> None:
    for label, value in facts.items():
        if value:
            print(f"{label:<13}{printable(value)}")


def table_facts(status: "Status", zone: tzinfo = UTC) -> dict[str, object]:
    age = f", the oldest for {status.oldest_waiting_seconds:,.0f} s" if status.files_waiting else ""
    mend = "; once the cause is mended, run `loadonce retry`" if status.files_failed else ""
    return {
        "Table": status.table,
        "Loaded": f"{plural(status.files_loaded, 'file')}, {plural(status.rows_loaded, 'row')}",
        "Waiting": plural(status.files_waiting, "file") + age,
        "Held": plural(status.files_held, "file"),
        "Failed": plural(status.files_failed, "file") + mend,
        "Rejected": plural(status.rows_rejected, "row"),
        "Last commit": when(status.last_commit, zone, "never"),
    }


def timing(found: "Overview") -> str:
    schedule = found.schedule
    delay = f", {schedule.delay:,} s later" if schedule.delay else ""
    parts = [schedule.cron and f"{schedule.cron} ({schedule.zone}{delay})", found.is_watched and "as files arrive"]
    return " and ".join(part for part in parts if isinstance(part, str)) or "only when started"


def print_overview(found: "Overview") -> None:
    zone = found.schedule.zone
    last, is_named = found.last_run, found.origin != "file"
    if is_named:
        print_facts({"Pipeline": found.name, "Health": found.health, "Runs": timing(found)})
        print_facts({"Next run": when(found.next_run, zone)})
        print_facts(
            {"Last run": last and f"{when(last.started, zone)} {last.status} (id {last.id}) {last.error}".strip()}
        )
    print_facts(table_facts(found.status, zone) if found.status else {"Error": found.error})
    if found.schedule.expect_every:
        verdict = "OVERDUE" if found.is_overdue else "on time"
        print_facts({"Delivery": f"{verdict}; last {when(found.last_delivery, zone, 'never')}"})
    print_facts({"No file for": ", ".join(when(time, zone) for time in found.times_without_files)})
    if failed := found.times_failed:
        print_facts({"To catch up": f"{plural(len(failed), 'failed time')}, from {when(failed[0], zone)}"})
    if is_named:
        note_scheduler(found)


def note_scheduler(found: "Overview") -> None:
    from loadonce.engine.operations.health import NO_SCHEDULER

    if not found.is_scheduler_running and (found.schedule.cron or found.is_watched):
        note(NO_SCHEDULER)


def print_history(runs: list["Run"]) -> None:
    header = "id", "status", "by", "scheduled", "files", "rows", "rejected", "started", "seconds", "table"
    rows = (
        (
            *(
                run.id,
                run.status,
                run.trigger if run.action == "load" else run.action,
                when(run.scheduled, run.scheduled.tzinfo),
            ),
            *(run.result.files_loaded, run.result.rows_loaded, run.result.rows_rejected),
            *(when(run.started, run.scheduled.tzinfo), "" if run.seconds is None else run.seconds, run.table),
        )
        for run in runs
    )
    print_table(header, rows)


def print_run(run: "Run") -> None:
    steps = run.backfill and f"{run.backfill.steps_done:,} of {run.backfill.steps:,}"
    print_facts({"Run": run.id, "Pipeline": run.pipeline, "Status": run.status, "Table": run.table, "Steps": steps})
    print_facts(
        {
            "Scheduled": when(run.scheduled, run.scheduled.tzinfo),
            "Started": when(run.started, run.scheduled.tzinfo),
            "Seconds": run.seconds,
        }
    )
    print_facts({"Result": summary(run.result), "Error": run.error})
    print("", *map(printable, run.log), sep="\n")


def finish(run: "Run", as_json: bool) -> None:
    """End the command as the run ended."""
    print_problems(run.result, run.table if run.out else run.pipeline)
    if as_json:
        print_json(run.report(with_log=False))
    elif not run.error:
        print(f"{summary(run.result)} Run id: {run.id}")
    if run.error:
        print("error:", "\n".join(map(printable, run.error.splitlines())), file=sys.stderr)
    sys.exit(run.exit_status or 0)
