import asyncio
import json
import signal

import pytest
from aiohttp import web
from yarl import URL

from sidecar import create_app
from sidecar.cli import banner, serve
from sidecar.cli.options import Listening
from sidecar.cli.terminal import Failure
from sidecar.config import Settings
from sidecar.config.loader import load_settings
from sidecar.services import SERVICES
from sidecar.upstream import Upstream
from tests.cli.conftest import announced, replying

FREE = Listening("127.0.0.1", 0, "127.0.0.1", 0)
QUESTION = {"model": "demo", "messages": [{"role": "user", "content": "Zorblax?"}], "stream": True}


async def logged(process, event):
    async for line in process.stderr:
        if (entry := json.loads(line))["event"].startswith(event):
            return entry
    pytest.fail(f"the log ended without {event}")


async def test_a_life_from_start_up_through_reloads_to_sigterm(launch, standin, server_of, http, tmp_path):
    searching, release = asyncio.Event(), asyncio.Event()

    async def held_search(request):
        searching.set()
        await release.wait()
        raw = await http.get(f"{standin}/search", params=request.query)
        return web.json_response(await raw.json())

    config = tmp_path / "sidecar.yaml"
    config.write_text("web_search: {max_results: 2}")
    process = await launch(
        *("serve", "--config", str(config), "--port", "0"),
        SIDECAR_UPSTREAM=f"{standin}/v1",
        SIDECAR_SEARCH=await server_of({"/search": held_search}),
        SIDECAR_ADMIN_TOKEN="a-token-for-this-test",
    )
    summary, url, admin = await announced(process)
    assert "searxng" in summary and "120 s" in summary and "a-token" not in summary

    for text, event, expected in [("9", "settings reloaded", 9), ("many", "reload refused", 9)]:
        config.write_text(f"web_search: {{max_results: {text}}}")
        process.send_signal(signal.SIGHUP)
        await logged(process, event)
        headers = {"Authorization": "Bearer a-token-for-this-test"}
        reply = await http.get(f"{admin}/api/v1/settings/boons", headers=headers)
        assert (await reply.json())["web_search_max_results"] == expected

    answer = await http.post(f"{url}/v1/chat/completions", json=QUESTION)
    await searching.wait()
    process.terminate()
    assert (await logged(process, "stopping"))["running_requests"] == 1
    assert (await http.get(f"{admin}/readyz")).status == 503
    release.set()
    text = await answer.text()
    assert "7.3" in text and text.endswith("data: [DONE]\n\n")
    assert await process.wait() == 0


@pytest.mark.parametrize(("grace_period", "sent"), [(0.05, 1), (600, 2)])
async def test_the_grace_period_or_a_second_signal_ends_the_wait(
    server_of, http, tmp_path, monkeypatch, grace_period, sent
):
    async def endless(request):
        await web.StreamResponse().prepare(request)
        await asyncio.Event().wait()

    monkeypatch.setattr(serve.heap, "tune", lambda: None)
    signals = asyncio.Queue()
    async with serve.start(Settings(upstream=await server_of({"/x": endless})), FREE, tmp_path) as running:
        response = await http.get(running.url / "x")
        for _ in range(sent):
            signals.put_nowait(signal.SIGTERM)
        await serve.run_until_stopped(running, signals, grace_period)
        assert running.services.active == 1
        response.close()


async def test_a_kept_alive_connection_is_closed_while_draining(standin, http, tmp_path):
    async with serve.start(Settings(upstream=standin), FREE, tmp_path) as running:
        running.services.draining = True
        response = await http.get(running.url / "v1/models")
        assert (response.status, response.headers["Connection"]) == (200, "close")


async def test_a_port_in_use_names_its_flag(busy_port, closed_url, tmp_path):
    listening = Listening("127.0.0.1", 0, "127.0.0.1", busy_port)
    with pytest.raises(Failure, match=f"port {busy_port} .* in use.*--admin-port"):
        async with serve.start(Settings(upstream=closed_url), listening, tmp_path):
            pass


async def test_a_start_that_fails_ends_no_edit(busy_port, closed_url, tmp_path):
    async with serve.start(Settings(upstream=closed_url), FREE, tmp_path) as running:
        await running.services.live.edit({"max_body_mb": 7})
        taken = Listening("127.0.0.1", busy_port, "127.0.0.1", 0)
        with pytest.raises(Failure):
            async with serve.start(Settings(upstream=closed_url, max_body_mb=50), taken, tmp_path):
                pass
        await running.services.live.load()
        assert running.services.live.current.max_body_mb == 7


async def test_a_store_error_is_a_message(closed_url, tmp_path):
    with pytest.raises(Failure, match=r"store\.url|SIDECAR_"):
        async with serve.start(Settings(upstream=closed_url, store={"url": "nonsense"}), FREE, tmp_path):
            pass


@pytest.mark.parametrize(
    ("host", "status", "warned"), [("0.0.0.0", 200, True), ("0.0.0.0", 401, False), ("127.0.0.1", 200, False)]
)
async def test_an_open_port_before_a_keyless_upstream_is_said(server_of, capsys, host, status, warned):
    async with Upstream(await server_of({"/{any:.*}": replying({"data": []}, status)}), lambda: "") as upstream:
        await banner.warn_if_open(upstream, URL(f"http://{host}"))
    assert ("the upstream checks no key" in capsys.readouterr().out) is warned


async def test_the_warning_does_not_wait_for_an_upstream_that_is_down(closed_url, capsys):
    async with Upstream(closed_url, lambda: "") as upstream:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(banner.warn_if_open(upstream, URL("http://0.0.0.0")), 0.2)
    assert "unless the upstream checks keys" in capsys.readouterr().out


async def test_the_summary_says_what_is_missing_and_no_password(capsys, tmp_path, aiohttp_server):
    search = ["brave", "tavily", "http://me:hunter2@s.test"]
    settings = load_settings(None, upstream="http://m.test", search=search, environ={})
    parts = (await aiohttp_server(create_app(settings, data_dir=tmp_path))).app[SERVICES]
    banner.show(parts, URL("http://h:1"), URL("http://h:2"), 120)
    summary = capsys.readouterr().out
    assert "tavily (keyless mode" in summary and "brave has no key: set BRAVE_API_KEY" in summary
    assert "searxng (http://s.test)" in summary and "hunter2" not in summary
