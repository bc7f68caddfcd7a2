"""A small web on loopback, with facts that no model can know."""

import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

QUESTION = "What is the latest Zorblax release?"
QUERY = "latest Zorblax release"
FACT = "7.3"
READABLE = {"web_search": {"private_hosts": ["127.0.0.1"]}}  # the settings that let the sidecar read these pages


@dataclass(frozen=True)
class Page:
    path: str
    title: str
    snippet: str
    more: str  # only a reader of the page sees this

    def html(self):
        article = f"<h1>{self.title}</h1><p>{self.snippet}</p><p>{self.more}</p>"
        return f"<!doctype html><title>{self.title}</title><main><article>{article}</article></main>"


# A search for "Zorblax" finds the first two, in this order.
RELEASES = Page(
    "/releases",
    "Zorblax releases",
    f"The latest Zorblax release is version {FACT}.",
    "The codename of this Zorblax release is Pale Heron.",
)
CHANGELOG = Page(
    "/changelog",
    "Changelog",
    "Zorblax now starts twice as fast, and it no longer needs a separate licence server.",
    "Zorblax has dropped its support for the Quillon file format.",
)
MARATHON = Page(
    "/marathon",
    "Tarn Valley marathon",
    "Team Kestrel won the Tarn Valley marathon.",
    " ".join(f"In year {year} the Tarn Valley marathon drew {year * 37} runners." for year in range(1, 150)),
)
PAGES = [RELEASES, CHANGELOG, MARATHON]


class Site(ThreadingHTTPServer):
    def url(self, page):
        return f"http://127.0.0.1:{self.server_port}{page.path}"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        page = next((page for page in PAGES if page.path == self.path), None)
        if not page:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        self.wfile.write(page.html().encode())

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with Site(("127.0.0.1", 0), Handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield site
        site.shutdown()


def number_of(page, prompt):
    """The number that the prompt gives this page, as a model would read it."""
    return re.findall(r"\[(\d+)\]", prompt[: prompt.rindex(page.title)])[-1]


def links_in(text):
    """Each citation link in Markdown, as (number, URL)."""
    return re.findall(r"\[(\d+): [^\]]+\]\(([^)]+)\)", text)
