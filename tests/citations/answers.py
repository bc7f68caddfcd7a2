"""Runs an answer through the linker, as an encoder does."""

from sidecar.citations.attribution import Attributor
from sidecar.citations.check import check_urls
from sidecar.citations.linker import CitationLinker


def linker_for(sources, mode="links", adds_links=False, user=()):
    return CitationLinker(Attributor(sources, lambda *roles: enumerate(user)), mode, adds_links)


def check(text, sources, mode="marks"):
    linker = linker_for(sources, mode)
    shown = linker.feed(text) + linker.close()
    return check_urls(shown, sources, linker.citations)
