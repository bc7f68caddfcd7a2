"""Reads the two ends of a period as people and programs write them. A time with no zone is in UTC."""

import re
from datetime import UTC, datetime, timedelta

from pydantic import TypeAdapter

HOW_TO_WRITE = "write a date such as 2026-03-31, with a time such as 14:30 if you like"

_TIME_ALONE = re.compile(r"\d\d?:\d\d(:\d\d)?")
_ONLY_DIGITS = re.compile(r"(?P<date>20\d{6})(?P<time>\d{4}|\d{6})?")
# A year, a day or a time of day, such as 930 or 16.50: as Unix time, it would be in 1970. Programs write 0 for "ever".
_TOO_VAGUE = re.compile(r"(?!0$)-?\d{1,7}(\.\d*)?")
_ISO = re.compile(r"(?P<date>\d{4}-\d\d-\d\d|\d{8})(?:[T ]+(?P<time>[\d:]+)(?P<rest>.*))?", re.IGNORECASE)
_LENGTHS = {0: timedelta(days=1), 2: timedelta(hours=1), 4: timedelta(minutes=1)}  # by the digits of the time
_UNIX_TIME = TypeAdapter(datetime)


def start_of(text: str, now: float) -> float:
    """In Unix time. Raises ValueError."""
    return _read(text, now)[0].timestamp()


def end_of(text: str, now: float) -> float:
    """A day, an hour or a minute counts whole. A time with seconds is exact."""
    start, length = _read(text, now)
    return start.timestamp() + length.total_seconds()


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _read(text: str, now: float) -> tuple[datetime, timedelta]:
    if _TOO_VAGUE.fullmatch(text):
        raise ValueError(HOW_TO_WRITE)
    if _TIME_ALONE.fullmatch(text):
        text = f"{datetime.fromtimestamp(now, UTC).date()} {text}"
    if digits := _ONLY_DIGITS.fullmatch(text):
        text = f"{digits['date']} {digits['time'] or ''}".strip()
    if not (parts := _ISO.fullmatch(text)):
        return _in_utc(_UNIX_TIME.validate_python(text)), timedelta()
    time = re.sub(r"^(?=\d:)", "0", parts["time"] or "")
    moment = datetime.fromisoformat(f"{parts['date']}T{time}{parts['rest'].upper()}" if time else parts["date"])
    return _in_utc(moment), _LENGTHS.get(len(time.replace(":", "")), timedelta())


def _in_utc(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
