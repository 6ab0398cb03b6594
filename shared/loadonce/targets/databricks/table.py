"""A Unity Catalog table as a journal's writer."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from loadonce.batch import Batch
from loadonce.columns.marks import FIXED, marked
from loadonce.columns.names import name_key
from loadonce.config.databricks import DatabricksTarget
from loadonce.errors import ConfigError, LoadonceError
from loadonce.model import LINEAGE_COLUMNS
from loadonce.storage.vault import StorageError
from loadonce.targets.base import LINEAGE_SCHEMA, Change, RefusedError
from loadonce.targets.databricks import constraints, definitions, merges
from loadonce.targets.databricks.catalog import Catalog, Description, Naming
from loadonce.targets.databricks.dialect import arrow_type, length_limit, sql_type
from loadonce.targets.databricks.permits import Permits
from loadonce.targets.databricks.reading import Reader
from loadonce.targets.databricks.volume import VolumeVault
from loadonce.targets.databricks.warehouse import StatementError, Warehouse
from loadonce.targets.databricks.workspace import Workspace
from loadonce.targets.intents import Intent, Outcome, TableState
from loadonce.targets.journal import Journal
from loadonce.targets.writer import Attempt, Found

_MEND = "Mend the rows, or relax the table's constraint."
_STAYS_OPEN = "The load stays open. Remove the cause in Databricks, and the next run finishes it."
_SETTINGS = {"column_mapping", "nullable_keys", "rows_per_bulk_load"}


class DatabricksTable(Journal):
    def __init__(self, config: DatabricksTarget) -> None:
        workspace = Workspace(config)
        vault = VolumeVault(workspace, config)
        super().__init__(config.location(), vault, _Writer(config, workspace, vault))


def _only_appends(change: Change) -> bool:
    """Then its statements can be taken back."""
    return not (change.keys or change.truncate or change.drops)


class _Writer:
    def __init__(self, config: DatabricksTarget, workspace: Workspace, vault: VolumeVault) -> None:
        self.settings: dict[str, Any] = config.model_dump(include=_SETTINGS)
        self._config = config
        self._vault = vault
        self._warehouse = Warehouse(workspace, config)
        self._catalog = Catalog(workspace, self._warehouse, vault, config)
        self._table = self._catalog.sql_name
        self._naming = Naming(config.column_mapping)
        self._reader = Reader(self._warehouse, vault, self._table, self._naming, config.max_rows_per_statement)
        self._inspected: Description | None = None

    def inspect(self, known: pa.Schema) -> Found | None:
        found = self._inspected = self._catalog.describe()
        if found is None:
            return None
        by_name = {self._naming.in_table(field.name).lower(): field for field in known}
        fields, keys = [], {}
        for column in found.columns:
            name, kind = self._naming.in_files(column.name), arrow_type(column.type)
            if not name or kind is None or name in (*LINEAGE_COLUMNS, *found.computed):
                continue
            field = by_name.get(column.name.lower())
            if field is None or sql_type(field.type) != sql_type(kind):
                field = pa.field(name, kind)
            field = marked(field, {FIXED: None if definitions.can_retype(found) else b"true"})
            fields.append(field.with_nullable(column.is_nullable))
            keys[column.name] = field.name
        primary_key = sorted((c.key_position, c.name) for c in found.columns if c.key_position is not None)
        return Found(pa.schema(fields), [keys.get(name, name) for _, name in primary_key], found.identity)

    def screen(self, batch: Batch) -> Batch:
        found, keys = self._inspected, set(map(name_key, self._config.keys))
        for field in batch.table.schema:
            column = found.column(self._naming.in_table(field.name)) if found else None
            is_key = name_key(field.name) in keys or (column and column.key_position is not None)
            if is_key and (column and not column.is_nullable if found else not self._config.nullable_keys):
                remedy = "the table's is NOT NULL" if found else "a new table allows that only with nullable_keys"
                reason = f"the key {field.name} is empty, and {remedy}"
                batch = batch.reject_where(pc.is_null(batch.table[field.name]), reason)
            if column and (limit := length_limit(column.type)) and field.type == pa.string():
                reason = f"{field.name} has over {limit} characters, and the table's column is {column.type}"
                batch = batch.reject_where(pc.greater(pc.utf8_length(batch.table[field.name]), limit), reason)
        return batch

    def vet(self, intent: Intent) -> None:
        change, found = intent.change, self._inspected
        try:
            fields = definitions.table_fields(change.schema, self._naming)
            if found:
                definitions.alterations(self._table, found, fields, may_add=self._config.add_columns)
        except ConfigError as error:
            if change.files and not (change.keys or change.truncate):
                # Unless refused, an append's staged rows would be offered with each later file.
                raise RefusedError(f"{error} Then run `loadonce retry`.") from error
            raise
        if not found:
            self._catalog.check_schema()
        elif not _only_appends(change):
            self._try_constraints(change)

    def apply(self, intent: Intent, attempt: Attempt) -> Outcome:
        change, settings = intent.change, intent.after.settings or self.settings
        naming = Naming(settings["column_mapping"])
        found = self._define(intent, naming, attempt, is_keyed=not settings["nullable_keys"])
        plan = merges.plan(change, settings["rows_per_bulk_load"])
        if not (found and plan):
            return Outcome(identity=found.identity if found else "")
        writer = merges.MergeWriter(self._table, self._vault, naming, change, self._config.max_rows_per_statement)
        is_whole = change.is_snapshot or (change.truncate and not change.keys)
        kind = "snapshot" if is_whole else "changes"
        steps = [
            self._user_step(f"before_{kind}", attempt),
            *(partial(self._merge, writer, merge, attempt) for merge in plan),
            self._user_step(f"after_{kind}", attempt),
        ]
        permits = Permits(self._vault, intent.sequence, found.identity, attempt.check)
        for number, step in enumerate(steps):
            if not (step and (permit := permits.take(number))):
                continue
            try:
                step(permit)
            except StatementError as error:
                if permits.is_past(number):
                    continue
                if error.is_about_rows and (number == 1 or _only_appends(change)):
                    raise RefusedError(f"{error} {_MEND}") from error
                raise LoadonceError(f"{error} {_STAYS_OPEN}") from error
        permits.close()
        return Outcome(identity=found.identity)

    def scan(self, state: TableState, columns: list[str] | None) -> Iterator[pa.Table]:
        whole = pa.schema([*state.schema, *LINEAGE_SCHEMA])
        schema = pa.schema([(name, whole.field(name).type) for name in columns or whole.names])
        is_loaded = self._inspected and all(map(self._inspected.column, LINEAGE_COLUMNS))
        return self._reader.scan(schema) if is_loaded else iter(())

    def find(self, state: TableState, keys: pa.Table) -> pa.Table:
        return self._reader.find(pa.schema([(field.name, field.type) for field in state.schema]), keys)

    def query(self, state: TableState, sql: str) -> pa.RecordBatchReader:
        return self._reader.query(sql).to_reader()

    def maintain(self, state: TableState, settled_before: int) -> dict[str, int]:
        """Databricks compacts and vacuums its own tables."""
        return {}

    def _try_constraints(self, change: Change) -> None:
        """A change of several statements could be refused when the old rows are already gone."""
        if len(merges.plan(change, self._config.rows_per_bulk_load)) < 2 or not change.files:
            return
        rules = constraints.conditions(self._warehouse, self._table)
        writer = merges.MergeWriter(self._table, self._vault, self._naming, change, 0)
        for rows in writer.new_rows(change.files) if rules else ():
            if broken := constraints.first_broken(self._warehouse, rules, rows):
                raise RefusedError(f"{broken} of {self._catalog.name}, so nothing was changed. {_MEND}")

    def _define(self, intent: Intent, naming: Naming, attempt: Attempt, *, is_keyed: bool) -> Description | None:
        """Gives the table the change's columns."""
        fields, found = definitions.table_fields(intent.change.schema, naming), self._catalog.describe()
        if intent.before.schema and not (found and self._inspected and found.identity == self._inspected.identity):
            raise StorageError(f"The table {self._catalog.name} was dropped during the load. Run again.")
        if not found and intent.change.schema:
            primary_key = [naming.in_table(key) for key in intent.change.keys if is_keyed]
            self._alter(definitions.creation(self._table, self._config.table, fields, primary_key), None, attempt)
            found = self._catalog.describe()
            if not found:
                raise StorageError(f"Unity Catalog does not show the new table {self._catalog.name}. Run again.")
        done = []
        while found and (todo := definitions.alterations(self._table, found, fields, may_add=True)):
            if todo[0] in done:
                raise StorageError(f"Unity Catalog does not show the change to {self._catalog.name}. Run again.")
            self._alter(todo[0], found, attempt)
            done.append(todo[0])
            found = self._catalog.describe()
        return found

    def _alter(self, statement: str, before: Description | None, attempt: Attempt) -> None:
        try:
            self._warehouse.execute(statement, attempt.check)
        except StatementError as error:
            # Another copy of the statement may have got there first.
            if self._catalog.describe() == before:
                raise LoadonceError(f"{error} {_STAYS_OPEN}") from error

    def _merge(self, writer: merges.MergeWriter, merge: merges.Merge, attempt: Attempt, permit: str) -> None:
        self._warehouse.execute(writer.statement(merge, permit), attempt.check)

    def _user_step(self, option: str, attempt: Attempt) -> Callable[[str], None] | None:
        """From this config and not from the intent, so that mending a statement frees an open load."""

        def run(_: str) -> None:
            for statement in statements:
                try:
                    self._warehouse.execute(statement, attempt.check, self._config.database)
                except StatementError as error:
                    raise ConfigError(f"{error} It is under {option}. Mend it, then run again.") from error

        statements = getattr(self._config, option)
        return run if statements else None
