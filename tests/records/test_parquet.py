import gzip
import io
import random
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.dropping import declared, load


def parquet(columns, **options):
    sink = io.BytesIO()
    pq.write_table(pa.table(columns), sink, **options)
    return sink.getvalue()


def test_types_that_a_table_lacks_are_kept_exactly():
    columns = {
        "unsigned": pa.array([2**64 - 1], pa.uint64()),
        "nanos": pa.array([1_000_000_001], pa.timestamp("ns", "UTC")),
        "clock": pa.array([time(1, 2, 3, 4)]),
        "kind": pa.array(["12"]).dictionary_encode(),
        "text": ["2027-01-02"],
        "day": [date(2027, 1, 2)],
        "price": [Decimal("1.10")],
        "nested": [{"codes": ["007"]}],
    }
    assert load({"a": parquet(columns)}).rows == [
        {
            "unsigned": 2**64 - 1,
            "nanos": "1970-01-01 00:00:01.000000001Z",
            "clock": "01:02:03.000004",
            "kind": "12",
            "text": "2027-01-02",
            "day": date(2027, 1, 2),
            "price": Decimal("1.10"),
            "nested": {"codes": ["007"]},
        }
    ]


def test_legacy_timestamps_neither_wrap_nor_lose_nanoseconds():
    far = datetime(9999, 12, 31, tzinfo=UTC)
    columns = {"far": [far], "fine": pa.array([1], pa.timestamp("ns"))}
    (row,) = load({"a.parquet": parquet(columns, use_deprecated_int96_timestamps=True)}).rows
    assert row == {"far": far, "fine": "1970-01-01 00:00:00.000000001"}


def test_row_groups_small_files_and_compressed_files_keep_their_order():
    files = {
        "a.parquet": parquet({"n": range(70_000)}, row_group_size=9000),
        "b.parquet.gz": gzip.compress(parquet({"n": [-1]})),
        "c.parquet": parquet({"n": pa.array([], pa.int64())}),
        "d.parquet": parquet({"N": [-2]}),
    }
    loaded = load(files)
    assert loaded.column("n") == [*range(70_000), -1, -2]
    assert loaded.row_numbers == [*range(1, 70_001), 1, 1]


def test_declared_columns_are_found_by_name_and_a_misfit_shows_its_row():
    loaded = load({"a": parquet({"x": [0, 0], "n": ["1", "no"]})}, {"type": "parquet", "columns": declared(n="long")})
    assert (loaded.rows, [(r.line, r.raw) for r in loaded.rejects]) == (
        [{"n": 1}],
        [(2, '{"x": 0, "n": "no"}')],
    )


def test_a_damaged_file_fails_alone_or_loads_whole():
    rng = random.Random(5)
    data = parquet({"n": range(50), "s": ["é"] * 50}, write_page_checksum=True)
    pages = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    files = {f"cut{size}.parquet": data[:size] for size in range(5, len(data), 200)}
    files |= {f"{at}.parquet": data[:at] + b"\xff" + data[at + 1 :] for at in rng.sample(range(5, pages), 30)}
    loaded = load(files | {"good.parquet": data}, {"type": "parquet"})
    assert len(loaded.failed) > 20
    assert loaded.column("n") == list(range(50)) * (len(files) + 1 - len(loaded.failed))


def test_text_that_is_not_utf8_fails_its_file():
    def texts(last):
        return parquet({"s": pa.array([b"a", None, last]).view(pa.string())})

    loaded = load({"bad": texts(b"\xff"), "good": texts("é".encode())})
    assert (loaded.column("s"), "damaged" in loaded.failed["bad"]) == (["a", None, "é"], True)
