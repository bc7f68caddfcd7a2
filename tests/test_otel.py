"""With a collector named, each trace reaches it through OpenTelemetry's SDK."""

import subprocess
import sys

import pytest
from aiohttp import web
from structlog.testing import capture_logs

from tests.completion import complete
from tests.server.support import user
from tests.standin import Say, error, search

TRACE_ID, PARENT_ID = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
CALLER = {"traceparent": f"00-{TRACE_ID}-{PARENT_ID}-01", "tracestate": "a=1", "baggage": "b=2"}

pytestmark = pytest.mark.slow  # for the SDK's import


@pytest.fixture
async def collector(aiohttp_server, monkeypatch):
    """The exports that it has received, as protobuf."""
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    async def take(request):
        exports.append(ExportTraceServiceRequest.FromString(await request.read()))
        return web.Response(content_type="application/x-protobuf")

    exports, app = [], web.Application()
    app.router.add_post("/v1/traces", take)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", str((await aiohttp_server(app)).make_url("")))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return exports


def spans_in(exports):
    scopes = [scope for export in exports for resource in export.resource_spans for scope in resource.scope_spans]
    return [span for scope in scopes for span in scope.spans]


def attributes(holder):
    return {item.key: getattr(item.value, item.value.WhichOneof("value")) for item in holder.attributes}


async def test_a_searched_request_is_a_tree_under_the_callers_span(pages, collector, start, model, engine):
    async def note_headers(request):
        asked.append(request)

    asked, engine.handler = [], note_headers
    key = "sk-hush0123456789abcdefghijklmnop"
    model.will(search(f"zorblax {key}", tokens=(10, 5)), Say("hush [1]", tokens=(40, 7)))
    sidecar = await start()
    await complete(sidecar, stream=False, headers=CALLER, messages=[user("hush")])
    await sidecar.close()

    root, first, second, tool, call, *reads = spans = spans_in(collector)
    names = ["sidecar chat", "chat m", "chat m", "execute_tool web_search", "retrieval web", "read page", "read page"]
    assert [span.name for span in spans] == names
    assert {span.trace_id.hex() for span in spans} == {TRACE_ID} and root.parent_span_id.hex() == PARENT_ID
    for parent, children in ((root, (first, second, tool)), (tool, (call, *reads))):
        for child in children:
            assert child.parent_span_id == parent.span_id
            assert parent.start_time_unix_nano <= child.start_time_unix_nano <= parent.end_time_unix_nano
    usage = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 40, "gen_ai.usage.output_tokens": 7}
    assert usage.items() <= attributes(second).items()
    assert attributes(tool)["gen_ai.retrieval.query.text"].startswith("zorblax")
    assert attributes(collector[0].resource_spans[0].resource)["service.name"] == "search-sidecar"
    assert "hush" not in str(collector)

    assert model.requests[0].headers["traceparent"] == CALLER["traceparent"]
    assert asked and pages.requests
    assert [name for request in (*asked, *pages.requests) for name in CALLER if name in request.headers] == []


async def test_a_failure_is_an_error_and_an_odd_request_loses_no_span(collector, start, model, monkeypatch):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "ours")
    sidecar = await start(web_search={"read_pages": False})
    model.will(search("odd \ud83d"), Say("Fine.", tokens=(10**30, 1)), error(503, {"error": "hush"}))
    await complete(sidecar, stream=False, headers={"traceparent": "nonsense"})
    await complete(sidecar)
    await complete(sidecar, headers={"traceparent": f"00-{TRACE_ID}-{PARENT_ID}-00"})  # the caller did not sample it
    await sidecar.close()

    spans = spans_in(collector)
    odd, failed = [span for span in spans if not span.parent_span_id]
    assert (odd.status.code, failed.status.code, len(spans)) == (0, failed.status.STATUS_CODE_ERROR, 7)
    assert attributes(spans[-1])["error.type"] == "503" and "hush" not in str(collector)
    assert attributes(collector[0].resource_spans[0].resource)["service.name"] == "ours"


async def test_without_the_extra_the_log_says_so_and_answers_go_on(collector, start, monkeypatch):
    monkeypatch.setitem(sys.modules, "sidecar.otel", None)
    with capture_logs() as lines:
        sidecar = await start()
    assert "search-sidecar[otel]" in str(lines)
    assert (await sidecar.post("/v1/chat/completions", json={"model": "m", "messages": [user("Hi")]})).ok


def test_without_a_collector_nothing_of_it_is_imported(monkeypatch):
    monkeypatch.delenv("OTEL_EXPORTER_OTLP_ENDPOINT", raising=False)
    program = """
import asyncio, sys
from aiohttp import web
from sidecar import Settings, create_app

async def start():
    runner = web.AppRunner(create_app(Settings(upstream="http://model.test")))
    await runner.setup()
    await runner.cleanup()

asyncio.run(start())
sys.exit(any(name.startswith("opentelemetry") for name in sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
