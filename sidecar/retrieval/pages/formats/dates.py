"""Reads the dates that files state about themselves."""

import re
from datetime import date

FIRST_YEAR = 1971  # an earlier date is what a program writes when it has none

_DATE = re.compile(r"\s*(?:D:)?(\d{4})[-/]?(\d\d)[-/]?(\d\d)")  # a PDF writes D:20190304


def iso_date(stated: str) -> str | None:
    found = _DATE.match(stated)
    if not found or int(found[1]) < FIRST_YEAR:
        return None
    try:
        return date(*map(int, found.groups())).isoformat()
    except ValueError:
        return None
