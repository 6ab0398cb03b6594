"""A script of pyarrow's readers and `write_deltalake`."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
from deltalake import write_deltalake
from pyarrow import csv


def csv_options(job):
    parsers = [job["time_format"]] if job["time_format"] else None
    delimiter = "\t" if job["format"] == "tsv" else ","
    return {
        "read_options": csv.ReadOptions(encoding=job["encoding"]),
        "parse_options": csv.ParseOptions(delimiter=delimiter, newlines_in_values=job["has_line_breaks"]),
        "convert_options": csv.ConvertOptions(strings_can_be_null=True, timestamp_parsers=parsers),
    }


def read(job):
    # The dataset scanner is the faster way for CSV only, and fails on files that it must transcode or unpack.
    if job["format"] in ("csv", "tsv") and job["encoding"] == "utf-8" and not job["packing"]:
        from pyarrow import dataset

        return dataset.dataset(job["folder"], format=dataset.CsvFileFormat(**csv_options(job))).scanner().to_reader()
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return pa.concat_tables(pool.map(lambda path: read_file(path, job), sorted(Path(job["folder"]).glob("*/*"))))


def read_file(path, job):
    if job["format"] == "csv":
        return csv.read_csv(unpacked(path, job["packing"]), **csv_options(job))
    if job["format"] == "jsonl":
        from pyarrow.json import read_json

        return read_json(path)
    if job["format"] == "parquet":
        from pyarrow.parquet import ParquetFile

        return ParquetFile(path).read()
    return read_xml(path)


def unpacked(path, packing):
    """Arrow undoes gzip, bzip2 and zstd by itself."""
    if packing == "xz":
        import lzma

        return lzma.open(path)
    if packing == "zip":
        import zipfile

        return zipfile.ZipFile(path).open(path.stem)
    return path


def read_xml(path):
    from xml.etree.ElementTree import iterparse

    rows = []
    for _, element in iterparse(path):
        if element.tag == "row":
            rows.append({child.tag: child.text for child in element})
            element.clear()
    return pa.table([typed(texts) for texts in pa.Table.from_pylist(rows).columns], list(rows[0]))


def typed(texts):
    for kind in (pa.int64(), pa.float64(), pa.bool_(), pa.timestamp("us", "UTC")):
        try:
            texts[:100].cast(kind)
            return texts.cast(kind)
        except pa.ArrowInvalid:
            continue
    return texts


if __name__ == "__main__":
    job = json.loads(sys.argv[1])
    write_deltalake(job["table"], read(job), partition_by=job["partition_by"], storage_options=job["storage"])
