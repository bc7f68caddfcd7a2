"""The Overview page."""

import math
from collections import Counter
from collections.abc import Iterable

from aiohttp import web
from msgspec import Struct

from sidecar.admin.api import discard_edit
from sidecar.admin.pages.form import Form
from sidecar.admin.unread_sites import unread_sites
from sidecar.diagnostics import diagnose
from sidecar.services import SERVICES
from sidecar.store import StoreDown

HOUR = 3600

routes = web.RouteTableDef()


class Chart(Struct, frozen=True):
    hours: dict[int, Counter[str]]  # searches by status, under each hour's start, oldest first
    totals: Counter[str]
    ceiling: int  # the top of the scale: round, and with a whole number halfway up

    @classmethod
    def of(cls, rows: Iterable[tuple[float, str, int]], now: float) -> "Chart":
        this_hour = int(now // HOUR) * HOUR
        hours = {this_hour - ago * HOUR: Counter[str]() for ago in reversed(range(24))}
        for start, status, count in rows:
            if int(start) in hours:
                hours[int(start)][status] += count
        peak = max(counts.total() for counts in hours.values()) or 1
        step = 2 * 10 ** int(math.log10(max(peak / 2, 1)))
        return cls(hours, sum(hours.values(), Counter[str]()), math.ceil(peak / step) * step)


@routes.get("/")
@routes.post("/")
async def overview(request: web.Request) -> web.Response:
    services, form = request.app[SERVICES], await Form.of(request)
    if request.method == "POST":
        with form.catching():
            await discard_edit(services, form.given("discard"))
            form.finish("Discarded the edit.")
    try:
        rows = await services.store.searches_by_hour()
        recent, _ = await services.store.audit(limit=5)
        failed, _ = await services.store.traces.page(limit=3, status="error", since=services.clock.time() - 24 * HOUR)
    except StoreDown:  # "Needs you" says so
        rows, recent, failed = [], [], []
    needs = [*await diagnose(services), *await unread_sites(services)]
    settings = services.live.current
    return form.render(
        "overview",
        needs=needs,
        set_aside=services.live.set_aside,
        chart=Chart.of(rows, services.clock.time()),
        recent=recent,
        failed=failed,
        states=services.retriever.searcher.states(settings),
        settings=settings,
    )
