"""The real command, in processes of its own, on a real store."""

import asyncio
import json
import resource
from dataclasses import dataclass

import aiohttp
import pytest

from sidecar.store import LiveSettings, UserKey
from tests.cli import conftest as cli
from tests.config.test_edits import configure, providers

http, launch, standin = cli.http, cli.launch, cli.standin
FOUND = "The latest Zorblax release is 7.3"


@dataclass
class Replica:
    process: asyncio.subprocess.Process
    url: str
    admin_url: str
    http: aiohttp.ClientSession

    async def ask(self, question="Zorblax?"):
        """The markers and the answer."""
        body = {"model": "demo", "stream": True, "messages": [{"role": "user", "content": question}]}
        reply = await self.as_ann("POST", "/v1/chat/completions", body)
        chunks = [json.loads(line[6:]) for line in reply.splitlines() if line.startswith("data: {")]
        deltas = [choice["delta"] for chunk in chunks for choice in chunk["choices"]]
        return "".join(delta.get("reasoning_content") or delta.get("content") or "" for delta in deltas)

    async def as_ann(self, method, path, body):
        return await self._call(method, self.url + path, body, {"x-sidecar-user": "ann"})

    async def admin(self, method, path, body=None):
        return await self._call(method, self.admin_url + path, body, {"Authorization": "Bearer admin-token"})

    async def _call(self, method, url, body, headers):
        async with self.http.request(method, url, json=body, headers=headers) as reply:
            assert reply.ok, await reply.text()
            return await reply.text()


@pytest.fixture
def start(launch, standin, http, tmp_path):
    async def start(store_url=""):
        config = tmp_path / "sidecar.yaml"
        sections = {"users": {"identify_by": "header"}, "store": {"url": store_url}}
        config.write_text(json.dumps(sections | {"web_search": {"read_pages": False}}))
        process = await launch(
            *("serve", "--upstream", standin, "--search", standin, "--config", config),
            SIDECAR_DATA_DIR=str(tmp_path / "data"),
            SIDECAR_ADMIN_TOKEN="admin-token",
            SIDECAR_SECRET_KEY="first key",
        )
        _, url, admin_url = await cli.announced(process)
        return Replica(process, url, admin_url, http)

    return start


async def test_two_replicas_let_20_of_100_searches_through_and_sigterm_loses_no_event(postgres, start):
    replicas = await asyncio.gather(start(postgres.url), start(postgres.url))
    answers = await asyncio.gather(*(replicas[n % 2].ask(f"Zorblax {n}?") for n in range(100)))
    for replica in replicas:
        replica.process.terminate()

    assert sum(FOUND in answer for answer in answers) == 20
    assert sum("Web search rate limit exceeded" in answer for answer in answers) == 80
    assert [await replica.process.wait() for replica in replicas] == [0, 0]
    statuses = await postgres.sql("SELECT status, count(*) FROM audit_events GROUP BY 1 ORDER BY 1")
    assert statuses == [("blocked", 80), ("success", 20)]
    linked = "SELECT traces.status, count(*) FROM traces JOIN audit_events ON request_id = traces.id GROUP BY 1"
    assert sorted(await postgres.sql(linked)) == statuses


@pytest.mark.slow
async def test_kill_9_loses_no_setting_key_or_count(sqlite, start, standin):
    replica = await start()
    assert FOUND in await replica.ask()
    patch = providers(brave={"url": standin}) | {"users": {"allow_user_keys": True, "rate_limit": "1/hour"}}
    await replica.admin("PATCH", "/api/v1/settings", patch)
    await replica.as_ann("PUT", "/_sidecar/keys/brave", {"key": "personal"})
    replica.process.kill()
    await replica.process.wait()

    async with sqlite.store() as store, LiveSettings(configure(), store) as live:
        assert live.current.users.rate_limit == "1/hour"
        assert await store.user_keys("ann") == {"brave": UserKey("personal")}
    assert await sqlite.sql("SELECT max(hour_used) FROM counters") == [(1,)]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
@pytest.mark.slow
async def test_answers_go_on_while_the_store_is_full(sqlite, start):
    replica = await start()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.prlimit(replica.process.pid, resource.RLIMIT_FSIZE, (0, limits[1]))  # no file can be written

    assert "I found nothing" in await replica.ask()
    assert "Hello!" in await replica.ask("Hello")
    assert "The store is down" in await replica.admin("GET", "/api/v1/status")
    assert "sidecar_store_up 0" in await replica.admin("GET", "/metrics")

    resource.prlimit(replica.process.pid, resource.RLIMIT_FSIZE, limits)
    replica.process.terminate()
    assert await replica.process.wait() == 0
    assert await sqlite.sql("SELECT query FROM audit_events") == [("Zorblax",)]
