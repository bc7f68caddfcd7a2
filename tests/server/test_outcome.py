"""Each request ends in its metrics and one log line."""

import asyncio

from prometheus_client import generate_latest
from structlog.testing import capture_logs

from sidecar import metrics
from sidecar.services import SERVICES
from tests.completion import complete
from tests.server.support import BOONS, CHAT, metric, read_until, request_body, until, user
from tests.standin import CUT, Say, chunk, error, search, sse


def requests(sidecar, outcome, model="m", searched="false"):
    return metric(sidecar, "requests_total", api="chat", model=model, searched=searched, outcome=outcome)


async def test_a_searched_request_is_counted_and_its_time_is_split(sidecar, model, engine, stream):
    engine.handler = lambda request: asyncio.sleep(0.1)
    model.will(search("q", tokens=(10, 5)), Say("https://example.org/z https://example.net/no", tokens=(40, 7)))
    await complete(sidecar, stream, stream_options={"include_usage": True})
    searched = {"model": "m", "searched": "true"}
    assert requests(sidecar, "ok", **searched) == 1
    assert [metric(sidecar, "tokens_total", kind=kind, **searched) for kind in ("prompt", "completion")] == [50, 12]
    assert [metric(sidecar, "citations_total", verdict=verdict) for verdict in ("found", "invented")] == [1, 1]
    assert metric(sidecar, "searches_total", provider="web", status="success") == 1
    assert metric(sidecar, "upstream_round_duration_seconds_count", model="m") == 2
    assert metric(sidecar, "active_requests") == 0

    whole = metric(sidecar, "request_duration_seconds_sum", api="chat", outcome="ok", **searched)
    answer = metric(sidecar, "time_to_answer_seconds_sum", **searched)
    assert 0 < metric(sidecar, "time_to_first_token_seconds_sum", **searched) < answer <= whole
    assert answer >= 0.1
    assert 0 < metric(sidecar, "overhead_seconds_sum") < whole - 0.05


async def test_each_ending_has_its_outcome(sidecar, model):
    await complete(sidecar)
    await complete(sidecar, headers={BOONS: "off"})
    for reply in (error(401, {}), error(503, {}), sse(chunk({"content": "Half"}), CUT)):
        model.will(reply)
        await complete(sidecar)
    assert [requests(sidecar, outcome) for outcome in ("ok", "refused", "upstream_error")] == [2, 1, 2]

    model.will(sse(chunk({"content": "Half"}), asyncio.Event()))
    response = await sidecar.post(CHAT, json=request_body(stream=True))
    await read_until(response, "Half")
    assert metric(sidecar, "active_requests") == 1
    response.close()
    await until(lambda: requests(sidecar, "cancelled") == 1)
    assert metric(sidecar, "active_requests") == 0


async def test_only_a_served_model_gets_a_label_and_only_so_many(sidecar, model, monkeypatch):
    monkeypatch.setattr(metrics, "MAX_MODEL_LABELS", 2)
    model.will(error(404, {"error": "no such model"}))
    await complete(sidecar, model="made-up")
    model.will(Say("Hello."))
    for name in ("a:online", "b", "c"):
        await complete(sidecar, model=name)
    assert requests(sidecar, "refused", "other") == 1
    assert [requests(sidecar, "ok", name) for name in ("a", "b", "c", "other")] == [1, 1, None, 1]


async def test_an_odd_model_name_does_not_break_the_scrape(sidecar):
    for name in ('a"\n\\', "\ud83d", None, ["m"]):
        assert (await complete(sidecar, model=name)).text == "Hello."
    assert b"sidecar_requests_total" in generate_latest(sidecar.app[SERVICES].metrics.registry)


async def test_one_log_line_and_the_metrics_hold_no_text_key_or_user(start, model):
    sidecar = await start(users={"identify_by": "header"})
    model.will(search("hush query"), Say("hush answer"))
    headers = {"Authorization": "Bearer hush", "x-sidecar-user": "hush"}
    with capture_logs() as logs:
        await complete(sidecar, headers=headers, messages=[user("hush question")])
    (line,) = [entry for entry in logs if entry["event"] == "request"]
    expected = {"api": "chat", "model": "m", "outcome": "ok", "status": 200, "searches": 1}
    assert {name: line[name] for name in expected} == expected
    assert "hush" not in str(logs)
    assert b"hush" not in generate_latest(sidecar.app[SERVICES].metrics.registry)
