"""Each call agrees with Python's own, on each set of instructions that this processor has."""

import random

import pyarrow as pa
import pytest
import stringzilla

from loadonce import bytewise

PARTS = [b'"', b'":', b"\0", b"\xff", b"\r\n", b"\n"]
SIZES = [0, 1, 2, 3, 31, 32, 33, 63, 64, 65, 200]


@pytest.fixture(params=range(1, len(stringzilla.__capabilities__) + 1), autouse=True)
def instructions(request):
    everything = stringzilla.__capabilities__
    stringzilla.reset_capabilities(everything[: request.param])
    yield
    stringzilla.reset_capabilities(everything)


def draw(rng):
    letters = rng.choice([PARTS, PARTS[:1], [*PARTS, b"a" * 20], [b"1", b"2", b"."]])
    return b"".join(rng.choices(letters, k=rng.choice(SIZES)))


def test_searching_and_splitting():
    rng = random.Random(1)
    for _ in range(1000):
        data, part = draw(rng), rng.choice(PARTS)
        view = memoryview(b"x" + data + part)[1 : 1 + len(data)]
        pieces = bytewise.split(view, part)
        pieces.validate(full=True)
        assert pieces.to_pylist() == data.split(part)
        assert bytewise.places(pieces, part).to_pylist() == [n for n in range(len(data)) if data.startswith(part, n)]
        assert (bytewise.count(view, part), bytewise.holds(view, part)) == (data.count(part), part in data)
        assert bytewise.is_ascii(view) == data.isascii()
        assert bytewise.holds_only(view, b"12") == (not data.translate(None, b"12"))
        assert bytewise.translate(view, table := rng.randbytes(256)) == data.translate(table)


def test_counting_in_each_text_leaves_out_matches_across_two():
    rng = random.Random(2)
    for _ in range(200):
        texts = [rng.choice([None, b"", b"\r", b"\n", b'"', b":", draw(rng)]) for _ in range(rng.randrange(2, 9))]
        part = rng.choice(PARTS)
        counts = bytewise.count_each(pa.array(texts, pa.binary())[1:], part)
        assert counts.to_pylist() == [(text or b"").count(part) for text in texts[1:]]
