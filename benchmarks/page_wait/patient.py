"""The `sidecar` command without the early stop: each search waits for all its pages, up to `page_wait_ms`."""

from sidecar.cli import main
from sidecar.retrieval.research import Research

if __name__ == "__main__":
    assert hasattr(Research, "answering_pages")
    Research.answering_pages = lambda self: 0
    main(prog_name="sidecar")
