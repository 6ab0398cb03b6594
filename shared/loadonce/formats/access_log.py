"""The common and combined formats of Apache and nginx."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from loadonce import bytewise

_ZERO = pa.scalar(0, pa.int32())
_QUOTED = r'(?:[^"\\]|\\.)*'
PATTERN = (
    r"^(?P<remote_host>[^ ]+) (?P<ident>[^ ]+) (?P<user>[^\[]+) \[(?P<time>[^\]]+)\] "
    rf'"(?:(?P<method>[A-Z]+) )?(?P<path>{_QUOTED}?)(?: (?P<protocol>HTTP/[\d.]+))?" '
    rf'(?P<status>\d+|-) (?P<size>\d+|-)(?: "(?P<referer>{_QUOTED})" "(?P<user_agent>{_QUOTED})")?'
    r"(?: (?P<extra>.*))?$"
)
_NAMES = re.findall(r"\?P<(\w+)>", PATTERN)
_ORDINARY_START = r'^[^ "]+ [^ "]+ [^ "\[]+ \[[^"\]]+\] "[A-Z]+ [^ "]+ HTTP/[\d.]+" \d+ (\d+|-)( "|$)'
_AFTER_FIELDS = (" ", " ", " [", '] "', " ", " ", '" ', " ", ' "', '" "', '" ')
"""What follows each field of an ordinary line. No field holds its first character."""


def extract(lines: pa.StringArray) -> pa.StructArray:
    """The groups of `PATTERN`. RE2 matches much faster than it captures, so ordinary lines are cut instead."""
    ordinary = pc.match_substring_regex(lines, _ORDINARY_START)
    if not ordinary.true_count:
        return pc.extract_regex(lines, PATTERN)
    fields, ends_well = _split(lines)
    ordinary = pc.and_(ordinary, ends_well)
    if bytewise.holds(bytewise.contents(lines), b"\\"):
        ordinary = pc.and_(ordinary, pc.equal(bytewise.count_each(lines, b"\\"), 0))
    split = pa.StructArray.from_arrays([field.view(pa.string()) for field in fields], _NAMES)
    if not ordinary.false_count:
        return split
    others = pc.invert(ordinary)
    captured, size = pc.extract_regex(lines.filter(others), PATTERN), len(lines)
    places = pc.replace_with_mask(pa.arange(0, size), others, pa.arange(size, size + len(captured)))
    return pa.concat_arrays([split, captured]).take(places)


def _split(lines: pa.StringArray) -> tuple[list[pa.BinaryArray], pa.BooleanArray]:
    """Moves along all lines at once. The fields that a line lacks are empty, at its end.

    Also tells which lines end at the size, or go on with a referer and a user agent.
    """
    data, edges = bytewise.contents(lines), bytewise.offsets_of(lines)
    edges = pc.subtract(edges, edges[0])
    starts, line_ends = edges[:-1], edges[1:]
    quotes = pa.concat_arrays([bytewise.places(bytewise.split(data, b'"'), b'"'), pa.repeat(edges[-1], 6)])
    first_quotes = pc.search_sorted(quotes, starts)
    closing_quotes = (quotes[number:].take(first_quotes) for number in (1, 3, 5))
    fields, gaps = [], []
    for separator in _AFTER_FIELDS:
        if separator[0] == '"':
            ends = next(closing_quotes)
        else:
            onwards = bytewise.cut(data, pa.concat_arrays([starts, edges[-1:]]))
            found = pc.find_substring(onwards, separator[0])
            ends = pc.if_else(pc.less(found, _ZERO), line_ends, pc.add(starts, found))
        ends = pc.max_element_wise(starts, pc.min_element_wise(ends, line_ends))
        fields.append(bytewise.between(data, starts, ends))
        starts = pc.min_element_wise(pc.add(ends, pa.scalar(len(separator), pa.int32())), line_ends)
        gaps.append((ends, starts))
    fields.append(bytewise.between(data, starts, line_ends))
    after_referer, after_agent = (bytewise.between(data, *gap) for gap in gaps[-2:])
    is_combined = pc.and_(pc.equal(after_referer, b'" "'), pc.is_in(after_agent, pa.array([b'"', b'" '])))
    return fields, pc.or_(is_combined, pc.equal(gaps[-3][0], line_ends))
