import json
import time

import pytest

from sidecar.cli.options import Setup
from sidecar.cli.search import search
from sidecar.cli.terminal import Failure
from sidecar.config import Settings, StoreSettings
from sidecar.metrics import Metrics
from sidecar.store import AuditEvent, LiveSettings, Store


async def test_results_are_listed_with_no_upstream_set(standin, tmp_path, capsys):
    await search("marathon", Setup(None, (standin,), None, tmp_path), as_json=False)
    assert "1. Tarn Valley marathon\n   http://127.0.0.1:" in capsys.readouterr().out


async def test_json_is_the_result_structure(standin, tmp_path, capsys):
    await search("marathon", Setup(None, (standin,), None, tmp_path), as_json=True)
    findings = json.loads(capsys.readouterr().out.splitlines()[-1])
    assert set(findings) == {"provider", "query", "answer", "results", "response_time"}
    assert findings["results"][0]["url"].endswith("/marathon")


async def test_no_provider_says_what_to_pass(tmp_path):
    with pytest.raises(Failure, match="pass --search"):
        await search("x", Setup(None, (), None, tmp_path), as_json=False)


async def test_it_expires_none_of_the_servers_audit_log(standin, tmp_path):
    def servers_store():
        return Store(StoreSettings(audit_days=365), tmp_path, Metrics())

    async with servers_store() as store:
        store.record(AuditEvent(time.time() - 90 * 86400, "old", "success", "p", 1, 1, "", "", ""))
    await search("new", Setup(None, (standin,), None, tmp_path), as_json=False)
    async with servers_store() as store:
        assert [event.query for event in (await store.audit(limit=9))[0]] == ["new", "old"]


async def test_it_obeys_the_admins_edits(engine, tmp_path):
    async with Store(StoreSettings(), tmp_path, Metrics()) as store:
        await LiveSettings(Settings(upstream=engine.url), store).edit({"web_search": {"redact": ["Apollo"]}})
    await search("Apollo budget", Setup(None, (engine.url,), None, tmp_path), as_json=False)
    assert engine.queries == ["budget"]
