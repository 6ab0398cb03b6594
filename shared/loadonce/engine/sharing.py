"""A replace that several workers stage, each a part, and that one then commits whole.

Its documents are written once, under `_loadonce/scratch/`. Whoever concludes it commits or condemns the same
parcel id, so a repeat or a stalled worker can neither commit it twice nor delete what another has committed.
"""

import json
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import pyarrow as pa

from loadonce import clock
from loadonce.engine.agreement import NEVER_AGREED, PASSES_MAX, agree
from loadonce.engine.ledger.documents import SCRATCH, Namer, Parcel, owner_of
from loadonce.engine.ledger.views import View
from loadonce.engine.pipeline import Pipeline
from loadonce.engine.planning import Task
from loadonce.engine.reading import NO_COLUMNS, Schemas
from loadonce.engine.replacing import Swap
from loadonce.engine.results import Progress
from loadonce.engine.staging.inputs import Reading
from loadonce.engine.staging.rounds import empty_parcel
from loadonce.errors import ConfigError, FileChangedError, FileUnavailableError, LoadonceError
from loadonce.model import FileInfo
from loadonce.storage.vault import Vault

Pages = dict[str, list[FileInfo]]
"""The files of each part that is still to be staged, by the part's name."""


class _Part(NamedTuple):
    name: str
    parcel: Parcel
    readings: list[Reading]
    lacks_columns: bool
    """It cannot be staged until the columns of the other parts are known."""


@dataclass(frozen=True)
class SharedSwap:
    """One pass over some of the parts. Another follows if they disagree on a column's type."""

    name: str
    base: Parcel
    """Has the swap's id and base, and the columns that the parts of this pass start from."""
    records: str
    """Names the document with the records that the swap retires."""
    parts: list[str]
    passes: int = 0

    @classmethod
    def begin(cls, vault: Vault, base: Parcel, pages: list[list[FileInfo]]) -> tuple[Self, Pages]:
        todo = {_fresh_name(base): files for files in pages}
        shared = cls(_fresh_name(base), replace(base, records=[]), _fresh_name(base), list(todo))
        _put(vault, shared.records, base, {})
        return shared._saved(vault), todo

    @classmethod
    def find(cls, vault: Vault, name: str) -> Self | None:
        return cls(name, found[0], **found[1]) if (found := _get(vault, name)) else None

    def stage(self, pipeline: Pipeline, part: str, files: list[FileInfo]) -> None:
        vault, view = pipeline.ledger.target.vault, pipeline.ledger.writable()
        if not self._is_open(pipeline, view) or vault.get(part):
            return
        start, lacks_columns = self._start, False
        keyed = {pipeline.key(file): file for file in files}
        try:
            parcel, readings = Swap(pipeline).stage(view, keyed, Progress(), start)
        except ConfigError:
            # With the other parts' columns given, or with none to give, it is a real mistake.
            if start.output or (self.passes and not start.parsed):
                raise
            parcel, lacks_columns = empty_parcel(pipeline, view), True
            readings = [Reading(Task(key, file)) for key, file in keyed.items()]
        # Of two workers with the same part the first wins, and upkeep removes the other's files.
        _put(vault, part, parcel, {"readings": list(map(_encoded, readings)), "lacks_columns": lacks_columns})

    def conclude(self, pipeline: Pipeline, swap: Swap) -> bool | tuple[Self, Pages]:
        """True if it is over, False if it has to start again, or else the next pass."""
        vault, view = pipeline.ledger.target.vault, pipeline.ledger.writable()
        parts = [part for name in self.parts if (part := _read_part(vault, name))]
        readings, retiring = [each for part in parts for each in part.readings], _get(vault, self.records)
        parcel = replace(
            self.base,
            files=[file for part in parts for file in part.parcel.files],
            attachments=[name for part in parts for name in part.parcel.attachments],
        )
        if not retiring or len(parts) < len(self.parts) or not self._is_open(pipeline, view):
            swap.condemn(parcel)
            return self._ended(vault, is_over=False)
        schemas, stale = _agreed(self._start.parsed, parts)
        if stale and all(reading.is_good for reading in readings):
            return self._next_pass(vault, schemas, stale)
        parcel.schema, parcel.parsed_schema = schemas.output, schemas.parsed if pipeline.config.filters else None
        parcel.partition_by = parts[0].parcel.partition_by
        parcel.records = [record for part in parts for record in part.parcel.records]
        is_over = swap.conclude(view, parcel, readings, retiring[0].records, {part.parcel.id for part in parts})
        return self._ended(vault, is_over=is_over)

    @property
    def _start(self) -> Schemas:
        return Schemas(self.base.parsed_schema or NO_COLUMNS.parsed, self.base.schema)

    def _is_open(self, pipeline: Pipeline, view: View) -> bool:
        """Only saves work: the commit checks its base again."""
        base = self.base
        return base.table_id == view.snapshot.table_id and not any(
            receipt.keys or receipt.action == "widen" or base.id in receipt.condemned
            for receipt in pipeline.ledger.chain(view.receipt, base.base_sequence)
        )

    def _next_pass(self, vault: Vault, schemas: Schemas, stale: list[_Part]) -> tuple[Self, Pages]:
        if self.passes >= PASSES_MAX:
            raise LoadonceError(NEVER_AGREED)
        # Anyone who concludes this pass finds the same parts stale, so no commit can name their files.
        vault.delete(name for part in stale for name in part.parcel.objects())
        names = {part.name: _fresh_name(self.base) for part in stale}
        following = replace(
            self,
            name=_fresh_name(self.base),
            base=replace(self.base, schema=schemas.output, parsed_schema=schemas.parsed),
            parts=[names.get(name, name) for name in self.parts],
            passes=self.passes + 1,
        )
        return following._saved(vault), {names[part.name]: [each.task.file for each in part.readings] for part in stale}

    def _saved(self, vault: Vault) -> Self:
        _put(vault, self.name, self.base, {"records": self.records, "parts": self.parts, "passes": self.passes})
        return self

    def _ended(self, vault: Vault, *, is_over: bool) -> bool:
        own = self.base.base_sequence, self.base.id
        vault.delete([stored.name for stored in vault.list(SCRATCH) if owner_of(stored.name) == own])
        return is_over


def _agreed(start: pa.Schema, parts: list[_Part]) -> tuple[Schemas, list[_Part]]:
    """The columns of all the parts, and the parts that must be read again to have them."""
    own = [[Schemas(part.parcel.parsed_schema or part.parcel.schema, part.parcel.schema)] for part in parts]
    schemas, stale = agree(NO_COLUMNS._replace(parsed=start), own)
    # A part that lacks columns waits until the others agree on their parsed ones.
    is_ready = bool(schemas.output) or not stale
    return schemas, [part for n, part in enumerate(parts) if n in stale or (part.lacks_columns and is_ready)]


def _fresh_name(base: Parcel) -> str:
    """Owned by the base, so that upkeep removes what an abandoned swap leaves. No other worker picks its number."""
    return Namer(base.base_sequence, base.id, clock.fresh_id())(SCRATCH, "swap")


def _put(vault: Vault, name: str, parcel: Parcel, facts: dict[str, Any]) -> None:
    vault.put_new(name, json.dumps(facts).encode() + b"\n" + parcel.encode())


def _get(vault: Vault, name: str) -> tuple[Parcel, dict[str, Any]] | None:
    if (content := vault.get(name)) is None:
        return None
    facts, _, parcel = content.partition(b"\n")
    return Parcel.decode(parcel, name), json.loads(facts)


def _read_part(vault: Vault, name: str) -> _Part | None:
    if not (found := _get(vault, name)):
        return None
    return _Part(name, found[0], [_decoded(*each) for each in found[1]["readings"]], found[1]["lacks_columns"])


def _encoded(reading: Reading) -> list[Any]:
    task, error = reading.task, reading.interruption
    return [
        [task.key, task.file, task.slot, task.failure_slot],
        [reading.digest, reading.rows_read, reading.rows, reading.rejected, reading.first_reject, reading.failure],
        error and [isinstance(error, FileChangedError), str(error)],
    ]


def _decoded(task: list[Any], findings: list[Any], error: list[Any] | None) -> Reading:
    key, file, *slots = task
    reading = Reading(Task(key, FileInfo(*file), *slots), *findings)
    reading.interruption = (FileChangedError if error[0] else FileUnavailableError)(error[1]) if error else None
    return reading
