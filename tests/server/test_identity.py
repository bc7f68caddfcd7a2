"""Whose allowance a search spends, and under whose name it is audited."""

import asyncio

from aiohttp import web

from sidecar import USER, setup
from sidecar.services import SERVICES
from tests.completion import complete
from tests.server.support import told
from tests.standin import Say, search


async def may_search(sidecar, model, *callers):
    allowed = []
    for headers in callers:
        model.will(lambda body: Say("Done.") if "tool_call_id" in str(body) else search("q"))
        assert (await complete(sidecar, headers=headers)).text == "Done."
        allowed.append("rate limit" not in told(model.requests[-1])[0])
    return allowed


async def audited(sidecar, count):
    async with asyncio.timeout(5):
        while len(events := (await sidecar.app[SERVICES].store.audit(limit=10))[0]) < count:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
    return events[::-1]


def key(name):
    return {"Authorization": f"Bearer {name}"}


def check_keys(model, header, valid):
    async def guarded(request):
        if request.headers.get(header, "").removeprefix("Bearer ") not in valid:
            return web.Response(status=401)
        return await model._handle(request.clone(rel_url="/inner/chat/completions"))

    model.routes["/v1/chat/completions"] = guarded


async def test_by_default_there_are_no_users_to_limit(start, model):
    sidecar = await start(users={"rate_limit": "1/day"})
    assert await may_search(sidecar, model, *[{**key("ann"), "x-sidecar-user": "ann"}] * 2) == [True, True]
    assert {event.user for event in await audited(sidecar, 2)} == {""}


async def test_a_header_names_the_user_and_those_without_it_are_one(start, model):
    sidecar = await start(users={"identify_by": "header", "header": "x-who", "rate_limit": "1/day"})
    callers = [{"x-who": "ann"}, {"x-who": "ann"}, {"x-who": "bob"}, {}, {"x-sidecar-user": "cy"}]
    assert await may_search(sidecar, model, *callers) == [True, False, True, True, False]


async def test_a_key_that_the_upstream_checks_names_the_user_but_is_not_recorded(start, model):
    check_keys(model, "Authorization", ("ann-key", "bob-key"))
    sidecar = await start(users={"identify_by": "api_key", "rate_limit": "1/day"})
    callers = [key("ann-key"), {**key("ann-key"), "x-api-key": "made-up"}, key("bob-key")]
    assert await may_search(sidecar, model, *callers) == [True, False, True]
    users = {event.user for event in await audited(sidecar, 3)}
    assert len(users) == 2
    assert not any(name in user for user in users for name in ("ann-key", "bob-key"))


async def test_made_up_keys_earn_no_fresh_allowance_from_a_keyless_upstream(start, model):
    sidecar = await start(users={"identify_by": "api_key", "rate_limit": "1/day"})
    assert await may_search(sidecar, model, key("one"), key("two")) == [True, False]


async def test_nor_beside_the_key_that_the_upstream_checks(start, model):
    check_keys(model, "x-api-key", ("ann-key",))
    sidecar = await start(users={"identify_by": "api_key", "rate_limit": "1/day"})
    callers = [{**key(made_up), "x-api-key": "ann-key"} for made_up in ("one", "two")]
    assert await may_search(sidecar, model, *callers) == [True, False]


async def test_the_audit_gets_the_project_and_the_conversation(start, model):
    sidecar = await start(users={"identify_by": "header"})
    common = {"OpenAI-Project": "proj", "X-OpenWebUI-Chat-Id": "chat"}
    ours = {"x-sidecar-user": "Zoë\t" + "x" * 500, "x-sidecar-project": "p", "x-sidecar-conversation": "c"}
    await may_search(sidecar, model, common, {**common, **ours})
    first, second = await audited(sidecar, 2)
    assert (first.user, first.project, first.conversation) == ("", "proj", "chat")
    assert (second.user[:4], second.project, second.conversation) == ("Zoëx", "p", "c")
    assert len(second.user) <= 200


async def test_the_callers_key_and_the_admin_token_stay_out_of_a_query(start, model, engine, monkeypatch):
    monkeypatch.setenv("SIDECAR_ADMIN_TOKEN", "plain-admin-words")
    model.will(search("why 401 with plain-alice-words and plain-admin-words"), Say("Done."))
    await complete(await start(), headers={"Authorization": "Bearer plain-alice-words"})
    assert engine.queries == ["why 401 with and"]


async def test_a_redacted_word_does_not_leave_as_a_domain(start, model, engine):
    model.will(Say(calls=[("web_search", {"query": "roadmap", "domains": ["projectx.corp.example"]})]), Say("Done."))
    question = [{"role": "user", "content": "What is on projectx.corp.example?"}]
    completion = await complete(await start(web_search={"redact": ["projectx"]}), messages=question)
    assert (completion.text, engine.queries) == ("Done.", [])


async def test_a_user_named_by_the_applications_sign_in_is_limited(aiohttp_client, settings_for, model, engine):
    @web.middleware
    async def sign_in(request, handler):
        request[USER] = "alice"
        return await handler(request)

    app = web.Application(middlewares=[sign_in])
    setup(app, settings_for(users={"rate_limit": "1/hour"}))
    model.will(search("one"), search("two"), Say("Done."))
    await complete(await aiohttp_client(app))
    assert engine.queries == ["one"]
