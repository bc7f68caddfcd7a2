import json
import logging
from pathlib import Path

import pytest
import structlog
from aiohttp.http import HttpProcessingError

from sidecar.cli import logs


@pytest.fixture
def restored():
    handlers = logging.root.handlers[:]
    logging.root.handlers.clear()
    yield
    logging.root.handlers[:] = handlers
    structlog.reset_defaults()


def test_each_event_is_one_json_line_whatever_it_holds(capsys, restored):
    with logs.to_stderr("info"):
        log = structlog.get_logger()
        log.debug("hidden")
        log.info("odd", model="a\n\x1b\ud83d", path=Path("p"))
        logging.getLogger("asyncio").error("lost %s", "task", exc_info=ValueError("why"))
        logging.getLogger("aiohttp").error("bad", exc_info=HttpProcessingError(message="Bearer sk9Zq"))
    odd, lost, bad = (json.loads(line) for line in capsys.readouterr().err.splitlines())
    assert (odd["level"], odd["model"], odd["path"]) == ("info", "a\n\x1b\ud83d", "p")
    assert (lost["event"], lost["exception"]) == ("lost task", "ValueError: why")
    assert "sk9Zq" not in str(bad)
