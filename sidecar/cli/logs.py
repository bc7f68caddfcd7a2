"""Logs go to standard error: readable on a terminal, otherwise one JSON object a line."""

import logging
import sys
from datetime import UTC, datetime

import structlog
from aiohttp.http import HttpProcessingError
from structlog.typing import EventDict, Processor, WrappedLogger

from sidecar import jsonio


def configure(level: str) -> None:
    terminal = sys.stderr.isatty()
    structlog.configure(
        processors=_readable() if terminal else [_json_line],
        logger_factory=(
            structlog.WriteLoggerFactory(sys.stderr) if terminal else structlog.BytesLoggerFactory(sys.stderr.buffer)
        ),
        wrapper_class=structlog.make_filtering_bound_logger(logging.getLevelNamesMapping()[level.upper()]),
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(handlers=[_Libraries()], level=logging.WARNING, force=True)


def _readable() -> list[Processor]:
    return [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("%H:%M:%S", utc=False),
        structlog.dev.ConsoleRenderer(
            repr_native_str=True,  # escapes control characters
            exception_formatter=structlog.dev.plain_traceback,  # the richer ones print local variables
            sort_keys=False,
        ),
    ]


def _json_line(logger: WrappedLogger, level: str, event: EventDict) -> bytes:
    """One processor in place of a chain, since it runs for every request."""
    if "exc_info" in event:
        event = structlog.processors.format_exc_info(logger, level, event)
    line = {"time": datetime.now(UTC).isoformat(), "level": level, **event}
    try:
        return jsonio.dumps(line)
    except (TypeError, ValueError):
        return jsonio.dumps({name: str(value) for name, value in line.items()})


class _Libraries(logging.Handler):
    """Brings the warnings of aiohttp, asyncio and SQLAlchemy into the same log."""

    def emit(self, record: logging.LogRecord) -> None:
        log = structlog.get_logger().bind(source=record.name)
        error = record.exc_info[1] if record.exc_info else None
        if isinstance(error, HttpProcessingError):  # its text quotes the request, keys included
            log.warning("malformed request", kind=type(error).__name__)
        else:
            log.log(record.levelno, record.getMessage(), exc_info=error)
