import json

import pytest

import loadonce
from tests.support.product import rows, write


@pytest.mark.parametrize("count", [20, 3000])
@pytest.mark.parametrize("text", ["a\tb", "東\x01京"])
def test_a_raw_control_character_is_escaped_in_a_json_column(text, count):
    write("drop/a.jsonl", "".join(f'{{"id":{n},"note":"{text if n == 7 else "plain"}"}}\n' for n in range(count)))
    columns = [{"name": "id", "type": "long"}, {"name": "note", "type": "json"}]
    source = {"type": "file", "path_prefix": "drop/", "parser": {"type": "json", "columns": columns}}
    assert loadonce.run({"in": source, "out": {"path": "t"}}).rows_loaded == count
    assert [json.loads(row["note"]) for row in rows("t") if row["id"] == 7] == [text]
