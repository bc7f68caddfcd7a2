"""Reads the dates that pages, files and search providers state."""

import re
from datetime import date

FIRST_YEAR = 1971  # an earlier date is what a program writes when it has none

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>\d{4})"
# 03/04/2019 is not among them, since it means two different days.
_SPELLINGS = [
    re.compile(rf"{_YEAR}[-/.年](?P<month>\d\d?)[-/.月]{_DAY}"),
    re.compile(rf"^(?:d:)?{_YEAR}(?P<month>\d\d)(?P<day>\d\d)"),  # a PDF writes D:20190304
    re.compile(rf"\b{_DAY} {_MONTH},? {_YEAR}"),
    re.compile(rf"\b{_MONTH} {_DAY},? {_YEAR}"),
]


def iso_date(stated: str) -> str | None:
    stated = stated.strip()[:60].lower()
    found = next(filter(None, (spelling.search(stated) for spelling in _SPELLINGS)), None)
    if not found or int(found["year"]) < FIRST_YEAR:
        return None
    month = _MONTHS.index(found["month"]) + 1 if found["month"] in _MONTHS else int(found["month"])
    try:
        return date(int(found["year"]), month, int(found["day"])).isoformat()
    except ValueError:
        return None
