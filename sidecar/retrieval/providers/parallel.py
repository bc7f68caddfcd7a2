"""Parallel: https://docs.parallel.ai"""

from sidecar.jsonio import Json, as_list
from sidecar.retrieval.providers.base import PASSAGE_CHARS, Adapter, Ask, Call, Hit, Reply, entries, present


class Parallel(Adapter):
    origin = "https://api.parallel.ai"

    def request(self, ask: Ask, key: str) -> Call:
        sources = present(include_domains=ask.hosts(200), exclude_domains=ask.exclude, after_date=ask.since)
        body = present(
            search_queries=[ask.fitted(200)],
            objective=f"Recent news about: {ask.text}" if ask.news else ask.text,  # it has no news field
            mode="fast",  # the default mode costs five times as much
            advanced_settings=present(
                max_results=ask.count,
                source_policy=sources,
                excerpt_settings={"max_chars_per_result": PASSAGE_CHARS},
            ),
        )
        return Call("/v1/search", {"x-api-key": key}, body=body)

    def read(self, body: Json, ask: Ask) -> Reply:
        return Reply(
            Hit(hit.get("title"), hit.get("url"), as_list(hit.get("excerpts")), hit.get("publish_date"))
            for hit in entries(body.get("results"))
        )
