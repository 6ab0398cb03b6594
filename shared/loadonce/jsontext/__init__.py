"""Takes arrays of JSON texts apart without decoding them, so that every number keeps its digits.

`grammar` says which texts are well formed, `scan` cuts those into their parts, and `values` makes columns.
`regular` does the first two at once, and much faster, for objects that are laid out like a `model`.
"""

from collections.abc import Sequence

import pyarrow as pa


def text_at(documents: pa.StringArray, keys: Sequence[str]) -> pa.StringArray:
    """The value under these keys in each well-formed document: a string's text, and others as written."""
    from loadonce.jsontext.values import select, to_text

    (found,), _ = select(documents.cast(pa.string()).view(pa.binary()), [keys])
    return to_text(found)
