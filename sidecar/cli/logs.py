"""Logs go to standard error: readable on a terminal, otherwise one JSON object a line."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

import structlog
from aiohttp.http import HttpProcessingError
from structlog.typing import EventDict, Processor, WrappedLogger

from sidecar import jsonio
from sidecar.metrics import LOG_LINES_LOST

MAX_WAITING_BYTES = 1 << 20
STALL_S = 1.0  # a write that takes this long has no reader
BATCH_WAIT_S = 0.01


@contextmanager
def to_stderr(level: str) -> Iterator[None]:
    """Set up the log. At the block's end, the lines that still wait are written."""
    terminal = bool(sys.stderr and sys.stderr.isatty())
    writer = _Writer(sys.stderr and sys.stderr.buffer)
    structlog.configure(
        processors=[*_readable(), _encode] if terminal else [_json_line],
        logger_factory=lambda *_: writer,
        wrapper_class=structlog.make_filtering_bound_logger(logging.getLevelNamesMapping()[level.upper()]),
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(handlers=[_Libraries()], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    try:
        yield
    finally:
        logging.captureWarnings(False)
        writer.close()


class _Writer:
    """Writes on a thread of its own, so that a full disk or an unread pipe costs log lines and never an answer."""

    def __init__(self, stream: Any) -> None:
        self._stream = getattr(stream, "raw", stream)  # a blocked write must not hold the buffer's lock at exit
        self._waiting = bytearray()
        self._changed = threading.Condition()
        self._writing_since: float | None = None
        self._closed = False
        self._thread = threading.Thread(target=self._keep_writing, name="log", daemon=True)
        self._thread.start()

    @property
    def _stalled(self) -> bool:
        since = self._writing_since
        return since is not None and time.monotonic() - since > STALL_S

    def msg(self, line: bytes) -> None:
        with self._changed:
            if self._stalled or len(self._waiting) > MAX_WAITING_BYTES:
                LOG_LINES_LOST.inc()
            else:
                self._waiting += line + b"\n"
                self._changed.notify()

    debug = info = warning = error = critical = msg

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        # A write that has stalled already gets no more time.
        self._thread.join(0 if self._stalled else STALL_S)

    def _keep_writing(self) -> None:
        mid_line = False
        while batch := self._next_batch():
            if mid_line:  # a failed write left half a line, which must not spoil the next
                mid_line = not self._write(b"\n")
            written = 0 if mid_line else self._write(batch)
            if written < len(batch):
                LOG_LINES_LOST.inc(batch.count(b"\n", written))
                mid_line = not batch.endswith(b"\n", 0, written) if written else mid_line
            self._writing_since = None
            time.sleep(BATCH_WAIT_S)  # waking for each line would take the interpreter from the event loop

    def _next_batch(self) -> bytes:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed)
            batch, self._waiting = bytes(self._waiting), bytearray()
            self._writing_since = time.monotonic()
        return batch

    def _write(self, data: bytes) -> int:
        """How many bytes were written."""
        written = 0
        with suppress(OSError, ValueError):
            while self._stream and written < len(data):
                if count := self._stream.write(data[written:]):
                    written += count
                else:  # a full pipe in non-blocking mode
                    time.sleep(BATCH_WAIT_S)
        return written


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


def _encode(logger: WrappedLogger, level: str, line: Any) -> bytes:
    return str(line).encode(sys.stderr.encoding, "backslashreplace")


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
