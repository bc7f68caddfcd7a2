"""SearXNG, self-hosted: https://docs.searxng.org/dev/search_api.html"""

import re

from sidecar.jsonio import Json
from sidecar.retrieval.providers.base import (
    Adapter,
    Ask,
    Call,
    Fault,
    Hit,
    ProviderError,
    Refusal,
    Reply,
    entries,
    present,
)

# A word that starts with one of these picks an engine, a language or a timeout, unless it is in quotes.
_COMMAND = re.compile(r"(?<!\S)[!:<]\S*")


class SearXNG(Adapter):
    origin = ""  # the settings always give one

    def request(self, ask: Ask, key: str) -> Call:
        text = _COMMAND.sub(r'"\g<0>"', ask.fitted())
        params = present(
            q=f"{text} {ask.site_terms()}".strip(),
            format="json",
            categories=ask.topic,
            time_range=ask.time_range,
        )
        return Call("/search", {}, params=params)

    def read(self, body: Json, ask: Ask) -> Reply:
        found = entries(body.get("results"))
        # A few engines are always down. So an empty narrowed search is widened before it counts as an outage.
        if not found and body.get("unresponsive_engines") and not ask.narrowed:
            raise ProviderError(Fault.BLIP, "its engines did not answer: see its /stats page")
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

    def classify(self, refusal: Refusal) -> ProviderError:
        if refusal.status == 401:
            return ProviderError(Fault.SETUP, "it wants a sign-in: write its url as https://user:password@host")
        if refusal.status == 403:
            return ProviderError(Fault.SETUP, "its JSON output is off: add json to search.formats in settings.yml")
        if refusal.status == 429 or (refusal.status == 302 and refusal.headers.get("Location") == "/"):
            return ProviderError(
                Fault.SETUP,
                "its limiter refuses the sidecar: set server.limiter to false in settings.yml, "
                "or add this address to pass_ip in limiter.toml",
            )
        return super().classify(refusal)
