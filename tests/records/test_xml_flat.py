"""The fast path for flat XML records must give what the tree gives."""

import io
import random

import pytest

from loadonce.batch import Failed
from loadonce.config.record_parsers import XmlParser
from loadonce.formats import limits
from loadonce.formats.base import Input
from loadonce.formats.xml import document, flat, parser

TEXTS = ["a", "1", " ", "日😀", "\n", "\r\n", "\r", "\t", "'", "/", "=", "&amp;", "&lt;", "&gt;", "&quot;", "&amp;lt;"]
ODD = ["<!-- <r> -->", "<![CDATA[<r>]]>", "<?r a?>", "&#10;", ">", '"', "text", "<r/>", "<a>1</a>", "<n><m>1</m></n>"]
ODD += ["<q k='\"'/>", '<q k=">"/>', "<q k='1' j='\"\"'/>", "<a_k/>", "<g_n/>", '</g><g n="2">', "<id/>", "\u3000"]
BROKEN = ["&", "&nope;", "<", "</x>", "\x01", "]]>", '<q k="1" k="2"/>', "<1/>", "<q></z>", '<q k="1/>']


def text(rng):
    return "".join(rng.choices(TEXTS, k=rng.randrange(4)))


def element(rng, name, keys, inside):
    equals = rng.choice(["=", "=", " = "])
    start = name + "".join(f' {key}{equals}"{text(rng)}"' for key in keys if rng.random() < 0.7)
    return f"<{start}>{inside}</{name}>" if inside or rng.random() < 0.5 else f"<{start}{rng.choice(['', ' '])}/>"


def document_of(rng):
    names = rng.sample(["a", "b", "x:c", "名", "d-e"], rng.randrange(5))
    own, inner = (rng.sample(keys, rng.randrange(3)) for keys in (["id", "y:at", "xmlns:y"], ["k", "xsi:nil"]))
    gap, records = rng.choice(["", "\n", "\r\n  "]), []
    for _ in range(300):
        fields = [element(rng, name, inner, text(rng)) for name in names if rng.random() < 0.9]
        if rng.random() < 0.01:
            fields.insert(rng.randrange(len(fields) + 1), rng.choice([odd for odd in ODD if "<g " not in odd]))
        records.append(element(rng, "r", own, gap.join(fields)))
    for strays, chance in ((ODD, 0.6), (BROKEN, 0.2)):
        if rng.random() < chance:
            records.insert(rng.randrange(100, 300), rng.choice(strays))
    doctype = rng.choice([""] * 9 + ["<!DOCTYPE rs [<!ATTLIST r id NMTOKENS #IMPLIED>]>"])
    return f'{doctype}<rs><g n="1">{gap.join(records)}</g></rs>'


def outcome(content, **options):
    """Without regard to where one table ends and the next begins."""
    rows = []
    for batch in parser.XmlReader(XmlParser(**options)).parse([Input(0, "a.xml", io.BytesIO(content.encode()))], 1):
        if isinstance(batch, Failed):
            return batch.reason
        for row, number in zip(batch.table.to_pylist(), batch.row.to_pylist(), strict=True):
            values = {name: value for name, value in row.items() if value is not None}
            rows.append((number, batch.locate(0, number), values))
    return rows


@pytest.mark.parametrize("seed", range(10))
def test_both_paths_give_the_same_rows_lines_and_errors(seed, monkeypatch):
    rng, read, skimmed = random.Random(seed), flat.read, []
    monkeypatch.setattr(limits, "BLOCK_BYTES", 1500)
    monkeypatch.setattr(parser, "_SAMPLE_BYTES", 600)
    monkeypatch.setattr(document, "_CHUNK_BYTES", 101)
    for _ in range(6):
        content, path = document_of(rng), rng.choice([None, "r", "/rs/g/r"])
        monkeypatch.setattr(flat, "read", lambda *_: None)
        expected = outcome(content, type="xml", record_path=path)
        monkeypatch.setattr(flat, "read", lambda *given: skimmed.append(read(*given)) or skimmed[-1])
        assert outcome(content, type="xml", record_path=path) == expected
    assert any(skimmed)
