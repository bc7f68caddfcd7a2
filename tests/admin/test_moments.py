from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from sidecar.admin.filters import AuditFilter

NOW = datetime(2027, 1, 2, 20, tzinfo=UTC).timestamp()
EVENT = datetime(2027, 1, 2, 16, 50, 12, 400_000, tzinfo=UTC).timestamp()


def period(text):
    wanted = AuditFilter.of({"since": text, "until": text}, NOW)
    return wanted.since, wanted.until


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("2027-01-02", 86400),
        ("20270102", 86400),
        ("2027-01-02 16", 3600),
        ("16:50", 60),
        ("2027-01-02 16:50", 60),
        ("2027-01-02t16:50z", 60),
        ("2027-01-02T17:50+01:00", 60),
        ("2027-01-02 8:50-08:00", 60),
        ("20270102T1650", 60),
        ("202701021650", 60),
        ("16:50:12", 1),
        ("2027-01-02T16:50:12.400Z", 1),
    ],
)
def test_a_period_from_a_moment_until_the_same_one_holds_what_happened_then(text, seconds):
    since, until = period(text)
    assert since <= EVENT < until and until - since == seconds


@pytest.mark.parametrize("text", [str(int(EVENT)), f"{int(EVENT)}000", f"{int(EVENT)}.0"])
def test_unix_time_is_exact(text):
    assert period(text) == (int(EVENT), int(EVENT))


def test_zero_is_the_start_of_time():
    assert AuditFilter.of({"since": "0"}, NOW).since == 0


@pytest.mark.parametrize(
    "text", ["2027", "1650", "930", "16", "16.50", "-1", "202701", "20271340", "02.01.2027", "25:00", "nan", "9" * 30]
)
def test_what_is_unclear_is_refused_with_an_example(text):
    with pytest.raises(ValidationError, match="write a date such as"):
        period(text)


@given(st.text("0123456789-:+.TZ ", min_size=1).filter(str.strip))
def test_any_text_is_a_period_or_a_clear_refusal(text):
    try:
        since, until = period(text)
    except ValidationError as error:
        assert "write a date such as" in str(error)
    else:
        assert since <= until
