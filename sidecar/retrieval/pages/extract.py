"""Turns a downloaded file into a page. This runs in the worker processes, which alone import the parsers."""

import logging
import os
import signal
import sys
import threading
import time

from msgspec import Struct

from sidecar.evidence.page import Page, index_document
from sidecar.retrieval.pages.formats import load_parsers, read_document

MAX_MEMORY = 2**30


class Download(Struct, frozen=True):
    body: bytes
    content_type: str
    charset: str
    url: str  # after redirects


def extract(download: Download) -> Page:
    """Raises `Unreadable` or `Refresh` for a file that gives no page."""
    return index_document(read_document(download.body, download.content_type, download.charset, download.url))


def prepare_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the sidecar, which then ends its workers
    logging.disable()  # a parser's warnings quote the document
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
    load_parsers()


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(0)
