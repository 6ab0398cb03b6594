"""A source, a queue, a registry, a vault and a transactional table in memory. They know nothing of faults."""

import io
import itertools
from collections import defaultdict
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from loadonce import clock
from loadonce.changes.keys import has_key
from loadonce.errors import CommitConflictError, FileUnavailableError
from loadonce.model import FileInfo
from loadonce.queues import Message
from loadonce.registry.base import Document
from loadonce.sources.base import changed
from loadonce.storage.parquet import aligned, read_parquet
from loadonce.storage.vault import StorageError, StoredObject
from loadonce.targets.base import LINEAGE_SCHEMA
from loadonce.targets.lineage import among, retype


class MemorySource:
    store, has_folders, parallel_reads = "azure://account/landing/", False, 1
    address = store

    def __init__(self):
        self.files = {}
        self._versions = itertools.count(1)

    def resolve(self, path):
        return path

    def list(self, prefix, enter=None):
        return iter([file for path, (file, _) in sorted(self.files.items()) if path.startswith(prefix)])

    def stat(self, path):
        return self.files.get(path, (None,))[0]

    def read(self, file):
        now, content = self.files.get(file.path, (None, b""))
        if not now or now.version != file.version:
            raise changed(file)
        return content

    def open(self, file):
        return _PinnedStream(self, file)

    def move(self, file, destination):
        content = self.read(file)
        if destination in self.files:
            raise FileUnavailableError(f"{destination} already exists.")
        self.upload(destination, [content])
        self.delete(file)

    def delete(self, file):
        self.read(file)
        del self.files[file.path]

    def upload(self, path, chunks):
        content = b"".join(chunks)
        self.files[path] = FileInfo(path, len(content), str(next(self._versions)), clock.now()), content

    def close(self):
        pass


class _PinnedStream(io.BytesIO):
    def __init__(self, source, file):
        super().__init__(source.read(file))
        self._confirm = lambda: source.read(file)

    def read(self, size=-1):
        self._confirm()
        return super().read(size)


class MemoryQueue:
    """Hands out its visible messages in any order."""

    def __init__(self, chance):
        self.messages = {}
        self._chance = chance
        self._numbers = map(str, itertools.count())

    def send(self, text):
        identity = next(self._numbers)
        self.messages[identity] = Message(identity, "", text, 0), 0

    def receive(self, count, hidden_seconds):
        visible = [message for message, shown in self.messages.values() if shown <= clock.now()]
        taken = self._chance.sample(visible, min(count, len(visible)))
        return [self.hide(message._replace(deliveries=message.deliveries + 1), hidden_seconds) for message in taken]

    def hide(self, message, seconds):
        if not self._is_ours(message):
            return None
        message = message._replace(receipt=next(self._numbers))
        self.messages[message.id] = message, clock.now() + seconds
        return message

    def delete(self, message):
        if self._is_ours(message):
            del self.messages[message.id]

    def length(self):
        return len(self.messages)

    def _is_ours(self, message):
        return message.id in self.messages and self.messages[message.id][0].receipt == message.receipt


class MemoryRegistry:
    is_shared = True

    def __init__(self):
        self._shelves = defaultdict(dict)
        self._tags = map(str, itertools.count())

    def get(self, shelf, key):
        return self._shelves[shelf].get(key)

    def scan(self, shelf, limit=None):
        return iter(sorted(self._shelves[shelf].values())[:limit])

    def put(self, shelf, key, body, tag):
        is_unchanged = getattr(self.get(shelf, key), "tag", None) == tag
        if is_unchanged:
            self._shelves[shelf][key] = Document(key, body, next(self._tags))
        return is_unchanged

    def delete(self, shelf, key):
        self._shelves[shelf].pop(key, None)


class MemoryVault:
    def __init__(self):
        self.objects = {}

    def get(self, name):
        return self.objects.get(name, (None,))[0]

    def put(self, name, content):
        self.objects[name] = content, clock.now()

    def put_new(self, name, content):
        is_new = name not in self.objects
        self.objects.setdefault(name, (content, clock.now()))
        return is_new

    @contextmanager
    def create(self, name):
        stream = pa.BufferOutputStream()
        yield stream
        self.put(name, stream.getvalue().to_pybytes())

    def open(self, name):
        if name not in self.objects:
            raise StorageError(f"{name} is not found.")
        return pa.BufferReader(self.get(name))

    def list(self, folder):
        start = f"{folder}/" if folder else ""
        found = [StoredObject(name, len(data), time) for name, (data, time) in self.objects.items()]
        return iter([stored for stored in found if stored.name.startswith(start)])

    def delete(self, names):
        for name in names:
            self.objects.pop(name, None)


class MemoryTable:
    """A `Target`. As in Delta, a commit names Parquet files in the vault, and the table needs them from then on."""

    def __init__(self, location="memory://table"):
        self.location = self.state_location = location
        self.vault = MemoryVault()
        self.head = None

    def open(self):
        return self.head

    def create(self):
        self.head = self.head or MemorySnapshot(
            self, f"{clock.fresh_id():x}", pa.schema([]), LINEAGE_SCHEMA.empty_table()
        )

    def drop(self):
        self.head = None
        self.vault.objects.clear()

    def screen(self, batch):
        return batch

    def missing_files(self, *, forget):
        return []

    def maintain(self, retention_hours):
        # A compaction changes no row, but it does fail the commits that were prepared before it.
        self.head = self.head and replace(self.head, version=self.head.version + 1)
        return {}


@dataclass(frozen=True, eq=False)
class MemorySnapshot:
    table: MemoryTable
    table_id: str
    schema: pa.Schema
    rows: pa.Table
    version: int = 0
    receipt_id: int = 0
    files: frozenset = frozenset()
    partition_by: list = field(default_factory=list)
    primary_key = ()

    def restored_after(self, version):
        return False

    def base(self):
        if self.table.head is not self:
            raise CommitConflictError("Another load changed the table first.")
        return self

    def commit(self, receipt_id, change, next_name):
        base, whole = self.base(), pa.schema([(each.name, each.type) for each in (*change.schema, *LINEAGE_SCHEMA)])
        rows = whole.empty_table() if change.truncate else aligned(retype(base.rows, list(change.schema)), whole)
        added = self._read(change.files, whole)
        if change.drops and len(rows):
            rows = rows.filter(pc.invert(among(change.drops)(rows)))
        if change.keys:
            keys = added.select(change.keys)
            keys = pa.concat_tables([keys, self._read(change.deletes, keys.schema)])
            rows = rows.filter(pc.invert(has_key(rows, keys)))
        self.table.head = replace(
            base,
            schema=change.schema,
            rows=pa.concat_tables([rows, added]) if len(added) else rows,
            version=base.version + 1,
            receipt_id=receipt_id,
            files=base.files | {file.name for file in change.files},
        )

    def scan(self, columns=None):
        return iter([self.rows.select(columns) if columns else self.rows])

    def make_room(self, change):
        pass

    def preparing(self, keys, schema, next_name):
        return nullcontext()

    def find(self, keys):
        return self.rows.filter(has_key(self.rows, keys)).select(self.schema.names)

    def data_files(self):
        return self.files

    def _read(self, files, schema):
        pieces = [aligned(rows, schema) for file in files for rows in read_parquet(self.table.vault, file.name)]
        return pa.concat_tables(pieces) if pieces else schema.empty_table()
