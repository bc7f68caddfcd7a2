"""Tavily, with a key or keyless: https://docs.tavily.com"""

from sidecar.jsonio import Json, as_dict, as_str
from sidecar.retrieval.providers.base import (
    NO_CREDIT,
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
    seconds,
)


class Tavily(Adapter):
    origin = "https://api.tavily.com"

    def request(self, ask: Ask, key: str) -> Call:
        headers = {"Authorization": f"Bearer {key}"} if key else {"X-Tavily-Access-Mode": "keyless"}
        body = present(
            query=ask.fitted(),
            max_results=ask.count,
            topic=ask.topic,
            time_range=ask.time_range,
            include_domains=ask.hosts(300),
            exclude_domains=ask.exclude,
            search_depth="basic",
            include_answer=True,
            include_published_date=True,
        )
        return Call("/search", headers, body=body)

    def read(self, body: Json, ask: Ask) -> Reply:
        hits = (
            Hit(
                hit.get("title"),
                hit.get("url"),
                [hit.get("content")],
                hit.get("published_date"),
                hit.get("score"),
            )
            for hit in entries(body.get("results"))
        )
        return Reply(hits, as_str(body.get("answer")))

    def classify(self, refusal: Refusal) -> ProviderError:
        if refusal.status in (432, 433):
            return ProviderError(Fault.SETUP, NO_CREDIT)
        cap = as_dict(refusal.body.get("error"))
        if refusal.status == 429 and cap:
            wait_s = seconds(cap.get("retry_after_seconds")) or super().classify(refusal).wait_s
            return ProviderError(Fault.RATE, "its keyless allowance is used up: wait, or set a key", wait_s)
        return super().classify(refusal)
