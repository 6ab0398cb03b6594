"""Exports the list of loaded files, and imports one to take over from another loader."""

import csv
import gzip
import re
from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path

from loadonce.config.urls import source_options
from loadonce.engine.discovery import covers
from loadonce.engine.ledger.transactions import Proposal, transact
from loadonce.engine.ledger.views import Ledger, View
from loadonce.engine.pipeline import Pipeline
from loadonce.errors import ConfigError
from loadonce.model import FileRecord, State
from loadonce.parallel import chunked
from loadonce.redaction import ALIAS
from loadonce.sources.identity import store_name

_FILES_A_RECEIPT = 50_000
_URL = re.compile(r"((?:azure://[^/]*|\w+:/)/[^/]*/)(.*)", re.DOTALL)


def export_manifest(ledger: Ledger, path: str | Path) -> int:
    """Writes `key,size` for each loaded path, as gzipped CSV. Returns their number."""
    view, count = ledger.existing(), 0
    try:
        with gzip.open(path, "wt", encoding="utf-8", newline="") as stream:
            writer = csv.writer(stream, lineterminator="\n")
            for record in _last_loaded(view):
                writer.writerow((record.key, record.size))
                count += 1
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}.") from error
    return count


def import_manifest(pipeline: Pipeline, path: str | Path) -> int:
    """Counts the listed files as loaded, unless the table knows them. Returns how many were new to it."""
    # All of it is checked first, so that a mistake in the list imports nothing.
    if not sum(covers(pipeline, key) for key, _ in _entries(pipeline, path)):
        raise ConfigError(
            f"No path in {path} belongs to this source, whose files start with "
            f"{pipeline.source.address}{pipeline.selection.prefixes[0]}. Correct them, or they would all load again."
        )
    pipeline.add_aliases(pipeline.ledger.writable(), (key for key, _ in _entries(pipeline, path)))
    chunks = chunked(_entries(pipeline, path), _FILES_A_RECEIPT)
    receipts = (transact(pipeline.ledger, partial(_propose, pipeline, chunk)) for chunk in chunks)
    return sum(len(receipt.keys) for receipt in receipts if receipt)


def _propose(pipeline: Pipeline, entries: list[tuple[str, int]], view: View) -> Proposal | None:
    sizes = {pipeline.hide(key): size for key, size in entries}
    known = view.history(sizes)
    records = [FileRecord(key, 0, State.IMPORTED, "", "", size, 0.0) for key, size in sizes.items() if key not in known]
    return Proposal("import", records=records) if records else None


def _last_loaded(view: View) -> Iterator[FileRecord]:
    last = None
    for record in view.scan():
        if record.state in (State.LOADED, State.IMPORTED):
            if last and last.key != record.key:
                yield last
            last = record
    if last:
        yield last


def _key(pipeline: Pipeline, name: str) -> str:
    """From a key, a URL as another loader spells it, or a path in the source."""
    if re.search(ALIAS, name):
        pipeline.expect_aliases()
        return name
    source = pipeline.source
    if source.store and pipeline.hide(name).startswith(source.store):
        return name
    if url := _URL.fullmatch(name):
        store = _store_of(url[1])
        return (source.store if store == store_name(source.address) else store) + url[2]
    return name if not source.store and name.startswith("/") else source.store + source.resolve(name)


@lru_cache(64)
def _store_of(root: str) -> str:
    """Leaves out the port, and any password."""
    options = source_options(root)
    match kind := options["type"]:
        case "s3" | "gcs":
            return f"{'s3' if kind == 's3' else 'gs'}://{options['bucket']}/"
        case "sftp" | "ftp":
            return store_name(f"{kind}://{options.get('user', 'anonymous')}@{options['host']}/")
        case "hdfs":
            return store_name(f"hdfs://{options['host']}/")
        case "azure_blob_storage" if "account_name" in options:
            return f"azure://{options['account_name']}/{options['container']}/"
    raise ConfigError(f"The list has a URL that starts with {root}. Write each file's path in the source instead.")


def _entries(pipeline: Pipeline, path: str | Path) -> Iterator[tuple[str, int]]:
    try:
        with gzip.open(path, "rt", encoding="utf-8-sig", newline="") as stream:
            delimiter = "\t" if "\t" in stream.readline() else ","
            stream.seek(0)
            reader = csv.reader(stream, delimiter=delimiter)
            for row in filter(None, reader):
                name, size = delimiter.join(row[:-1]), row[-1].strip()
                if name and size.isascii() and size.isdigit():
                    yield _key(pipeline, name), int(size)
                elif reader.line_num > 1:
                    raise ConfigError(f"{path}, line {reader.line_num}: expected a path, then a size in bytes.")
    except (OSError, EOFError, UnicodeDecodeError, csv.Error) as error:
        raise ConfigError(f"Cannot read {path} as a gzipped UTF-8 list of paths and sizes: {error}.") from error
