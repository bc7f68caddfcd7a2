"""Page reading: `reader` keeps the books, `download` fetches past the `guard`, `extract` finds the text."""

from sidecar.search.pages.reader import PageReader

__all__ = ["PageReader"]
