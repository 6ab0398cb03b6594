"""The sizes past which a file is refused. Each is far above real use."""

ROW_BYTES_MAX = 16 << 20
"""One row, line or record."""
COLUMNS_MAX = 10_000
NESTING_MAX = 100
"""Levels of elements in one XML record. JSON has the same limit, in its grammar."""
DECOMPRESSION_RATIO_MAX = 900
"""Decoded bytes for each compressed byte, once a file has given `DECOMPRESSION_FREE_BYTES`."""
DECOMPRESSION_FREE_BYTES = 64 << 20
DECODER_LAYERS_MAX = 3
"""Archives inside archives."""
BLOCK_BYTES = 4 << 20
"""How much text is parsed at once. This is a working size, not a limit."""
HEAD_BYTES = 1 << 20
"""How much of a file's start is used to find its format and layout."""
