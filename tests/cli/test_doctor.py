import re

import pytest
from aiohttp import web
from structlog.testing import capture_logs
from yarl import URL

from sidecar.cli import serve
from sidecar.cli.doctor import examine
from sidecar.cli.options import Listening, Setup
from sidecar.config import Settings, StoreSettings
from sidecar.metrics import Metrics
from sidecar.retrieval.retriever import TEST_QUERY
from sidecar.store import Store
from tests.cli.conftest import replying
from tests.engine.servers import as_vllm
from tests.retrieval.pages.network import PUBLIC
from tests.standin import Say, search

MODELS = replying({"data": [{"id": "m"}]})
VLLM = '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'


@pytest.fixture
def doctor(standin, tmp_path, capsys):
    async def doctor(config="", upstream=standin, search=(standin,), models=("demo",), ports=(0, 0)):
        (tmp_path / "s.yaml").write_text(config)
        setup = Setup(upstream, search, tmp_path / "s.yaml", tmp_path)
        with capture_logs():
            well = await examine(setup, Listening("127.0.0.1", ports[0], "127.0.0.1", ports[1]), models, 10)
        printed = capsys.readouterr().out
        assert well is ("FAIL" not in printed)
        return printed

    return doctor


def model_that(answer, status=200):
    async def chat(request):
        if "tools" in await request.json():
            return web.json_response(answer, status=status)
        return web.json_response({"choices": [{"message": {"content": "Hi"}}]})

    return {"/v1/models": MODELS, "/v1/chat/completions": chat}


async def test_a_sound_setup_passes_with_a_time_for_each_check(doctor):
    printed = await doctor("models: {demo-no-tools: {function_calling: false}}", models=())
    passed = re.findall(r"^(.+?) +ok +\d+\.\d\d s", printed, re.MULTILINE)
    assert passed == ["settings", "ports", "store", "search", "provider searxng", "pages", "upstream", "model demo"]
    assert printed.endswith("All is well.\n")


@pytest.mark.parametrize(
    ("handlers", "fix"),
    [
        ({}, "point --upstream"),
        ({"/v1/models": replying({}, 401)}, "set upstream_api_key"),
        ({"/v1/models": MODELS, "/v1/chat/completions": replying({}, 401)}, "set upstream_api_key"),
        (model_that({"error": {"message": "something odd"}}, 400), "set `function_calling: prompt`"),
        ({"/v1/models": MODELS, "/v1/chat/completions": replying({"error": "no memory"}, 500)}, "look in its log"),
        (model_that({"choices": [{"message": {"content": "It is 2."}}]}), "its chat template may drop tools"),
        (model_that({"choices": [{"message": {"content": '<c>web_search {"query"'}}]}), "match the server's"),
    ],
)
async def test_an_upstream_fault_names_its_fix(doctor, server_of, handlers, fix):
    assert f"fix: {fix}" in await doctor(upstream=await server_of(handlers), models=())


@pytest.mark.parametrize(
    ("refusal", "status", "tip"),
    [
        ({"object": "error", "message": VLLM}, 400, "start vLLM with --enable-auto-tool-choice"),
        ({"error": {"message": "tools param requires --jinja flag"}}, 500, "start llama-server"),
        ({"error": {"message": "m does not support tools"}}, 400, "use a model that can call"),
    ],
)
async def test_a_model_whose_server_refuses_tools_is_prompted_and_no_fault(doctor, server_of, refusal, status, tip):
    printed = await doctor(upstream=await server_of(model_that(refusal, status)), models=())
    assert "strategy: prompted, since the server refuses tools" in printed
    assert f"tip: for native calls, {tip}" in printed and printed.endswith("All is well.\n")


@pytest.mark.parametrize(
    ("config", "script", "said"),
    [
        ("", [search("z")], "calls the search tool\n    strategy: tool calls"),
        ("", [Say('<tool_call>{"name": "web_search", "arguments": {"query": "z"}}</tool_call>')], "calls the search"),
        ("", [Say("No idea.", tokens=(70, 3)), Say('web_search("z")')], "in words\n    strategy: prompted, since its"),
        ("models: {m: {web_search: always}}", [Say("No idea.")], "strategy: search first, since web_search is always"),
    ],
)
async def test_a_models_check_names_its_strategy_and_searches_nothing(
    doctor, model, engine, tmp_path, config, script, said
):
    as_vllm(model)
    engine.results = []
    model.will(*script)
    printed = await doctor(config, upstream=model.url, search=(engine.url,), models=())
    assert said in printed and "context: 40960 tokens" in printed and "All is well" in printed
    assert engine.queries == [TEST_QUERY]
    async with Store(StoreSettings(), tmp_path, Metrics()) as store:
        assert [event.query for event in (await store.audit(limit=9))[0]] == [TEST_QUERY]


async def test_pages_out_of_reach_are_a_warning_with_a_fix(pages, doctor, engine):
    pages.network.names = {"example.org": [], "example.com": []}
    printed = await doctor(search=(engine.url,))
    assert re.search(r"pages +WARN.*no result page can be reached.*2 unreachable\)\n +fix: let the sidecar", printed)
    assert printed.endswith("apart from the warning above.\n")


@pytest.mark.parametrize(
    ("proxy", "addresses", "fix"),
    [
        ("CLOSED", [], "set web_search.proxy_resolves_names to true"),
        ("", ["198.18.0.7"], "add that network to web_search.private_hosts"),
        ("CLOSED", [PUBLIC], "that the proxy runs"),
        ("gopher://127.0.0.1:1", [PUBLIC], "check the address and password in HTTPS_PROXY"),
    ],
)
async def test_a_proxy_that_keeps_pages_away_gets_its_own_fix(
    pages, doctor, engine, closed_url, monkeypatch, proxy, addresses, fix
):
    monkeypatch.setenv("https_proxy", proxy.replace("CLOSED", closed_url))
    pages.network.port = URL(closed_url).port
    pages.network.names = {"example.org": addresses, "example.com": addresses}
    assert re.search(f"pages +WARN.*\n +fix: .*{fix}", await doctor(search=(engine.url,)))


async def test_a_page_that_fails_is_named_with_its_reason(pages, doctor, engine):
    pages.html["/z"] = "<p>Zorblax 7.3 is out."
    assert "example.com:443: HTTP 404" in await doctor(search=(engine.url,))


async def test_an_upstream_that_is_down_or_speaks_no_tls(doctor, closed_url, standin):
    assert "fix: check that the model server runs" in await doctor(upstream=closed_url, models=())
    assert "write http://" in await doctor(upstream=standin.replace("http", "https"), models=())


@pytest.mark.parametrize(
    ("kind", "status", "fix"), [("searxng", 403, "json"), ("searxng", 429, "limiter"), ("tavily", 401, "key")]
)
async def test_a_provider_fault_names_its_fix(doctor, server_of, kind, status, fix):
    url = await server_of({"/search": replying("no", status)})
    config = f"integrations: {{search: {{providers: {{p: {{type: {kind}, url: '{url}', key: sk9Zq}}}}}}}}"
    printed = await doctor(config, search=())
    assert re.search(f"provider p +FAIL.*{fix}", printed, re.IGNORECASE)
    assert "sk9Zq" not in printed


async def test_bad_settings_and_a_port_in_use_are_both_told(doctor, busy_port):
    printed = await doctor("web_serch: {}", ports=(busy_port, 0))
    assert "did you mean web_search?" in printed and f"port {busy_port} on 127.0.0.1 is in use" in printed


async def test_ports_held_by_a_running_sidecar_are_no_fault(doctor, standin, tmp_path):
    listening = Listening("127.0.0.1", 0, "127.0.0.1", 0)
    async with serve.start(Settings(upstream=standin), listening, tmp_path) as running:
        printed = await doctor(ports=(running.url.port, running.admin_url.port))
    assert "a sidecar is running already" in printed and "All is well" in printed


async def test_a_bad_store_does_not_hide_the_other_checks(doctor):
    printed = await doctor("store: {url: nonsense}")
    assert re.search("store +FAIL", printed) and re.search("provider searxng +ok", printed)


async def test_the_research_settings_are_shown_and_a_prompted_model_needs_no_tools(doctor, standin):
    entry = f"{{type: searxng, url: '{standin}', merge: true, params: {{engines: x}}, headers: {{X-Team: s3cret}}}}"
    printed = await doctor(
        "web_search: {language: de, private_hosts: [wiki.internal]}\n"
        "models: {demo-no-tools: {function_calling: prompt, context_tokens: 4096}}\n"
        f"integrations: {{search: {{providers: {{p: {entry}}}}}}}",
        search=(),
        models=(),
    )
    for fact in (
        "language: de",
        "wiki.internal",
        "context: 4096 tokens",
        "strategy: prompted, since function_calling is prompt",
        "params engines",
        "headers X-Team",
        "All is well",
    ):
        assert fact in printed
    assert "s3cret" not in printed


async def test_it_lists_what_the_pages_list(doctor):
    printed = await doctor("users: {allow_user_keys: true}", search=("brave",))
    assert re.search("provider brave +FAIL.*has no key\n +fix: set BRAVE_API_KEY", printed)
    assert re.search("users +FAIL.*not identified\n +fix: set users.identify_by", printed)
