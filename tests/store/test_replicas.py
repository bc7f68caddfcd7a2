"""Two sidecars on one PostgreSQL, with a conversation that moves between them."""

import asyncio

import pytest

from sidecar import create_admin_app, create_app
from sidecar.tracing import REQUEST_ID_HEADER
from tests.server.support import CHAT, user
from tests.standin import Say, search

pytestmark = pytest.mark.usefixtures("quick")

ANN = {"x-sidecar-user": "ann"}
EVIDENCE = b"High tide is at six."


@pytest.fixture
async def replicas(postgres, aiohttp_client, settings_for, model):
    """The proxy port and the management port of each. Ann may search twice, and the model searches at once."""
    users = {"identify_by": "header", "rate_limit": "2/hour"}
    settings = settings_for(store={"url": postgres.url}, users=users, web_search={"read_pages": False})
    model.will(search("zorblax"), Say("Zorblax 7.3 is out [1]."), Say("At six [2]."))
    ports = []
    for app in (create_app(settings), create_app(settings)):
        proxy = await aiohttp_client(app)
        admin = await aiohttp_client(create_admin_app(app), headers={"Authorization": "Bearer admin-token"})
        ports.append((proxy, admin))
    yield ports
    for proxy, _ in ports:  # before their database goes
        await proxy.close()


async def post(proxy, path, **body):
    response = await proxy.post(path, json={"model": "m", **body}, headers=ANN)
    assert response.status == 200
    return await response.json(), response.headers[REQUEST_ID_HEADER]


async def test_they_share_a_users_limit_and_each_shows_the_others_traces(replicas, model):
    model.will(lambda body: search("zorblax") if len(body["messages"]) < 3 else Say("Done."))
    ids = [(await post(replicas[n % 2][0], CHAT, messages=[user("Zorblax?")]))[1] for n in range(3)]
    for _, admin in replicas:
        async with asyncio.timeout(10):
            while len(rows := (await (await admin.get("/api/v1/requests")).json())["requests"]) < 3:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        statuses = {row["id"]: row["status"] for row in rows}
        assert [statuses[request_id] for request_id in ids] == ["success", "success", "blocked"]
        assert [(await admin.get(f"/requests/{request_id}")).status for request_id in ids] == [200] * 3


@pytest.mark.parametrize("same_replica", [True, False])
async def test_a_chat_follow_up_has_the_earlier_evidence_only_where_it_began(replicas, model, same_replica):
    first, _ = await post(replicas[0][0], CHAT, messages=[user("Zorblax?")])
    answer = first["choices"][0]["message"]["content"]
    history = [user("Zorblax?"), {"role": "assistant", "content": answer}, user("And the tide?")]
    second, _ = await post(replicas[not same_replica][0], CHAT, messages=history)

    prompt = model.requests[-1].raw
    assert b"Zorblax 7.3 is out" in prompt and (EVIDENCE in prompt) == same_replica
    assert ("example.com/tides" in second["choices"][0]["message"]["content"]) == same_replica
    if not same_replica:
        assert b"https://example.org/z" in prompt


async def test_a_new_search_on_the_other_replica_reuses_no_number(replicas, model, engine):
    first, _ = await post(replicas[0][0], CHAT, messages=[user("Zorblax?")])
    history = [user("Zorblax?"), {"role": "assistant", "content": first["choices"][0]["message"]["content"]}]
    del engine.results[0]
    model.will(search("tides"), Say("High tide is at six [2]."))
    second, _ = await post(replicas[1][0], CHAT, messages=[*history, user("And the tide?")])
    assert "([2: example.com](https://example.com/tides" in second["choices"][0]["message"]["content"]


async def test_a_messages_follow_up_loses_nothing(replicas, model):
    options = {"max_tokens": 500, "tools": [{"type": "web_search_20250305", "name": "web_search"}]}
    first, _ = await post(replicas[0][0], "/v1/messages", messages=[user("Zorblax?")], **options)
    history = [user("Zorblax?"), {"role": "assistant", "content": first["content"]}, user("And the tide?")]
    second, _ = await post(replicas[1][0], "/v1/messages", messages=history, **options)
    assert EVIDENCE in model.requests[-1].raw and "example.com/tides" in str(second["content"])


async def test_a_response_id_leads_to_the_model_servers_last_round_on_either_replica(replicas, model):
    tools = [{"type": "web_search"}]
    first, _ = await post(replicas[0][0], "/v1/responses", input="Zorblax?", tools=tools, stream=False)
    await post(replicas[1][0], "/v1/responses", input="And the tide?", tools=tools, previous_response_id=first["id"])
    assert model.requests[-1].json["previous_response_id"] == "resp_2"
