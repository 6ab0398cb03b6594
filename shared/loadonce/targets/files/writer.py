"""A folder as a journal's writer: one file for each version of each source file."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, groupby, pairwise
from pathlib import Path
from typing import Any, NoReturn

import pyarrow as pa
import pyarrow.compute as pc

from loadonce.batch import Batch
from loadonce.columns.arrays import whole
from loadonce.config.files import FileFormat, FileTarget
from loadonce.config.outputs import in_warehouse
from loadonce.errors import ConfigError
from loadonce.model import SOURCE_FILE, SOURCE_VERSION
from loadonce.parallel import ordered_map
from loadonce.storage.locations import locate
from loadonce.storage.parquet import aligned, read_parquet
from loadonce.storage.vault import StorageError, Vault
from loadonce.targets.base import LINEAGE_SCHEMA, RefusedError
from loadonce.targets.files.encoding import UnwritableError, encode, unwritable
from loadonce.targets.files.outputs import Output, OutputIndex, output_name
from loadonce.targets.files.store import Folder, OpenStore
from loadonce.targets.intents import Intent, Outcome, TableState
from loadonce.targets.journal import Journal
from loadonce.targets.writer import Attempt, Found, OvertakenError

Lineage = tuple[str, str]
_LINEAGE = [SOURCE_FILE, SOURCE_VERSION]
_SCAN_ROWS = 65_536
_CHUNKS_A_CHECK = 4


def open_folder(config: FileTarget, open_store: OpenStore) -> Journal:
    with Folder(config.storage, open_store) as folder:
        location = folder.location
    # Receipts hold rejected rows and file paths, which are not for the folder's readers.
    if config.storage.type == "file":
        default = str(Path(location).parent / f".loadonce-{Path(location).name}")
    else:
        default = in_warehouse("_loadonce", "files", hashlib.sha256(location.encode()).hexdigest()[:16])
    state = locate(config.state_path or default)
    return Journal(location, state.vault, FileWriter(config, open_store, state.vault, location), state.key)


class FileWriter:
    def __init__(self, config: FileTarget, open_store: OpenStore, vault: Vault, location: str) -> None:
        self._config = config
        self._open_store = open_store
        self._vault = vault
        self._location = location
        self._local = Path(location) if config.storage.type == "file" else None
        self._index = OutputIndex(vault, location)
        self.settings: dict[str, Any] = config.model_dump(include=set(FileFormat.model_fields))

    def screen(self, batch: Batch) -> Batch:
        reasons = unwritable(batch.table, self._config)
        return batch.reject(list(reasons), list(reasons.values()))

    def inspect(self, known: pa.Schema) -> Found | None:
        # Elsewhere, a deleted folder looks like one that its reader has emptied.
        return None if self._local and not self._local.is_dir() else Found(known)

    def vet(self, intent: Intent) -> None:
        pass

    def apply(self, intent: Intent, attempt: Attempt) -> Outcome:
        change, options = intent.change, FileFormat(**intent.after.settings)
        counts: Counter[Lineage] = Counter()
        for lineage, rows in self._runs(intent, _LINEAGE):
            counts[lineage] += len(rows)
        outputs = {each: Output(output_name(*each, options.suffix), *each, counts[each]) for each in counts}
        if outputs:
            self._index.note_added(intent.sequence, outputs.values())
        self._make_local_folder()
        with self._folder() as folder:
            try:
                self._write(folder, intent, attempt, outputs, options)
                attempt.check()
            except OvertakenError:
                self._remove_strays(folder, [output.name for output in outputs.values()])
                raise
            except UnwritableError as error:
                raise RefusedError(f"{self._location}: {error}") from error
            if change.truncate or change.drops:
                self._remove_old(folder, intent, attempt, {output.name for output in outputs.values()})
        return Outcome()

    def scan(self, state: TableState, columns: list[str] | None) -> Iterator[pa.Table]:
        """Only the lineage, of the files that are still there."""
        if columns != _LINEAGE:
            self._cannot_read()
        outputs = list(self._index.current().values())
        with self._folder() as folder:
            there = ordered_map(folder.find, (output.name for output in outputs), folder.parallel_writes)
            for output, is_there in zip(outputs, there, strict=True):
                for start in range(0, output.rows if is_there else 0, _SCAN_ROWS):
                    count = min(_SCAN_ROWS, output.rows - start)
                    yield pa.table([pa.repeat(part, count) for part in output.lineage], _LINEAGE)

    def find(self, state: TableState, keys: pa.Table) -> pa.Table:
        self._cannot_read()

    def query(self, state: TableState, sql: str) -> pa.RecordBatchReader:
        self._cannot_read()

    def maintain(self, state: TableState, settled_before: int) -> dict[str, int]:
        with self._folder() as folder:
            self._remove_strays(folder, self._index.added_since(settled_before))
        return {}

    def _write(
        self, folder: Folder, intent: Intent, attempt: Attempt, outputs: dict[Lineage, Output], options: FileFormat
    ) -> None:
        schema = pa.schema([*intent.change.schema, *(LINEAGE_SCHEMA if options.lineage else ())])

        def chunks(tables: Iterable[pa.Table], *, is_small: bool = False) -> Iterator[bytes]:
            encoded = encode((aligned(rows, schema) for rows in tables), schema, options, is_small=is_small)
            for number, chunk in enumerate(encoded, 1):
                yield chunk
                if number % _CHUNKS_A_CHECK == 0:
                    attempt.check()
            # Just before the file appears.
            attempt.check()

        def files() -> Iterator[tuple[str, list[pa.Table]]]:
            """Those that fit in memory, to go several at once. The others are streamed from here."""
            unwritten = dict(outputs)
            for lineage, runs in groupby(self._runs(intent, None), lambda run: run[0]):
                if lineage not in unwritten:
                    raise RefusedError(f"The staged rows of {lineage[0]} are not together.")
                output, tables = unwritten.pop(lineage), (rows for _, rows in runs)
                first = next(tables)
                if len(first) == output.rows:
                    yield output.name, [first]
                else:
                    folder.write(output.name, chunks(chain([first], tables)))

        def write_small(file: tuple[str, list[pa.Table]]) -> None:
            folder.write(file[0], chunks(file[1], is_small=True))

        for _ in ordered_map(write_small, files(), folder.parallel_writes):
            pass

    def _runs(self, intent: Intent, columns: list[str] | None) -> Iterator[tuple[Lineage, pa.Table]]:
        """The staged rows, cut wherever the source file changes."""
        for file in intent.change.files:
            for rows in read_parquet(self._vault, file.name, columns, as_dictionary=_LINEAGE):
                paths, versions = (whole(rows[name]) for name in _LINEAGE)
                runs = (pc.run_end_encode(each.indices) for each in (paths, versions))
                for start, end in pairwise(sorted({0, *(end for each in runs for end in each.run_ends.to_pylist())})):
                    yield (paths[start].as_py(), versions[start].as_py()), rows[start:end]

    def _remove_old(self, folder: Folder, intent: Intent, attempt: Attempt, new: Collection[str]) -> None:
        drops, is_all = set(intent.change.drops), intent.change.truncate
        old = self._index.current(intent.sequence).values()
        names = [each.name for each in old if each.name not in new and (is_all or each.lineage in drops)]
        for file in filter(None, map(folder.find, names)):
            # Found before this check, it cannot be a later commit's.
            attempt.check()
            folder.remove(file)
        self._index.note_removed(intent.sequence, names, is_all_earlier=is_all)

    def _remove_strays(self, folder: Folder, names: Iterable[str]) -> None:
        """A stalled writer may have put back a file that a later commit removed."""
        found = {name: folder.find(name) for name in set(names) - self._index.current().keys()}
        # Asked again, since a reload may just have written one of them.
        for name in found.keys() - self._index.current().keys():
            if file := found[name]:
                folder.remove(file)

    def _make_local_folder(self) -> None:
        try:
            if self._local:
                self._local.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StorageError(f"Cannot make the folder {self._local}: {error.strerror}.") from error

    def _folder(self) -> Folder:
        return Folder(self._config.storage, self._open_store)

    def _cannot_read(self) -> NoReturn:
        raise ConfigError(
            f"{self._location} holds files, not a table, so it cannot be queried. `loadonce preview` shows their rows."
        )
