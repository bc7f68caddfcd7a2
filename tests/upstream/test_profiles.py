"""What is found out about a model, and what one request teaches the next."""

import pytest
from aiohttp import web

from tests.completion import complete
from tests.engine.servers import HI, as_llama_cpp, as_ollama, as_vllm, is_prompted, tokens
from tests.protocols.clients import user
from tests.server.support import metric
from tests.standin import Say, error, search


@pytest.fixture(params=[True, False], ids=["streamed", "whole"])
def stream(request):
    return request.param


@pytest.fixture
def rich(engine):
    """More text than any context here can hold."""
    sentence = "The tide of {} comes in at {} and goes out to the sea. "
    texts = ("".join(sentence.format(f"a{page}", hour) for hour in range(300)) for page in range(5))
    engine.results = [{"title": "T", "url": f"https://example.org/{n}", "content": t} for n, t in enumerate(texts)]


@pytest.mark.parametrize("server", [as_ollama, as_llama_cpp])
async def test_the_servers_metadata_decides_from_the_first_request(sidecar, model, server):
    server(model, tools=False)
    await complete(sidecar)
    assert [is_prompted(seen) for seen in model.requests] == [True]
    assert metric(sidecar, "strategies_total", model="m", strategy="prompted", reason="metadata") == 1


async def test_the_servers_kind_is_found_out_once(sidecar, model):
    shown = []

    async def show(request):
        shown.append(request)
        raise web.HTTPNotFound

    model.routes["/api/show"] = show
    for name in "abc":
        await complete(sidecar, model=name)
    assert len(shown) == 1


@pytest.mark.parametrize("status", [403, 500])
async def test_a_refused_caller_hides_the_servers_kind_from_nobody(sidecar, model, status):
    as_llama_cpp(model, tools=False)
    props = model.routes["/props"]

    async def guarded(request):
        return await props(request) if "good" in request.headers["Authorization"] else web.Response(status=status)

    model.routes["/props"] = guarded
    for key in ("bad", "good"):
        await complete(sidecar, headers={"Authorization": f"Bearer {key}"})
    assert is_prompted(model.requests[-1])


@pytest.mark.parametrize(
    ("before", "fields", "tokens", "demoted"),
    [
        ([], {}, 35, True),
        ([], {}, 200, False),
        ([search("x"), Say("So.")], {}, 35, False),
        ([], {"truncate_prompt_tokens": 35}, 35, False),
        ([], {"chat_template": "{{ messages }}"}, 35, False),
    ],
    ids=["dropped", "shown", "it has called before", "the client cut the prompt", "the client's own template"],
)
async def test_usage_shows_a_template_that_drops_tools(sidecar, model, stream, before, fields, tokens, demoted):
    as_vllm(model)
    if before:
        model.will(*before)
        await complete(sidecar)
    model.will(Say("Hello.", tokens=(tokens, 5)))
    await complete(sidecar, stream, **fields)
    count = len(model.requests)
    await complete(sidecar, stream)
    assert [is_prompted(seen) for seen in model.requests[count:]] == [demoted]


async def test_cached_tokens_count_as_usage(sidecar, model):
    usage = {"prompt_tokens": 30, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": 170}}
    model.will({"id": "c", "object": "chat.completion", "usage": usage, "choices": [HI]})
    for _ in range(2):
        await complete(sidecar, stream=False)
    assert not any(map(is_prompted, model.requests))


def roles(body):
    return [message["role"] for message in body["messages"]]


async def test_a_server_that_refuses_to_count_still_searches(sidecar, model, engine):
    refusal = error(422, {"detail": [{"type": "extra_forbidden", "loc": ["body", "stream_options"]}]})
    model.will(
        lambda body: refusal if "stream_options" in body else Say("So.") if "tool" in roles(body) else search("x")
    )
    for _ in range(2):
        assert (await complete(sidecar, max_tokens=99)).text == "So."
    assert (engine.queries, len(model.requests)) == (["x", "x"], 5)


async def test_a_gateway_that_refuses_to_count_in_other_words_costs_one_search(sidecar, model, engine):
    refusal = error(400, b"Bad request")
    model.will(
        lambda b: (
            refusal if "stream_options" in b else search("x") if "tools" in b and "tool" not in roles(b) else Say("So.")
        )
    )
    for _ in range(2):
        assert (await complete(sidecar)).text == "So."
    assert engine.queries == ["x"]


@pytest.mark.parametrize("server", [as_ollama, as_llama_cpp, lambda model: as_vllm(model, 4096)])
async def test_the_server_tells_the_contexts_size(start, model, rich, server):
    server(model)
    model.will(search("a"), Say("So."))
    await complete(await start(web_search={"evidence_chars": 50_000}))
    assert 1000 < tokens(model.requests[-1].json) < 4096


async def test_an_overflow_error_teaches_the_size(sidecar, model, rich):
    overflow = error(400, {"error": {"message": "This model's maximum context length is 1000 tokens."}})
    model.will(
        lambda body: overflow if tokens(body) > 1000 else Say("So.") if len(body["messages"]) > 2 else search("a")
    )
    assert [(await complete(sidecar)).text, len(model.requests)] == ["So.", 3]
    assert [(await complete(sidecar)).text, len(model.requests)] == ["So.", 5]


async def test_an_error_that_quotes_the_request_teaches_nothing(sidecar, model, rich):
    words = "maximum context length is 500 tokens"
    model.will(error(400, {"error": f"Bad input: {words}"}), Say("So."), search("a"), Say("So."))
    await complete(sidecar, messages=[user(words)])
    await complete(sidecar)
    assert tokens(model.requests[-1].json) > 1000


async def test_an_error_that_recurs_without_the_evidence_teaches_nothing(sidecar, model, rich):
    model.will(error(400, b'Unknown field {"n_ctx": 512}'))
    await complete(sidecar, n_ctx=512)
    model.will(search("a"), Say("So."))
    await complete(sidecar)
    assert tokens(model.requests[-1].json) > 1000


async def ollama_chat(sidecar, model, **options):
    model.will(search("a"), Say("So."))
    await sidecar.post("/api/chat", json={"model": "m", "messages": [user("Hi")], "stream": False, "options": options})
    return model.requests[-1].json


async def test_one_requests_num_ctx_changes_nothing_for_the_others(start, model, rich):
    as_ollama(model, loaded=lambda: model.requests and model.requests[-1].json["options"].get("num_ctx", 32768))
    sidecar = await start(web_search={"evidence_chars": 20_000})
    small, usual = await ollama_chat(sidecar, model, num_ctx=1024), await ollama_chat(sidecar, model)
    assert tokens(small) < 1024
    assert tokens(usual) > 4096 - 512, "more than Ollama's least context would leave beside an answer"
    assert (small["truncate"], small["shift"], "truncate" in model.requests[0].json) == (False, False, False)


async def test_a_relayed_requests_num_ctx_changes_nothing_either(sidecar, model, rich):
    as_ollama(model, loaded=lambda: model.requests and model.requests[-1].json["options"].get("num_ctx", 32768))
    job = {"model": "m", "messages": [user("Hi")], "stream": False, "options": {"num_ctx": 512}}
    await sidecar.post("/api/chat", json=job, headers={"x-sidecar-task": "title"})
    assert tokens(await ollama_chat(sidecar, model)) > 1000


RESTRICTIONS = {
    "a small count": [Say("Hello.", tokens=(30, 5))],
    "a refusal of tools": [error(400, {"error": "m does not support tools"}), Say("Hello.")],
    "a refusal of the note": [error(400, {"error": "System role not supported"}), Say("Hello.")],
    "an overflow": [search("a"), error(400, {"error": "maximum context length is 900 tokens"}), Say("Hello.")],
}


@pytest.mark.parametrize("replies", RESTRICTIONS.values(), ids=RESTRICTIONS)
@pytest.mark.parametrize("header", ["Authorization", "X-OpenWebUI-User-Id"])
async def test_what_a_gateway_does_for_one_caller_changes_nothing_for_another(sidecar, model, rich, replies, header):
    async def last_round_of(caller):
        model.will(search("a"), Say("So."))
        await complete(sidecar, stream=False, headers={header: caller})
        body = model.requests[-1].json
        return "tools" in body, roles(body), tokens(body) > 900

    model.will(*replies)
    await complete(sidecar, stream=False, headers={header: "ann"})
    assert await last_round_of("ann") != (usual := (True, ["system", "user", "assistant", "tool"], True))
    assert await last_round_of("bob") == usual


async def test_the_users_of_one_key_share_what_the_models_own_server_shows(sidecar, model):
    as_vllm(model)
    model.will(Say("Hello.", tokens=(30, 5)))
    for name in ("ann", "bob"):
        await complete(sidecar, headers={"X-OpenWebUI-User-Id": name})
    assert [is_prompted(seen) for seen in model.requests] == [False, True]
