from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from loadonce.config.templates import parse_config_text, unexpanded
from loadonce.errors import ConfigError
from loadonce.redaction import redact

SCHEDULED = datetime(2027, 7, 3, 1, 20, tzinfo=ZoneInfo("Asia/Tokyo"))


def parse(text, scheduled=SCHEDULED, liquid=False, **variables):
    return parse_config_text(text, variables=variables, scheduled=scheduled, liquid=liquid)[0]


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("${session_date}/${session_date_compact}", "2027-07-03/20270703"),
        ("${session_time}", "2027-07-03T01:20:00+09:00"),
        ('"d/${moment(session_time).add(-1, "days").format("YYYYMMDD")}"', "d/20270702"),
        ("${moment(session_time).subtract(1,'d').format('ddd. D MMM. YYYY')}", "Fri. 2 Jul. 2027"),
        ("${moment(session_time).utc().format('YYYY/M/D [at] HH:mm')}", "2027/7/2 at 16:20"),
        ("${moment().tz('America/New_York').format()}", "2027-07-02T12:20:00-04:00"),
        ("${moment('2027-03-31').add(-1, 'months').format('YYYY年MM月DD日')}", "2027年02月28日"),
        ("${moment(session_date).add(-7, 'M').endOf('month').format('YY-MM-DD HH')}", "26-12-31 23"),
        ("$${name} # ${env:UNSET}", "${name}"),
        *[(text, text) for text in ("0123", "no", "2027-01-02", "1.10", "1e3", "12:30", "0x1F", "1_000")],
        *[("22", 22), ("0.5", 0.5), ("true", True), ("null", None), ("'22'", "22")],
    ],
)
def test_values(written, value):
    assert parse(f"key: {written}") == {"key": value}
    saved = yaml.safe_dump(unexpanded(f"key: {written}"), width=float("inf"), allow_unicode=True)
    assert parse(saved) == {"key": value}


def test_days_keep_the_clock_and_hours_do_not():
    morning = datetime(2027, 3, 15, 0, 30, tzinfo=ZoneInfo("America/New_York"))
    text = "- ${moment().add(-1,'days').format('D HH')}\n- ${moment().add(-24,'hours').format('D HH')}"
    assert parse(text, morning) == ["14 00", "13 23"]


@given(st.text() | st.sampled_from(["x\nb: 1", '", b: "', "${env:HOME}", "TEMPLATE_0_", r"\1"]))
def test_a_value_cannot_change_the_structure(value):
    assert parse("a: ${v}\nb: [\"<${v}>\", '${v}']", v=value) == {"a": value, "b": [f"<{value}>", value]}


def test_settings_and_secrets(monkeypatch):
    monkeypatch.setenv("LOADONCE_SECRET_FTP_PASSWORD", "tr0ub4dor")
    monkeypatch.setenv("PLACE", "here")
    assert parse("[${secret:ftp.password}, ${env:PLACE}]") == ["tr0ub4dor", "here"]
    assert redact("tr0ub4dor here") == "*** here"
    assert parse("- {{ env.PLACE }}\n- {{ env.UNSET | default: 'x' }}", liquid=True) == ["here", "x"]
    assert parse("- a{{ env.UNSET | default: '' }}\n- '{{ env.UNSET | default: ''x'' }}'", liquid=True) == ["a", "x"]
    monkeypatch.setenv("PLACE", "@Microsoft.KeyVault(VaultName=v;SecretName=s)")
    with pytest.raises(ConfigError, match="did not resolve"):
        parse("${env:PLACE}")


def test_lines_and_merges():
    text = "base: &base\n  a: 1\nin:\n  <<: *base\n  list:\n    - x\n    - y: 2\n"
    data, lines, _ = parse_config_text(text, variables={}, scheduled=SCHEDULED)
    assert data["in"] == {"a": 1, "list": ["x", {"y": 2}]}
    assert [lines[path] for path in [("in",), ("in", "a"), ("in", "list", 1, "y")]] == [3, 2, 7]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("a: 2", "already set on line 1"),
        ("b: ${secret:x.y}", "LOADONCE_SECRET_X_Y"),
        ("b: ${day}", "--var day="),
        ("b: ${open('hunter2')}", "no code is evaluated"),
        ("b: ${moment().__class__()}", "not a date"),
        ("b: ${moment().format('yyyy')}", "yyyy is not a date token"),
        ("b: ${moment().tz('Nowhere')}", "time zone"),
        ("b: ${env:X", "never closed"),
        *[(f"password: {text}", "quotes") for text in ('"hunter2\nb: 1', "*hunter2", "!hunter2", "hunter2: x")],
    ],
)
def test_errors_name_the_line_and_do_not_echo_it(line, cause):
    with pytest.raises(ConfigError, match=rf"^line 2: .*{cause}") as refusal:
        parse(f"a: 1\n{line}\n")
    assert "hunter2" not in str(refusal.value)
