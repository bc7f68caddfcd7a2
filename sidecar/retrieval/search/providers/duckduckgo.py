"""DuckDuckGo's HTML results, through the `ddgs` package. It has no API, so this provider is not an `Adapter`.

`DDGS.text` is not used. It reports a rate limit as "No results found", and it may ask other engines, which the operator
did not choose. So we use the package's DuckDuckGo engine alone, and read the status ourselves.
"""

import asyncio
import logging
import os
import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, urlsplit

from sidecar.config import Provider
from sidecar.retrieval.search.providers.base import (
    ErrorKind,
    ProviderError,
    ProviderQuery,
    ProviderResponse,
    RawReply,
    RawResult,
    rate_limited,
)
from sidecar.retrieval.search.providers.locales import locale

URL = "https://html.duckduckgo.com/html/"
TIMEOUT_S = 10  # a thread cannot be cancelled, so a call that the pool has given up on ends by this
_SAFE_SEARCH = {"off": "-2", "moderate": "-1", "strict": "1"}
_OWN_CODES = {"gb": "uk", "nb": "no", "ja": "jp", "ko": "kr"}  # of countries and languages
# A word such as !w, or a first word such as \cats, redirects to another site, unless it is in quotes.
_COMMAND = re.compile(r"(?<!\S)!\S*|^\\\S*")
_SAYS_NO_RESULTS = re.compile(r"no[ -]+results?\b", re.IGNORECASE)
_CHALLENGE = re.compile(r"anomaly-modal|anomaly\.js|challenge-form")

# The package blocks. Threads of its own keep a stalled DuckDuckGo from taking those of the store and the resolver.
_threads = ThreadPoolExecutor(4, thread_name_prefix="duckduckgo")


async def search(provider: Provider, query: ProviderQuery, proxy: str | None) -> tuple[RawReply, list[RawResult]]:
    return await asyncio.get_running_loop().run_in_executor(_threads, _search, provider, query, proxy)


def understand(reply: RawReply, results: list[RawResult]) -> ProviderResponse:
    """Only a page that says so means that nothing was found."""
    if reply.status in (202, 403, 418, 429) or (not results and _CHALLENGE.search(reply.text)):
        raise rate_limited(None)
    if reply.status != 200:
        raise ProviderError(ErrorKind.TEMPORARY, f"it failed with HTTP {reply.status}: wait, or add another provider")
    if not results and not _SAYS_NO_RESULTS.search(reply.text):
        raise ProviderError(ErrorKind.TEMPORARY, "its page is not a list of results: upgrade the ddgs package")
    return ProviderResponse(results)


def _search(provider: Provider, query: ProviderQuery, proxy: str | None) -> tuple[RawReply, list[RawResult]]:
    from ddgs.engines.duckduckgo import Duckduckgo
    from ddgs.exceptions import DDGSException

    logging.getLogger("primp").setLevel(logging.CRITICAL)  # it logs each URL, which holds the query
    engine = Duckduckgo(proxy, TIMEOUT_S, verify=os.environ.get("SSL_CERT_FILE") or True)
    text = _COMMAND.sub(r'"\g<0>"', query.fitted())
    text = f"{text} {query.site_terms()}".strip()
    fields = engine.build_payload(text, _region(query), "", query.time_range and query.time_range[0])
    if query.safe_search:  # the package drops it
        fields["kp"] = _SAFE_SEARCH[query.safe_search]
    fields = fields | {name: str(value) for name, value in provider.params.items()} | {"q": text}
    headers = {name: value.get_secret_value() for name, value in provider.headers.items()}
    place = "params" if engine.search_method == "GET" else "data"
    try:
        url = provider.url or engine.search_url
        response = engine.http_client.request(
            engine.search_method, url, headers=headers, follow_redirects=False, **{place: fields}
        )
    except DDGSException:  # its text holds the query
        raise ProviderError(ErrorKind.TEMPORARY, "it could not be reached: check the network and HTTPS_PROXY") from None
    reply = RawReply(response.status_code, response.text)
    if reply.status != 200 or "<" not in reply.text:
        return reply, []
    # The package's own result type would unescape each link, which breaks one that holds %26 or %2F.
    results = []
    for item in engine.extract_tree(reply.text).xpath(engine.items_xpath):
        found = {name: "".join(item.xpath(path)) for name, path in engine.elements_xpath.items()}
        if link := _target(found["href"]):
            results.append(RawResult(found["title"], link, [found["body"]]))
    return reply, results


def _target(href: str) -> str:
    """Where a link leads. One that stays on DuckDuckGo is an advertisement."""
    try:
        link = parse_qs(urlsplit(href).query)["uddg"][0] if "duckduckgo.com/l/?" in href else href
    except (KeyError, ValueError):
        return ""
    return "" if link.startswith("https://duckduckgo.com/y.js") else link


def _region(query: ProviderQuery) -> str:
    """Such as `de-de` or `uk-en`. `wt-wt` is no region."""
    language, _, country = locale(query.language, query.country).lower().partition("-")
    if not country:
        return "wt-wt"
    return f"{_OWN_CODES.get(country, country)}-{_OWN_CODES.get(language, language)}"
