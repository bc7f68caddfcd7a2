"""What the store promises, seen from the two ports."""

import asyncio
import sqlite3
from dataclasses import dataclass

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient

from sidecar import Settings, create_admin_app, create_app
from tests.standin import Say, search

pytestmark = pytest.mark.usefixtures("quick")


def providers(**entries):
    return {"integrations": {"search": {"cache_ttl_s": 0, "providers": entries}}}


@dataclass
class Sidecar:
    proxy: TestClient
    admin: TestClient

    async def call(self, method, path, body=None):
        response = await self.admin.request(method, f"/api/v1/{path}", json=body)
        assert response.status == 200, await response.text()
        return await response.json()

    async def edit(self, patch):
        await self.call("PATCH", "settings", patch)

    async def ask(self, user="ann", model="m"):
        body = {"model": model, "messages": [{"role": "user", "content": "Tides?"}]}
        response = await self.proxy.post("/v1/chat/completions", json=body, headers={"x-sidecar-user": user})
        assert "At six." in await response.text()

    async def quota_left(self):
        return (await self.call("GET", "status"))["providers"][0]["quota_remaining"]


@pytest.fixture
def searxng(engine):
    return {"type": "searxng", "url": engine.url}


@pytest.fixture
def open_sidecar(aiohttp_client, model, searxng, clock):
    """Its model searches once whenever it is offered the tool."""
    model.will(lambda body: search("tides") if body.get("tools") and len(body["messages"]) < 3 else Say("At six."))

    async def open_sidecar(reread=None, **sections):
        settings = Settings(upstream=model.url, **providers(web=searxng) | sections)
        app = create_app(settings, reread=reread and (lambda: Settings(upstream=model.url, **reread())), clock=clock)
        proxy = await aiohttp_client(app)
        admin = await aiohttp_client(create_admin_app(app), headers={"Authorization": "Bearer admin-token"})
        return Sidecar(proxy, admin)

    return open_sidecar


async def test_a_second_sidecar_with_other_settings_deletes_no_edit(open_sidecar, engine):
    first = await open_sidecar()
    await first.edit(providers(web={"enabled": False, "key": "hush"}) | {"web_search": {"redact": ["Apollo"]}})
    edited = await first.call("GET", "settings")

    second = await open_sidecar(**providers(), web_search={"redact": ["Gemini"]})
    await second.edit({"max_body_mb": 7})
    while (now := await first.call("GET", "settings"))["max_body_mb"] != 7:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    assert now == edited | {"max_body_mb": 7}
    await first.ask()
    assert not engine.queries


async def test_a_reload_of_an_empty_file_deletes_no_edit(open_sidecar, searxng, engine):
    sidecar = await open_sidecar(reread=[providers(web=searxng), {}].pop)
    await sidecar.edit(providers(web={"enabled": False}))
    for _ in range(2):
        await sidecar.call("POST", "reload")
    await sidecar.ask()
    assert not engine.queries


async def test_nothing_is_searched_until_the_edits_are_known(open_sidecar, engine, sqlite):
    first = await open_sidecar()
    await first.edit({"web_search": {"redact": ["secret"]}})
    await first.proxy.close()
    file = sqlite.data_dir / "sidecar.db"
    saved = file.read_bytes()
    file.write_text("not a database " * 99)

    sidecar = await open_sidecar()
    await sidecar.ask()
    assert not (await sidecar.admin.post("/api/v1/search", json={"query": "tides"})).ok
    assert not engine.queries
    assert not any("switched off" in text for text in (await sidecar.call("GET", "status"))["needs_you"])

    file.write_bytes(saved)
    async with asyncio.timeout(5):
        while not engine.queries:
            await sidecar.ask()


@pytest.mark.parametrize(
    ("rule", "matched", "others"),
    [
        ("*test*", ["my-TEST-7b", "test:latest"], ["llama3", "llama3:latest"]),
        ("qwen*", ["Qwen/Qwen3-8B", "qwen3:8b"], ["my-qwen"]),
        ("qwen*:latest", ["qwen3", "Qwen3:latest"], ["qwen3:8b"]),
        ("Llama3", ["llama3", "llama3:latest"], ["llama3:70b"]),
    ],
)
async def test_a_model_rule_ignores_letter_case_and_latest(open_sidecar, engine, rule, matched, others):
    sidecar = await open_sidecar(models={rule: {"web_search": False}})
    for name in matched + others:
        engine.queries.clear()
        await sidecar.ask(model=name)
        assert bool(engine.queries) == (name in others), name


async def test_a_choice_may_be_in_any_letter_case(open_sidecar):
    sidecar = await open_sidecar(users={"identify_by": "Header", "rate_limit": "5/Hour"})
    search = {"strategy": "Priority", "providers": {"Brave": {"quota": "UNLIMITED"}}}
    await sidecar.edit({"integrations": {"search": search}, "models": {"M": {"web_search": "On_Request"}}})
    now = await sidecar.call("GET", "settings")
    search = now["integrations"]["search"]
    assert (search["strategy"], search["providers"]["Brave"]["type"]) == ("priority", "brave")
    assert (now["users"]["rate_limit"], now["models"]["M"]["web_search"]) == ("5/hour", "on_request")


@pytest.mark.parametrize(("rate", "seconds"), [("1/minute", 60), ("1/day", 86400)])
async def test_no_window_outlasts_its_period(open_sidecar, engine, clock, rate, seconds):
    sidecar, now = await open_sidecar(users={"identify_by": "header", "rate_limit": rate}), clock.time()
    for moment in (now + 7200, now, now + seconds + 1):  # two hours fast, then right again
        clock.set(moment)
        engine.queries.clear()
        await sidecar.ask()
    assert engine.queries


async def test_a_named_user_has_a_rate_of_their_own(open_sidecar, engine):
    sidecar = await open_sidecar(users={"identify_by": "header", "rate_limit": "1/hour", "limits": {"ann": "2/day"}})
    await sidecar.edit({"users": {"limits": {"bot": "unlimited", "eve": "0/hour"}}})
    for user, served in {"ann": 2, "bob": 1, "bot": 3, "eve": 0}.items():
        engine.queries.clear()
        for _ in range(3):
            await sidecar.ask(user)
        assert len(engine.queries) == served, user


async def test_a_search_that_fails_costs_its_user_nothing(open_sidecar, engine, model):
    async def refuse(request):
        return web.Response(status=400)

    sidecar = await open_sidecar(users={"identify_by": "header", "rate_limit": "1/hour"})
    for handler, told in [(refuse, "failed"), (None, "High tide"), (None, "rate limit exceeded")]:
        engine.handler = handler
        await sidecar.ask()
        assert told in model.requests[-1].raw.decode()


async def test_a_quota_keeps_its_count_through_other_periods_and_belongs_to_one_key(open_sidecar, searxng, clock):
    sidecar = await open_sidecar(**providers(web=searxng | {"quota": "100/month"}))
    await sidecar.ask()
    await sidecar.edit(providers(web={"quota": "5/hour"}))
    clock.advance(7200)
    await sidecar.ask()
    assert await sidecar.quota_left() == 4
    await sidecar.edit(providers(web={"quota": None}))
    assert await sidecar.quota_left() == 98

    await sidecar.edit(providers(web=None))
    await sidecar.edit(providers(web=searxng | {"quota": "100/month", "key": "another"}))
    assert await sidecar.quota_left() == 100


async def test_an_edit_or_a_key_is_synced_to_disk_before_it_is_acknowledged(open_sidecar, monkeypatch):
    """At synchronous = FULL, SQLite syncs its log at each commit."""
    synced, connect = [], sqlite3.connect

    def traced(*arguments, **options):
        connection, mode = connect(*arguments, **options), ["FULL"]

        def note(statement):
            if statement.startswith("PRAGMA synchronous ="):
                mode.append(statement.split()[-1])
            elif statement.startswith(("UPDATE settings_edits", "INSERT INTO user_keys", "DELETE FROM user_keys")):
                synced.append(mode[-1] == "FULL")

        connection.set_trace_callback(note)
        return connection

    monkeypatch.setattr("sqlite3.connect", traced)
    sidecar = await open_sidecar(**providers(brave={}))
    await sidecar.edit({"users": {"identify_by": "header", "allow_user_keys": True}})
    for key in ("personal", ""):
        await sidecar.proxy.put("/_sidecar/keys/brave", json={"key": key}, headers={"x-sidecar-user": "ann"})
    assert synced == [True] * 3


async def test_a_postgres_url_may_carry_libpqs_options(postgres, open_sidecar):
    options = "connect_timeout=10&channel_binding=prefer&keepalives=1&gssencmode=disable&schema=public"
    sidecar = await open_sidecar(store={"url": f"{postgres.url}?{options}&options=-c%20statement_timeout%3D9000"})
    await sidecar.edit({"max_body_mb": 7})


async def test_a_refused_personal_key_does_not_spend_the_own_key_limit(open_sidecar, aiohttp_server, model):
    async def tavily(request):
        accepted = request.headers["Authorization"] == "Bearer good"
        hit = {"title": "Tides", "url": "https://example.org/", "content": "High tide is at six."}
        return web.json_response({"results": [hit]}, status=200 if accepted else 401)

    app = web.Application()
    app.router.add_post("/search", tavily)
    url = str((await aiohttp_server(app)).make_url(""))
    users = {"identify_by": "header", "allow_user_keys": True, "own_key_rate_limit": "1/hour"}
    sidecar = await open_sidecar(**providers(tavily={"url": url}), users=users)
    for key, told in [("bad", "failed"), ("good", "High tide"), ("good", "rate limit exceeded")]:
        await sidecar.proxy.put("/_sidecar/keys/tavily", json={"key": key}, headers={"x-sidecar-user": "ann"})
        await sidecar.ask()
        assert told in model.requests[-1].raw.decode()
