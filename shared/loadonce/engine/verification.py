"""`verify`: compares the source, the manifest and the table, and mends what differs."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from loadonce.engine.discovery import add_listed_aliases, covers, listing
from loadonce.engine.ledger.transactions import Proposal, transact
from loadonce.engine.ledger.views import RESTORED, Ledger, View
from loadonce.engine.loading import rounds
from loadonce.engine.merging.committing import expected_rows, rebuild
from loadonce.engine.merging.history import MergeState
from loadonce.engine.pipeline import Pipeline
from loadonce.engine.planning import Noted, Planner, Rereads, Task
from loadonce.engine.results import Progress, RunResult
from loadonce.engine.running import run_pipeline
from loadonce.errors import ConfigError
from loadonce.model import SOURCE_FILE, SOURCE_VERSION, FileRecord, State
from loadonce.targets.base import Change
from loadonce.targets.lineage import count_by_lineage

Lineage = tuple[str, str]


class Finding(NamedTuple):
    file: str
    kind: str
    """`missing`, `restored`, `manifest`, `rows`, `held`, `failed`, `not_loaded`, `changed` or `gone`."""
    detail: str


@dataclass
class VerifyResult:
    files_checked: int = 0
    rows_checked: int = 0
    findings: list[Finding] = field(default_factory=list)
    repair: RunResult | None = None

    @property
    def is_sound(self) -> bool:
        """A file that is gone from the source is no fault: its rows stay."""
        return all(finding.kind == "gone" for finding in self.findings)


class _Count:
    """The rows of each file version: those that the table has, and those that it should."""

    def __init__(self, ledger: Ledger, view: View, loaded: list[FileRecord]) -> None:
        self.found: Counter[Lineage] = Counter()
        for rows in view.snapshot.scan([SOURCE_FILE, SOURCE_VERSION]) if view.receipt.id else ():
            self.found.update(count_by_lineage(rows))
        self.merge = MergeState.of(view)
        appended = Counter({record.lineage: record.rows for record in loaded})
        self.expected = expected_rows(ledger, view, self.merge) if self.merge else appended
        if self.merge and self.merge.has_other_rows:
            # Nothing says how many of the rows from before the first merge should be left.
            self.expected |= Counter({each: count for each, count in self.found.items() if each not in self.expected})
        self.off = sorted(each for each in {*self.found, *self.expected} if self.found[each] != self.expected[each])
        self.wrong = [record for record in loaded if self.found[record.lineage] != self.expected[record.lineage]]
        self.strays = [each for each in self.off if not self.expected[each]]


def verify(
    ledger: Ledger, pipeline: Pipeline | None, *, repair: bool = False, progress: Progress | None = None
) -> VerifyResult:
    """Without a pipeline, the source is left out. After a repair, the findings are those that remain."""
    if repair and pipeline is None:
        raise ConfigError("A repair reads the source again. Name the table's config in place of the table.")
    mended = _repair(pipeline, progress) if repair and pipeline else None
    view = ledger.existing()
    if missing := ledger.target.missing_files(forget=False):
        detail = "this Parquet file is gone, so the table cannot be read. Put it back, or `--repair` reloads its rows"
        return VerifyResult(
            findings=[Finding(f"{ledger.target.location}/{name}", "missing", detail) for name in missing]
        )
    records = _from_receipts(ledger, view)
    loaded = [record for record in records.values() if record.state == State.LOADED]
    count = _Count(ledger, view, loaded)
    findings = [*_manifest_findings(view, records)]
    if view.is_restored:
        findings.append(Finding(ledger.target.location, "restored", "the table was restored to an earlier version"))
    for each in count.off:
        detail = f"the table has {count.found[each]:,} rows of version {each[1]}, not {count.expected[each]:,}"
        findings.append(Finding(each[0], "rows", detail))
    troubled = (record for record in records.values() if record.state in (State.HELD, State.FAILED))
    findings += [Finding(each.key, each.state, each.error or "`retry --on-change` settles it") for each in troubled]
    findings += _source_findings(pipeline, view, loaded) if pipeline else []
    findings = [each._replace(file=pipeline.hide(each.file)) for each in findings] if pipeline else findings
    return VerifyResult(len(loaded), count.found.total(), findings, mended)


def _from_receipts(ledger: Ledger, view: View) -> dict[tuple[str, int], FileRecord]:
    records: dict[tuple[str, int], FileRecord] = {}
    for receipt in ledger.chain(view.receipt, 0):
        for record in receipt.body():
            records.setdefault((record.key, record.slot), record)
    return records


def _manifest_findings(view: View, records: dict[tuple[str, int], FileRecord]) -> Iterator[Finding]:
    indexed = {(record.key, record.slot): record for record in view.scan()}
    for place in sorted(records.keys() | indexed.keys()):
        known = indexed.get(place)
        if records.get(place) != known and not (known and known.sequence > view.receipt.sequence):
            yield Finding(place[0], "manifest", "the manifest differs from the table's receipts")


def _source_findings(pipeline: Pipeline, view: View, loaded: list[FileRecord]) -> Iterator[Finding]:
    known = {record.key for record in loaded}
    unlisted = set(known)
    planner = Planner(pipeline, view, "hold" if pipeline.config.mode == "append" else "supersede")
    for batch in rounds(listing(pipeline)):
        for key, step in zip(pipeline.keys_in(view, batch), planner.plan(batch), strict=True):
            unlisted -= {key, *(record.key for record in (step.records if isinstance(step, Noted) else ()))}
            if isinstance(step, Task) and key in known:
                yield Finding(key, "changed", "the source has other bytes than the table")
            elif isinstance(step, Task):
                yield Finding(key, "not_loaded", "it is in the source, but not in the table")
    for key in sorted(unlisted):
        if covers(pipeline, key):
            yield Finding(key, "gone", "it is no longer in the source; its rows stay")


def _repair(pipeline: Pipeline, progress: Progress | None) -> RunResult:
    ledger = pipeline.ledger
    view = ledger.existing()
    # Only if need be, since a reset makes the commands that are reading it start again.
    if any(_manifest_findings(view, _from_receipts(ledger, view))):
        ledger.manifest.reset(ledger.manifest.cursor(), view.snapshot.table_id)
    # From here on, their rows are like those that were deleted by hand.
    ledger.target.missing_files(forget=True)
    ledger.is_repairing = True
    try:
        begun = transact(ledger, lambda view: _begin_repair(ledger, view))
        add_listed_aliases(pipeline)
        result = run_pipeline(pipeline, progress, again=_reloadable(pipeline, ledger.existing()))
        ended = transact(ledger, lambda view: _accept_losses(ledger, view, result))
    finally:
        ledger.is_repairing = False
    result.commits += bool(begun) + bool(ended)
    return result


def _count(ledger: Ledger, view: View) -> _Count:
    return _Count(ledger, view, list(view.scan(state=State.LOADED)))


def _begin_repair(ledger: Ledger, view: View) -> Proposal | None:
    """Any commit hides a restore from later checks, so the first one keeps it on record."""
    carried = {RESTORED: view.is_restored}
    if state := MergeState.of(view):
        count = _count(ledger, view)
        if count.off:
            proposal = rebuild(ledger, view, state, count.strays)
            return replace(proposal, carried=proposal.carried | carried)
    return Proposal("repair", carried=carried) if view.is_restored else None


def _reloadable(pipeline: Pipeline, view: View) -> Rereads:
    """The keys whose rows are off and whose loaded version is still in the source."""
    wrong = _count(pipeline.ledger, view).wrong
    history = view.history({record.key for record in wrong})
    seen = {record.key: record.seen for record in wrong if record == history[record.key][-1]}
    return Rereads(key for file in listing(pipeline) if seen.get(key := pipeline.key(file)) == file.version)


def _accept_losses(ledger: Ledger, view: View, result: RunResult) -> Proposal | None:
    count = _count(ledger, view)
    wrong = [] if count.merge else count.wrong
    result.notes += [f"The rows of {each.key} are off, and that version is no longer in the source." for each in wrong]
    # An older version's rows stay if they are all that is left of a file.
    damaged = {record.lineage[0] for record in wrong}
    drops = [(file, version) for file, version in count.strays if file not in damaged]
    if not (wrong or drops or view.is_restored):
        return None
    records = [record._replace(rows=count.found[record.lineage]) for record in wrong]
    return Proposal("repair", Change(view.schema, drops=drops), records, carried={RESTORED: False})
