"""The manual's recipes against real Meilisearch and MediaWiki."""

import pytest

from sidecar.config import StoreSettings
from sidecar.metrics import Metrics
from sidecar.retrieval.retriever import Retriever
from sidecar.store import Store
from sidecar.types import Caller, Query
from tests.real import search_servers
from tests.retrieval.search.recipes import KEY, recipe_settings

PAGES = {
    "Holidays & leave?": "Everyone has 31 days of paid holiday. Ask your manager two weeks ahead.",
    "VPN": "The gateway of the VPN is called Kestrel.",
}
AWKWARD_QUERIES = ['holiday "paid', "holiday&srlimit=0&action=logout", "holiday \\", "{count} {query}", "*", "休暇"]


@pytest.fixture(scope="module", params=["meilisearch", "mediawiki"])
def settings(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    servers = {"meilisearch": lambda: search_servers.meilisearch(folder, PAGES, KEY)}
    servers["mediawiki"] = lambda: search_servers.mediawiki(folder, PAGES)
    with servers[request.param]() as origin:
        yield recipe_settings(request.param, folder, origin)


@pytest.fixture
async def search(settings, tmp_path):
    metrics = Metrics()
    async with Store(StoreSettings(), tmp_path, metrics) as store, Retriever(store, metrics) as retriever:
        yield lambda text: retriever.retrieve(Query(text), Caller(), settings, 0)


async def test_the_recipe_finds_the_page_and_its_link_leads_there(search):
    (result,) = (await search("paid holiday")).results
    assert result.title == "Holidays & leave?"
    assert "31 days of paid holiday" in result.snippet
    assert "Ask your manager" in (result.text or search_servers.get(result.url))


async def test_no_match_is_an_empty_answer(search):
    assert (await search("zeppelin")).results == ()


@pytest.mark.parametrize("query", AWKWARD_QUERIES)
async def test_an_awkward_query_is_searched_as_text(search, query):
    findings = await search(query)
    assert findings.query == query
    assert {result.title for result in findings.results} <= PAGES.keys()
