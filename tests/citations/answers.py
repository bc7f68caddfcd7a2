"""Runs an answer through the linker, as an encoder does."""

from sidecar.citations.check import check_urls
from sidecar.citations.linker import CitationLinker


def check(text, sources, links=False):
    linker = CitationLinker(sources, links)
    shown = linker.feed(text) + linker.close()
    return check_urls(shown, sources, linker.citations)
