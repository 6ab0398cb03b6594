"""What needs no service: the config, and the names of keys, properties and tables."""

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import loadonce
from loadonce.config.azure_table import table_name_for
from loadonce.config.loading import build_config
from loadonce.targets.azure_table.entities import property_name
from loadonce.targets.azure_table.keys import key_texts


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ({"table": "web_hits"}, "letters or digits"),
        ({"mode": "merge"}, "needs keys"),
        ({"mode": "merge", "keys": ["id"], "partition_key": "day"}, "must be the columns of keys"),
        ({"time_column": "at"}, "unknown key"),
    ],
)
def test_a_wrong_config_is_refused_when_read(out, message):
    config = {"in": {"type": "file", "path": "a"}, "out": {"type": "azure_table", "table": "events", **out}}
    with pytest.raises(loadonce.ConfigError, match=message):
        build_config(config, "load.yml")


@given(st.lists(st.tuples(*[st.none() | st.text("a|~NE/2F%\0", max_size=3)] * 2), min_size=1, unique=True))
def test_distinct_values_get_distinct_legal_keys(pairs):
    table = pa.table([pa.array(values, pa.string()) for values in zip(*pairs, strict=True)], ["a", "b"])
    keys = key_texts(table, ["a", "b"]).to_pylist()
    assert len(set(keys)) == len(pairs)
    assert not any(mark in key for key in keys for mark in ("/", "%", "\0", "~~"))


@given(st.sets(st.lists(st.sampled_from(["_", "1", "-", "x002D_", "Timestamp", "loadonce_"]), min_size=1).map("".join)))
def test_distinct_columns_get_distinct_legal_properties(names):
    properties = set(map(property_name, names))
    assert len(properties) == len(names)
    assert all(name.isidentifier() and name != "Timestamp" for name in properties)


@given(
    st.sets(st.text(min_size=1, max_size=70) | st.sampled_from(["tables", "abc", "ABC", "a-bc", "loadoncemanifest"]))
)
def test_distinct_folders_get_distinct_legal_tables(folders):
    folders |= set(map(table_name_for, folders))
    names = {table_name_for(folder).lower() for folder in folders}
    assert len(names) == len(folders)
    assert all(name.isalnum() and name[0].isalpha() and 3 <= len(name) <= 63 for name in names)
    assert not names & {"tables", "loadoncemanifest"}
