"""The Overview page."""

import math
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from aiohttp import web

from sidecar.admin.render import page
from sidecar.diagnostics import diagnose
from sidecar.services import SERVICES
from sidecar.store import StoreDown

HOUR = 3600

routes = web.RouteTableDef()


@dataclass(frozen=True, slots=True)
class Chart:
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
async def overview(request: web.Request) -> web.Response:
    services = request.app[SERVICES]
    try:
        rows = await services.store.searches_by_hour()
        recent, _ = await services.store.audit(limit=5)
    except StoreDown:  # "Needs you" says so
        rows, recent = [], []
    settings = services.live.current
    return page(
        request,
        "overview",
        needs=await diagnose(services),
        chart=Chart.of(rows, time.time()),
        recent=recent,
        states=services.retriever.searcher.states(settings),
        upstream=settings.upstream,
    )
