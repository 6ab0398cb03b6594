"""Brings rows that were typed apart to one type for each column. Rounds, shared replaces and samples all do."""

from collections.abc import Collection, Sequence
from functools import reduce

from loadonce.columns import outdated, unify
from loadonce.engine.reading import NO_COLUMNS, Schemas

PASSES_MAX = 10
NEVER_AGREED = "The files never agreed on their columns' types. Declare them under in.parser.columns."


def agree(
    start: Schemas, parts: Sequence[Sequence[Schemas]], unfinished: Collection[int] = ()
) -> tuple[Schemas, list[int]]:
    """The columns of all the parts, and the numbers of the parts that must be read again to have them.

    Each part has the schemas of its batches. What the filters give depends on what they are given, so the output
    has no columns until the parsed ones agree and no part is `unfinished`.
    """
    parsed = reduce(unify, (each.parsed for part in parts for each in part), start.parsed)
    stale = [
        n for n, part in enumerate(parts) if n in unfinished or any(outdated(each.parsed, parsed) for each in part)
    ]
    if stale:
        return NO_COLUMNS._replace(parsed=parsed), stale
    output = reduce(unify, (each.output for part in parts for each in part), start.output)
    stale = [n for n, part in enumerate(parts) if any(outdated(each.output, output) for each in part)]
    return Schemas(parsed, output), stale
