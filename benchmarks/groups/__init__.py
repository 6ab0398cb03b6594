"""Each module is a group: its docstring's first line is the heading, and `CASES` lists its cases."""

from importlib import import_module

NAMES = (
    "main",
    "interfaces",
    "formats",
    "shapes",
    "filters",
    "outputs",
    "memory",
    "modes",
    "feeds",
    "history",
    "sources",
    "workers",
    "operations",
    "console",
    "table_storage",
    "databricks",
    "libraries",
)
GROUPS = {name: import_module(f"{__name__}.{name}") for name in NAMES}
