"""Names the operator's own sites, such as a wiki, whose pages searches find but cannot read.

Public sites refuse the sidecar every day, and nobody can mend that. So they are left out.
"""

from collections import defaultdict
from collections.abc import Sequence

from yarl import URL

from sidecar.addresses import is_listed
from sidecar.config import Provider, Settings
from sidecar.diagnostics import Problem
from sidecar.domains import locate
from sidecar.retrieval.pages.routes import PRIVATE_ADDRESS
from sidecar.services import Services
from sidecar.store import StoreDown
from sidecar.types import PageRead

LATEST_REQUESTS = 50
MAX_AGE_S = 86400
MAX_NAMED = 3


async def unread_sites(services: Services) -> list[Problem]:
    """It judges each site by the latest search that found it, on any replica."""
    settings = services.live.current
    if not (settings.web_search.enabled and settings.web_search.read_pages):
        return []
    try:
        since = services.clock.time() - MAX_AGE_S
        traces, _ = await services.store.traces.page(limit=LATEST_REQUESTS, searched=True, since=since)
    except StoreDown:  # which is a problem of its own
        return []
    latest: dict[str, Problem | None] = {}
    for trace in reversed(traces):
        for lookup in trace.lookups:
            names = {lookup.provider, *(call.provider for call in lookup.calls)}
            if asked := [each for name, each in settings.providers.items() if name in names and each.enabled]:
                latest |= site_problems(lookup.pages, asked, settings)
    return [problem for problem in latest.values() if problem][-MAX_NAMED:]


def site_problems(
    pages: Sequence[PageRead], asked: Sequence[Provider], settings: Settings
) -> dict[str, Problem | None]:
    """For each host of one search's pages, why none of its pages was read, if the operator can mend that."""
    by_host: defaultdict[str, list[PageRead]] = defaultdict(list)
    for page in pages:
        if page.status not in ("unneeded", "late", "busy") and (location := locate(page.url)):
            by_host[location.host].append(page)
    own_hosts = {URL(provider.url).raw_host for provider in asked if is_own_search(provider)}
    all_are_private = all(page.reason == PRIVATE_ADDRESS for page in pages)

    problems: dict[str, Problem | None] = dict.fromkeys(by_host)
    for host, reads in by_host.items():
        reasons = {"a login page" if page.status == "wall" else page.reason for page in reads}
        listed = is_listed(host, settings.web_search.private_hosts)
        is_own = listed or host in own_hosts or (bool(own_hosts) and reasons == {"HTTP 401"})
        if reasons == {PRIVATE_ADDRESS} and not listed and (own_hosts or all_are_private):
            cause = f"the pages of {host} are refused, since its address is private, so the model gets only snippets"
            fix = f"if the site is yours, add {host} to private_hosts"
            problems[host] = Problem("pages", cause, fix, "/web-search")
        elif is_own and reasons <= {"HTTP 401", "HTTP 403", "a login page"}:
            cause = f"the pages of {host} answer with {' or '.join(sorted(reasons))}, so the model gets only snippets"
            fix = "the sidecar signs in to no site, so have the provider give each page's whole text with its results"
            problems[host] = Problem("pages", cause, fix, "/providers")
    return problems


def is_own_search(provider: Provider) -> bool:
    return provider.type == "http" or provider.merge
