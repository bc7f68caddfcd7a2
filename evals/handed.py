"""The figure that needs no model: how often the answer is in the text that the model is handed."""

from evals.corpus import PLACES
from evals.web import BASELINE_TEXT, PROVIDER_TEXT, Web
from sidecar.config import Settings, StoreSettings
from sidecar.metrics import Metrics
from sidecar.retrieval.sources import Sources
from sidecar.store import Store
from sidecar.types import Caller, Findings, PageQuery

SETTINGS = Settings(upstream="http://unused.example")


async def measure(sites, questions, results, folder):
    """The question is the query. Reading opens the first result."""
    yield ["Setting", "Answer handed over", *map(str.title, PLACES), "Mean characters"]
    metrics = Metrics()
    async with Store(StoreSettings(), folder, metrics) as store:
        for name, text_length, reads in [
            ("first 400 characters", BASELINE_TEXT, False),
            ("best passages", PROVIDER_TEXT, False),
            ("best passages and reading", PROVIDER_TEXT, True),
        ]:
            async with Web(sites, text_length).serving() as web, web.reader(store, metrics) as reader:
                texts = {q: await _handed(q.ask, web, results, reader if reads else None) for q in questions}
            groups = [questions, *([q for q in questions if q.place == place] for place in PLACES)]
            shares = [f"{sum(q.is_answered_in(texts[q]) for q in group)}/{len(group)}" for group in groups]
            yield [name, *shares, sum(map(len, texts.values())) // len(texts)]


async def _handed(question, web, results, reader):
    sources = Sources()
    listing = sources.add(Findings("eval", question, tuple(web.search(question)[:results])))
    if not reader:
        return listing.text()
    page = await reader.read(PageQuery(listing.sources[0].url, question), Caller(), SETTINGS)
    return listing.text() + sources.add_page(page, question).text()
