"""Recognises compression by its first bytes, and undoes it as a stream."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple, cast

from isal import igzip_lib

from loadonce.errors import BadFileError, LoadonceError
from loadonce.formats import limits, records

_SNIFF_BYTES = 4096
_COMPRESSED_READ_BYTES_MIN = 32 << 10
_COMPRESSED_READ_BYTES_MAX = 1 << 20
_MAGIC = re.compile(
    rb"(?P<gzip>\x1f(?:\x8b|\Z))"
    rb"|(?P<bzip2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))"
    rb"|(?P<zstd>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"
    rb"|(?P<xz>\xfd7zXZ\x00)"
    rb"|(?P<zip>PK\x03\x04|PK\x05\x06)"
)
_NOT_DATA = re.compile(r"(^|/)(\.[^/]*|Thumbs\.db|__MACOSX/.*|)$")


class Content(NamedTuple):
    """A file, or a member of an archive, with its compression undone."""

    path: str
    stream: BinaryIO
    head: bytes
    """The first few kilobytes, which `stream` still holds."""
    decoders: tuple[str, ...]


def contents(path: str, stream: BinaryIO) -> Content | Iterator[Content]:
    """What a seekable file holds: one content, or the several members of an archive."""
    head = read_fully(stream, _SNIFF_BYTES)
    stream.seek(0)
    return _unwrap(Content(path, stream, head, ()), _Expansion(stream))


def read_fully(stream: BinaryIO, size: int) -> bytes:
    """Fewer than `size` bytes only at the end of the stream."""
    return _gather(stream.read, size)


def read_parts(stream: BinaryIO, size: int) -> list[bytes]:
    """`read_fully`, for a caller that is going to copy the bytes anyway."""
    return _parts(stream.read_some if isinstance(stream, _Stream) else stream.read, size)


def _gather(read: Callable[[int], bytes], size: int) -> bytes:
    return b"".join(_parts(read, size))


def _parts(read: Callable[[int], bytes], size: int) -> list[bytes]:
    parts = []
    while size and (part := read(size)):
        parts.append(part)
        size -= len(part)
    return parts


class _Expansion:
    """Counts what all the layers and members of one file expand to."""

    def __init__(self, compressed: BinaryIO) -> None:
        self._compressed = compressed
        self._decoded = 0

    def add(self, size: int) -> None:
        self._decoded += size
        if (
            self._decoded > limits.DECOMPRESSION_FREE_BYTES
            and self._decoded > self._compressed.tell() * limits.DECOMPRESSION_RATIO_MAX
        ):
            raise BadFileError(
                f"It expands to over {limits.DECOMPRESSION_RATIO_MAX:,} times its size, which is the limit. "
                "If it really is data, send it uncompressed or in smaller files."
            )


def _unwrap(content: Content, expansion: _Expansion) -> Content | Iterator[Content]:
    while magic := _MAGIC.match(content.head):
        kind = str(magic.lastgroup)
        if kind == "zip" and records.detect(content.path, content.head) == "xlsx":
            break
        if len(content.decoders) == limits.DECODER_LAYERS_MAX:
            raise BadFileError(
                f"It is compressed more than {limits.DECODER_LAYERS_MAX} times over, which is the limit. "
                "Send it compressed once."
            )
        if kind == "zip":
            return _unzip(content, expansion)
        read = _zstd(content.stream) if kind == "zstd" else _Members(kind, content.stream).read
        content = _decoded(content.path, read, (*content.decoders, kind), expansion)
    return content


def _decoded(path: str, read: Callable[[int], bytes], decoders: tuple[str, ...], expansion: _Expansion) -> Content:
    def checked_read(size: int) -> bytes:
        try:
            data = read(size)
        except Exception as error:
            raise _blamed(error, decoders[-1]) from error.__cause__
        expansion.add(len(data))
        return data

    start = _gather(checked_read, limits.HEAD_BYTES)
    stream = io.BytesIO(start) if len(start) < limits.HEAD_BYTES else _Stream(start, checked_read)
    return Content(path, cast(BinaryIO, stream), start[:_SNIFF_BYTES], decoders)


def _blamed(error: Exception, kind: str) -> Exception:
    """Each library has errors of its own for bad data. Those of the source and the machine pass through."""
    of_the_system = isinstance(error, OSError) and (error.errno or type(error) is not OSError)
    if of_the_system or isinstance(error, LoadonceError | MemoryError):
        return error
    return BadFileError(f"Its {kind} data is truncated or corrupt ({error}). Have the file sent again.")


class _Stream(io.RawIOBase):
    def __init__(self, start: bytes, read: Callable[[int], bytes]) -> None:
        self._start = io.BytesIO(start)
        self._read = read

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            return b"".join(iter(lambda: self.read(limits.BLOCK_BYTES), b""))
        return _gather(self.read_some, size)

    def read_some(self, size: int) -> bytes:
        return self._start.read(size) or self._read(size)

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


class _Members:
    """gzip, bzip2 and xz files may be several compressed streams, one after another."""

    def __init__(self, kind: str, stream: BinaryIO) -> None:
        self._kind = kind
        self._stream = stream
        self._decompressor = _decompressor(kind)
        self._consumed = 0

    def _read_compressed(self) -> bytes:
        """Reading only a little ahead keeps the stream's position a fair measure of the expansion."""
        size = min(max(self._consumed // 16, _COMPRESSED_READ_BYTES_MIN), _COMPRESSED_READ_BYTES_MAX)
        self._consumed += size
        return self._stream.read(size)

    def read(self, size: int) -> bytes:
        while True:
            compressed, exhausted = b"", False
            if self._decompressor.eof:
                compressed = self._decompressor.unused_data
                while not (compressed := compressed.lstrip(b"\0")):
                    if not (compressed := self._stream.read(io.DEFAULT_BUFFER_SIZE)):
                        return b""
                self._decompressor = _decompressor(self._kind)
            elif self._decompressor.needs_input:
                compressed = self._read_compressed()
                exhausted = not compressed
            if data := self._decompressor.decompress(compressed, size):
                return cast(bytes, data)
            if exhausted and not self._decompressor.eof:
                raise EOFError("it ends early")


def _decompressor(kind: str) -> Any:
    if kind == "gzip":
        return igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP)
    if kind == "bzip2":
        import bz2

        return bz2.BZ2Decompressor()
    import lzma

    return lzma.LZMADecompressor()


def _zstd(stream: BinaryIO) -> Callable[[int], bytes]:
    import pyarrow as pa

    # Arrow closes what it wraps, and the engine's stream is not ours to close.
    borrowed = pa.PythonFile(_Stream(b"", stream.read), mode="r")
    return cast(Callable[[int], bytes], pa.CompressedInputStream(borrowed, "zstd").read)


@contextmanager
def _reading_zip() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _blamed(error, "zip") from error.__cause__


def _unzip(content: Content, expansion: _Expansion) -> Content | Iterator[Content]:
    import zipfile

    if not content.stream.seekable():
        raise BadFileError("It holds a large zip archive inside another archive. Send the inner zip alone.")
    with _reading_zip():
        archive = zipfile.ZipFile(content.stream)
    members = [member for member in archive.infolist() if not _NOT_DATA.search(member.filename)]
    if any(member.flag_bits & 1 for member in members):
        raise BadFileError("It is a zip archive with a password. Have it sent without one.")

    def opened(member: zipfile.ZipInfo) -> Content | Iterator[Content]:
        with _reading_zip():
            read = archive.open(member).read
        path = f"{content.path}/{member.filename}"
        return _unwrap(_decoded(path, read, (*content.decoders, "zip"), expansion), expansion)

    def each_member() -> Iterator[Content]:
        for inner in map(opened, members):
            yield from [inner] if isinstance(inner, Content) else inner

    return opened(members[0]) if len(members) == 1 else each_member()
