"""SearXNG, self-hosted: https://docs.searxng.org/dev/search_api.html"""

import re
from typing import Any

from sidecar.jsonio import Json, as_dict, as_dicts, as_list, as_str
from sidecar.retrieval.search.providers.base import (
    Adapter,
    ErrorKind,
    ErrorReply,
    ProviderError,
    ProviderQuery,
    ProviderRequest,
    ProviderResponse,
    RawResult,
    bearer,
    entries,
    present,
)
from sidecar.retrieval.search.providers.locales import locale

MAX_PANELS = 2  # of infoboxes, and of answers: they come first, and must leave room for the results
# A word that starts with one of these picks an engine, a language or a timeout, unless it is in quotes.
_COMMAND = re.compile(r"(?<!\S)[!:<]\S*")
_SAFE_SEARCH = {"off": "0", "moderate": "1", "strict": "2"}
_LIMITER = (
    "its limiter refuses the sidecar: set server.limiter to false in settings.yml, "
    "or add this address to pass_ip in limiter.toml"
)


class SearXNG(Adapter):
    origin = ""  # the settings always give one

    def request(self, query: ProviderQuery, key: str) -> ProviderRequest:
        text = _COMMAND.sub(r'"\g<0>"', query.fitted())
        params = present(
            q=f"{text} {query.site_terms()}".strip(),
            format="json",
            categories=query.topic,
            time_range=query.time_range,
            language=locale(query.language, query.country),
            safesearch=_SAFE_SEARCH.get(query.safe_search),
        )
        return ProviderRequest("/search", bearer(key), params=params)

    def add_params(self, fields: Json, params: Json) -> Json:
        if "engines" in params:  # SearXNG would ask the category's engines as well
            fields = {name: value for name, value in fields.items() if name != "categories"}
        return super().add_params(fields, params)

    def read(self, body: Json, query: ProviderQuery) -> ProviderResponse:
        results = [
            RawResult(
                hit.get("title"), hit.get("url"), [hit.get("content")], hit.get("publishedDate"), hit.get("score")
            )
            for hit in entries(body.get("results"))
        ]
        panels = [
            *map(_infobox, as_dicts(body.get("infoboxes"))[:MAX_PANELS]),
            *map(_answer, as_list(body.get("answers"))[:MAX_PANELS]),
        ]
        # A panel that names its page is a result, which can be cited and filtered. The rest are the short answer.
        hits = [panel for panel in panels if panel.url] + results
        answer = " ".join(text for panel in panels if not panel.url for text in (panel.title, *panel.passages) if text)
        # A few engines are always down. So a search with a topic or time range is first retried without them.
        if not (hits or answer or query.narrowed) and body.get("unresponsive_engines"):
            raise ProviderError(ErrorKind.ENGINES, "it found nothing while engines failed: see its /stats page")
        return ProviderResponse(hits, answer)

    def classify(self, reply: ErrorReply) -> ProviderError:
        error = super().classify(reply)
        if reply.status == 401:
            return ProviderError(
                ErrorKind.SETUP, "it wants a sign-in: check its key, or write its url as https://user:password@host"
            )
        if reply.status == 403:
            return ProviderError(ErrorKind.SETUP, "its JSON output is off: add json to search.formats in settings.yml")
        if reply.status == 429 and not error.wait_s:  # the limiter names no wait, unlike a gateway in front
            return ProviderError(ErrorKind.RATE, _LIMITER)
        if reply.status == 302 and reply.headers.get("Location") == "/":
            return ProviderError(ErrorKind.SETUP, _LIMITER)
        return error


def _infobox(box: Json) -> RawResult:
    urls = map(as_str, [box.get("id"), *(link.get("url") for link in as_dicts(box.get("urls")))])
    url = next((url for url in urls if url.startswith(("http://", "https://"))), "")
    facts = [
        f"{as_str(fact.get('label'))}: {fact['value']}."
        for fact in as_dicts(box.get("attributes"))
        if isinstance(fact.get("value"), str | int | float)
    ]
    return RawResult(as_str(box.get("infobox")), url, [as_str(box.get("content")), *facts])


def _answer(answer: Any) -> RawResult:
    """searx sends text. SearXNG sends an object with a text, translations or the weather."""
    fields = as_dict(answer)
    texts = [answer, fields.get("answer"), as_dict(fields.get("current")).get("summary")]
    texts += (translation.get("text") for translation in as_dicts(fields.get("translations")))
    return RawResult("", as_str(fields.get("url")), [as_str(text) for text in texts])
