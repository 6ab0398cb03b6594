import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from loadonce.changes.keys import has_key


def near(start):
    close = st.integers(start, start + 30)
    return st.lists(close) | st.lists(close | st.sampled_from([None, -(2**63), 2**63 - 1]))


def in_pieces(numbers):
    return pa.table({"id": pa.chunked_array([numbers[:3], numbers[3:]], pa.int64())})


@given(st.sampled_from([-(2**63), -15, 0, 2**63 - 31]).flatmap(lambda start: st.tuples(near(start), near(start))))
def test_ids_match_whether_they_lie_close_together_or_not(pair):
    values, wanted = pair
    assert has_key(in_pieces(values), in_pieces(wanted)).to_pylist() == [value in wanted for value in values]
