"""The program that a worker process runs: `python -m sidecar.retrieval.pages.worker MEMORY_BYTES`.

It reads pickled downloads from standard input, and writes a pickled page or error for each to standard output.
"""

import gc
import os
import pickle
import signal
import sys
import threading
import time

from sidecar.evidence.page import Page
from sidecar.retrieval.pages.extract import Download, extract
from sidecar.retrieval.pages.formats import Refresh, Unreadable, load_parsers

NICENESS = 5  # on a busy machine, the streams come before the pages
MAX_CPU_S = 5  # not by the clock, which would fail sound pages on a busy machine


def main(memory_bytes: int) -> None:
    replies, sys.stdout = sys.stdout.buffer, sys.stderr  # a parser's own prints must not mix with the replies
    threading.stack_size(2**18)  # a stack counts towards the limit on memory
    threading.Thread(target=_exit_with, args=(os.getppid(),), daemon=True).start()
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a crash must not write the page to disk
    load_parsers()
    if sys.platform == "linux":
        os.nice(NICENESS)
    gc.freeze()
    gc.set_threshold(50_000)  # a parse makes many objects and few cycles, so collecting often would only cost time
    reply: object = None  # the first reply says that the worker is ready
    while True:
        pickle.dump(reply, replies)
        replies.flush()
        del reply
        reply = _parse(pickle.load(sys.stdin.buffer))


def _parse(download: Download) -> Page | Unreadable | Refresh:
    """Any other error, such as MemoryError, ends this process. The sidecar then tries one with more room."""
    try:
        if sys.platform == "linux":  # the timer's signal ends this process. A slow file may take as long as its read
            signal.setitimer(signal.ITIMER_PROF, 0 if download.is_slow() else MAX_CPU_S)
        return extract(download)
    except (Unreadable, Refresh) as outcome:
        return type(outcome)(*outcome.args)  # a copy has no traceback, which would hold the file


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]))
