"""The folder or prefix that holds a table's Parquet files and receipts."""

import io
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from loadonce import clock
from loadonce.errors import LoadonceError

PRIVATE = "_loadonce"
"""The folder of everything that is not the table's data."""
CHANGES = f"{PRIVATE}/changes"
"""A merged table's change log."""


class StoredObject(NamedTuple):
    name: str
    size: int
    modified: float


class Vault(Protocol):
    """Thread-safe. Names are relative, with `/`. Calls raise `StorageError`."""

    def get(self, name: str) -> bytes | None: ...

    def put(self, name: str, content: bytes) -> None:
        """The object appears whole or not at all."""

    def put_new(self, name: str, content: bytes) -> bool:
        """As `put`, unless the object exists. False may also mean that a repeated request met its own write."""

    def create(self, name: str) -> AbstractContextManager[pa.NativeFile]:
        """A stream to a new object, durable once the block ends. An error may leave a part."""

    def open(self, name: str) -> pa.NativeFile: ...

    def list(self, folder: str) -> Iterator[StoredObject]:
        """Everything below a folder, at any depth."""

    def folders(self) -> Iterator[str]:
        """The names of the folders at the top."""

    def delete(self, names: Iterable[str]) -> None:
        """A missing object is no error."""


class StorageError(LoadonceError):
    """A table's storage refused a request or could not be reached."""


class FolderVault:
    def __init__(self, root: Path) -> None:
        self._root = root

    def get(self, name: str) -> bytes | None:
        with self._translated(), suppress(FileNotFoundError):
            return (self._root / name).read_bytes()
        return None

    def put(self, name: str, content: bytes) -> None:
        with self._draft(name, content) as draft:
            draft.replace(self._root / name)

    def put_new(self, name: str, content: bytes) -> bool:
        with self._draft(name, content) as draft, suppress(FileExistsError):
            os.link(draft, self._root / name)
            return True
        return False

    @contextmanager
    def create(self, name: str) -> Iterator[pa.NativeFile]:
        path = self._root / name
        with self._translated():
            path.parent.mkdir(parents=True, exist_ok=True)
            with pa.OSFile(str(path), "wb") as stream:
                yield stream
                os.fsync(stream.fileno())

    def open(self, name: str) -> pa.NativeFile:
        with self._translated():
            return pa.OSFile(str(self._root / name))

    def list(self, folder: str) -> Iterator[StoredObject]:
        for parent, _, names in os.walk(self._root / folder):
            for name in names:
                path = Path(parent, name)
                with suppress(FileNotFoundError):
                    status = path.stat()
                    yield StoredObject(path.relative_to(self._root).as_posix(), status.st_size, status.st_mtime)

    def folders(self) -> Iterator[str]:
        with self._translated():
            return iter([path.name for path in self._root.iterdir() if path.is_dir()])

    def delete(self, names: Iterable[str]) -> None:
        with self._translated():
            for name in names:
                (self._root / name).unlink(missing_ok=True)

    @contextmanager
    def _draft(self, name: str, content: bytes) -> Iterator[Path]:
        draft = f"{name}.{clock.fresh_id():x}.tmp"
        try:
            with self.create(draft) as stream:
                stream.write(content)
            with self._translated():
                yield self._root / draft
        finally:
            self.delete([draft])

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if in_the_way := next(filter(os.path.isfile, (self._root, *self._root.parents)), None):
                raise LoadonceError(f"{in_the_way} is a file, and a table needs a folder. Name another.") from error
            raise StorageError(
                f"Cannot use the table's folder {self._root}: {error}. Check its permissions and free space."
            ) from error


class ObjectVault:
    """A vault in Azure Blob, S3 or GCS, through an obstore store that is rooted at the table."""

    _PART_BYTES = 8 << 20
    _READ_BYTES = 64 << 10

    def __init__(self, store: Any, url: str) -> None:
        self._store = store
        self._url = url

    def get(self, name: str) -> bytes | None:
        with self._translated(), suppress(FileNotFoundError):
            return bytes(self._store.get(name).bytes())
        return None

    def put(self, name: str, content: bytes) -> None:
        with self._translated():
            self._store.put(name, content, use_multipart=False)

    def put_new(self, name: str, content: bytes) -> bool:
        from obstore.exceptions import AlreadyExistsError

        with self._translated(), suppress(AlreadyExistsError):
            self._store.put(name, content, mode="create")
            return True
        return False

    @contextmanager
    def create(self, name: str) -> Iterator[pa.NativeFile]:
        import obstore

        with self._translated():
            upload = obstore.open_writer(self._store, name, buffer_size=self._PART_BYTES, max_concurrency=2)
            yield pa.PythonFile(_Stream(upload, self._translated), "w")
            upload.close()

    def open(self, name: str) -> pa.NativeFile:
        import obstore

        with self._translated():
            reader = obstore.open_reader(self._store, name, buffer_size=self._READ_BYTES)
            return pa.PythonFile(_Stream(reader, self._translated), "r")

    def list(self, folder: str) -> Iterator[StoredObject]:
        with self._translated():
            for page in self._store.list(folder or None, chunk_size=1000):
                for item in page:
                    yield StoredObject(item["path"], item["size"], item["last_modified"].timestamp())

    def folders(self) -> Iterator[str]:
        with self._translated():
            return (prefix.rpartition("/")[2] for prefix in self._store.list_with_delimiter()["common_prefixes"])

    def delete(self, names: Iterable[str]) -> None:
        for name in names:
            with self._translated(), suppress(FileNotFoundError):
                self._store.delete(name)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except (BaseError, OSError) as error:
            raise storage_error(self._url, error) from error


def storage_error(url: str, error: Exception) -> StorageError:
    cause = " ".join(re.sub(r"\x1b\[\d*m|<[^<>]+>", " ", str(error).partition("Debug source")[0]).split())
    return StorageError(
        f"Cannot use {url}: {cause[:600]}. Check that its folder, container or bucket exists "
        "and that the credentials may read and write there."
    )


class _Stream(io.RawIOBase):
    """An obstore reader or writer as a Python file. Closing it does not finish an upload."""

    def __init__(self, inner: Any, translated: Callable[[], AbstractContextManager[None]]) -> None:
        self._inner = inner
        self._translated = translated

    def readable(self) -> bool:
        return hasattr(self._inner, "read")

    def seekable(self) -> bool:
        return self.readable()

    def writable(self) -> bool:
        return not self.readable()

    def write(self, data: Any) -> int:
        with self._translated():
            return int(self._inner.write(bytes(data)))

    def read(self, size: int = -1) -> bytes:
        with self._translated():
            return bytes(self._inner.read(size if size >= 0 else None))

    def seek(self, offset: int, whence: int = 0) -> int:
        return int(self._inner.seek(offset, whence))

    def tell(self) -> int:
        return int(self._inner.tell())
