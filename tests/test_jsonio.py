import json
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar import jsonio
from sidecar.jsonio import dumps, loads
from tests.protocols.strategies import JSON

RARE = st.lists(st.sampled_from([r'"\ud83d"', "NaN", "-Infinity", "1e999", "0.1", "1.0", str(10**30)]), max_size=3)


@given(JSON, RARE, st.booleans())
def test_a_round_trip_keeps_every_value(value, rare, ascii):
    text = f"[{', '.join([json.dumps(value, ensure_ascii=ascii), *rare])}]"
    assert repr(json.loads(dumps(loads(text.encode())))) == repr(json.loads(text))


@given(st.lists(st.sampled_from([b"[", b"]", b'"', b"\\", b"1", b",", b"{", b"\xff", b"\x00"])).map(b"".join))
def test_bytes_are_read_as_the_standard_library_reads_them_or_refused(data):
    try:
        expected = json.loads(data)
    except ValueError:
        with pytest.raises(ValueError):
            loads(data)
    else:
        assert loads(data) == expected


@given(st.dictionaries(st.text(), JSON | st.lists(JSON)), RARE, st.booleans(), st.sampled_from([None, 1]))
def test_a_round_trip_in_steps_keeps_every_value(document, rare, ascii, indent):
    text = json.dumps({**document, "rare": "RARE"}, ensure_ascii=ascii, indent=indent)
    text = text.replace('"RARE"', f"[{', '.join(rare)}]")
    parsed = jsonio.loads_in_steps(text.encode())
    assert repr(json.loads(jsonio.dumps_in_steps(parsed))) == repr(json.loads(text))


@pytest.mark.parametrize("data", [b'{"a": [1,]}', b'{"a": ["\xff"]}', b'{"a": [] } x', b""])
def test_what_is_not_json_is_refused_in_steps_too(data):
    with pytest.raises(ValueError):
        jsonio.loads_in_steps(data)


@pytest.mark.parametrize("load", [loads, jsonio.loads_in_steps])
def test_endless_nesting_is_a_value_error(load):
    with pytest.raises(ValueError, match="nested too deeply"):
        load(b'{"a":' + b"[" * 100_000)


def _count(value):
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return 1 + sum(map(_count, items))


@given(JSON, st.text('\\"[]{,n'), st.integers(1, 9), st.sampled_from([None, 1]))
def test_values_are_counted_rightly_wherever_the_scan_is_cut(value, text, size, indent):
    value = [text, value, [text], []]
    data = json.dumps(value, indent=indent).encode()
    with mock.patch.multiple(jsonio, SCAN_BYTES=size, MAX_VALUES=_count(value)):
        assert jsonio.count_values(data) == _count(value)
        with pytest.raises(ValueError, match="too many"):
            jsonio.count_values(data + b",")
