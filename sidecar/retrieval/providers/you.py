"""You.com: https://you.com/docs"""

import time

from sidecar.jsonio import Json, as_list
from sidecar.retrieval.providers.base import (
    Adapter,
    Ask,
    Call,
    Fault,
    Hit,
    ProviderError,
    Refusal,
    Reply,
    present,
    rate_limited,
    seconds,
    section,
    unreadable,
)


class You(Adapter):
    origin = "https://ydc-index.io"

    def request(self, ask: Ask, key: str) -> Call:
        body = present(
            query=ask.fitted(),
            count=ask.count,
            freshness=ask.time_range,
            include_domains=ask.hosts(500),
            exclude_domains=ask.exclude,
        )
        return Call("/v1/search", {"X-API-Key": key}, body=body)

    def read(self, body: Json, ask: Ask) -> Reply:
        if not body.keys() & {"results", "metadata"}:
            raise unreadable()
        # News cannot be asked for. The service adds that section when it sees fit.
        web, news = section(body.get("results"), "web"), section(body.get("results"), "news")
        return Reply(
            Hit(
                hit.get("title"),
                hit.get("url"),
                [*as_list(hit.get("snippets")), hit.get("description")],
                hit.get("page_age"),
            )
            for hit in (news + web if ask.news else web + news)
        )

    def classify(self, refusal: Refusal) -> ProviderError:
        error = super().classify(refusal)
        resets_at = seconds(refusal.headers.get("X-RateLimit-Reset"))
        if error.fault is Fault.RATE and not error.wait_s and resets_at:
            return rate_limited(seconds(resets_at - time.time()))
        return error
