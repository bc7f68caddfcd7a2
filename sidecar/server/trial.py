"""A question of the operator's own, put through the engine as a client's would be."""

from dataclasses import dataclass, field

from aiohttp import ClientError, ClientResponse

from sidecar.engine.offer import with_search
from sidecar.jsonio import as_dict, as_dicts, as_str, dumps, loads
from sidecar.protocols import markers
from sidecar.protocols.apis import CHAT
from sidecar.protocols.tools import NAMES, SEARCH
from sidecar.server.driver import Driver, Origin, Output
from sidecar.services import Services
from sidecar.types import ADMIN, Caller, Query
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
    settings, key = services.live.current, services.upstream.own_key
    body = {"model": model, "messages": [{"role": "user", "content": question}]}
    request = with_search(CHAT.format.parse(dumps(body), body), {settings.web_search.header: SEARCH}, settings)
    if not request:
        return Trial(error="Web search is off for this model: check the switch, the providers and its grant.")
    origin = Origin("/v1/chat/completions", {**key, "Content-Type": "application/json"}, _admin, key)
    driver, trial = await Driver.create(services, settings, CHAT, request, origin), Trial()
    try:
        outcome = await driver.drive(Output())
        if isinstance(outcome, ClientResponse):
            async with outcome:
                if outcome.status != 200:
                    raise UpstreamError(f"The model server answered with status {outcome.status}.")
                trial.error = "The model refused the tool or gave nothing with it, so it answered without search."
                reply = await outcome.read()
        else:
            reply = driver.finish(outcome)
        choices = as_dicts(as_dict(loads(reply)).get("choices"))
        trial.answer = "".join(as_str(as_dict(choice.get("message")).get("content")) for choice in choices)
    except (UpstreamError, ClientError, ValueError) as error:
        trial.error = str(error)

    for lookup in (lookup for turn in driver.run.lookups.turns for lookup in turn.lookups if lookup.call.name in NAMES):
        query = lookup.query
        subject = query.text if isinstance(query, Query) else query.url if query else ""
        trial.markers.append(markers.started(lookup.call.name, subject).strip())
        if lookup.error:
            trial.markers.append(markers.failed(lookup.call.name, str(lookup.error)).strip())
        trial.given.append(lookup.text)
    trial.sources = list(dict.fromkeys((found.source.title, found.source.url) for found in driver.encoder.cited))
    trial.invented = driver.encoder.invented
    return trial
