"""Page reading: `reader` keeps the books, `download` fetches past the `guard`, `extract` finds the text."""

from sidecar.retrieval.pages.reader import PageReader

__all__ = ["PageReader"]
