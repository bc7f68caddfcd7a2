"""A question put through the loop for the Try page, which also shows what the model was given."""

from dataclasses import dataclass, field
from functools import partial

from aiohttp import ClientError

from sidecar.jsonio import as_dict, as_dicts, as_str, dumps, loads
from sidecar.protocols import markers
from sidecar.protocols.chat import ChatExchange
from sidecar.protocols.tools import NAMES, SEARCH
from sidecar.retrieval import citations
from sidecar.server.ladder import Ladder
from sidecar.server.lookups import Lookups
from sidecar.server.loop import Loop
from sidecar.server.offer import is_offered
from sidecar.services import Services
from sidecar.types import ADMIN, Caller
from sidecar.upstream import UpstreamError


@dataclass(slots=True)
class Trial:
    markers: list[str] = field(default_factory=list)
    given: list[str] = field(default_factory=list)
    answer: str = ""
    sources: list[tuple[str, str]] = field(default_factory=list)
    invented: list[str] = field(default_factory=list)
    error: str = ""


async def _admin() -> Caller:
    return ADMIN


async def try_question(services: Services, model: str, question: str) -> Trial:
    settings, upstream = services.live.current, services.upstream
    body = {"model": model, "messages": [{"role": "user", "content": question}]}
    exchange = ChatExchange(dumps(body), body)
    if not is_offered(exchange, {settings.web_search.header: SEARCH}, settings):
        return Trial(error="Web search is off for this model: check the switch, the providers and its grant.")

    lookups = Lookups(services, settings, exchange, _admin)
    note = "" if await upstream.has_own_prompt(model, upstream.own_key) else settings.web_search.system_note
    headers = {**upstream.own_key, "Content-Type": "application/json"}
    ask = partial(upstream.send, "POST", "/v1/chat/completions", headers, decompress=True)
    loop = Loop(exchange, Ladder(exchange, upstream, lookups.tools, note), lookups, ask, lambda _: None, None)
    trial = Trial()
    try:
        if reply := await loop.run():
            async with reply:
                trial.error = f"The model server answered with status {reply.status}."
                if reply.status == 200:
                    trial.error = "The model refused the tool or gave nothing with it, so it answered without search."
                    choices = as_dicts(as_dict(loads(await reply.read())).get("choices"))
                    trial.answer = "".join(as_str(as_dict(choice.get("message")).get("content")) for choice in choices)
        else:
            trial.answer = str(exchange.rounds[-1].text)
    except (UpstreamError, ClientError, ValueError) as error:
        trial.error = str(error)

    for lookup in (lookup for turn in loop.turns for lookup in turn.lookups if lookup.call.name in NAMES):
        trial.markers.append(markers.started(lookup.call.name, lookup.subject).strip())
        if lookup.error:
            trial.markers.append(markers.failed(lookup.call.name, str(lookup.error)).strip())
        trial.given.append(lookup.text(False))
    if loop.turns:
        checked = citations.check(trial.answer, exchange.sources)
        trial.sources = list(dict.fromkeys((found.source.title, found.source.url) for found in checked.found))
        trial.invented = list(checked.invented)
    return trial
