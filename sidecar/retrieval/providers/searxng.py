"""SearXNG, self-hosted: https://docs.searxng.org/dev/search_api.html"""

import re

from sidecar.jsonio import Json
from sidecar.retrieval.providers.base import (
    Adapter,
    ErrorKind,
    ErrorReply,
    Hit,
    ProviderError,
    ProviderQuery,
    ProviderRequest,
    Reply,
    entries,
    present,
)

# A word that starts with one of these picks an engine, a language or a timeout, unless it is in quotes.
_COMMAND = re.compile(r"(?<!\S)[!:<]\S*")


class SearXNG(Adapter):
    origin = ""  # the settings always give one

    def request(self, query: ProviderQuery, key: str) -> ProviderRequest:
        text = _COMMAND.sub(r'"\g<0>"', query.fitted())
        params = present(
            q=f"{text} {query.site_terms()}".strip(),
            format="json",
            categories=query.topic,
            time_range=query.time_range,
        )
        return ProviderRequest("/search", {}, params=params)

    def read(self, body: Json, query: ProviderQuery) -> Reply:
        found = entries(body.get("results"))
        # A few engines are always down. So an empty narrowed search is widened before it counts as an outage.
        if not found and body.get("unresponsive_engines") and not query.narrowed:
            raise ProviderError(ErrorKind.TEMPORARY, "its engines did not answer: see its /stats page")
        return Reply(
            Hit(
                hit.get("title"),
                hit.get("url"),
                [hit.get("content")],
                hit.get("publishedDate"),
                hit.get("score"),
            )
            for hit in found
        )

    def classify(self, reply: ErrorReply) -> ProviderError:
        if reply.status == 401:
            return ProviderError(ErrorKind.SETUP, "it wants a sign-in: write its url as https://user:password@host")
        if reply.status == 403:
            return ProviderError(ErrorKind.SETUP, "its JSON output is off: add json to search.formats in settings.yml")
        if reply.status == 429 or (reply.status == 302 and reply.headers.get("Location") == "/"):
            return ProviderError(
                ErrorKind.SETUP,
                "its limiter refuses the sidecar: set server.limiter to false in settings.yml, "
                "or add this address to pass_ip in limiter.toml",
            )
        return super().classify(reply)
