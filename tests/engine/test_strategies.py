"""Every model searches: by tool calls, by being prompted, or with the sidecar searching first."""

import json

import pytest
from aiohttp import web

from tests.completion import complete
from tests.engine.servers import as_llama_cpp, as_ollama, as_vllm
from tests.protocols.clients import QUESTION, Failed, Messages, user
from tests.protocols.common import FOUND, WEATHER, streamed, tool_names, whole
from tests.server.support import metric
from tests.standin import Say, error, search

HOW_TO_CITE = 'Answer directly and cite by number, like "According to [1], ...".'
PROMPTED = {"models": {"m": {"function_calling": "prompt"}}}
ALWAYS = {"models": {"m": {"web_search": "always"}}}
CITED, LINKED = "It is 7.3 [1].", "It is 7.3 ([1: example.org](https://example.org/z))."
FOLLOW_UP = [user("What is the weather in Oslo?"), {"role": "assistant", "content": "Rain."}, user("and tomorrow?")]


def is_prompted(seen):
    return b'web_search(\\"' in seen.raw and not seen.json.get("tools")


async def test_a_prompted_model_searches_and_cites(connect, model, engine):
    client = await connect(**PROMPTED)
    model.will(Say('web_search("zorblax")'), Say(CITED))
    answer = await client.ask()
    assert (answer.text, engine.queries, answer.tokens) == (LINKED, ["zorblax"], (20, 10))
    first, second = (seen.json[client.history_key] for seen in model.requests)
    assert all(map(is_prompted, model.requests))
    assert [item["role"] for item in second] == ["user", "assistant"] * (len(second) // 2) + ["user"]
    assert [item["content"] for item in second[: len(first)]] == [item["content"] for item in first]
    assert second[-1]["content"].index(FOUND.decode()) < second[-1]["content"].rindex(QUESTION)


@streamed
async def test_small_talk_costs_a_prompted_model_one_round(connect, model, engine):
    assert (await (await connect(**PROMPTED)).ask()).text == "Hello."
    assert (len(model.requests), engine.queries) == (1, [])


async def test_the_instruction_leaves_the_system_prompt_alone(start, model):
    sidecar, system = await start(**PROMPTED), {"role": "system", "content": "Be brief."}
    await complete(sidecar)
    await complete(sidecar, messages=[system, user("Hi")])
    bare, own = (seen.json["messages"] for seen in model.requests)
    assert "system" not in [message["role"] for message in bare]
    assert (own[0], own[-1]) == (system, user("Hi"))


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


HI = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Hi."}}


async def test_searching_first_takes_a_short_message_as_it_stands(connect, model, engine):
    client = await connect(**ALWAYS)
    model.will(Say(CITED))
    assert ((await client.ask()).text, engine.queries) == (LINKED, [QUESTION])
    [seen] = model.requests
    [message] = seen.json[client.history_key]
    assert message["content"].endswith(f"</web_results>\n\n{QUESTION}\n\n{HOW_TO_CITE}")
    assert FOUND in seen.raw
    assert tool_names(seen) == []


@pytest.mark.parametrize("history", [FOLLOW_UP, [user("Some context. " * 100 + "Will it rain in Oslo?")]])
@streamed
async def test_a_follow_up_or_a_long_message_gets_a_hidden_round(connect, model, engine, history):
    client = await connect(**ALWAYS)
    model.will(Say('Query: "Oslo weather tomorrow"\n', tokens=(40, 6)), Say("Sun.", tokens=(300, 2)))
    answer = await client.ask(history, limit=5)
    assert (answer.text, answer.tokens, engine.queries) == ("Sun.", (340, 8), ["Oslo weather tomorrow"])
    hidden, last = model.requests
    assert b"Oslo" in hidden.raw
    assert client.limited(5).items() <= last.json.items()


async def test_where_the_model_writes_no_query_the_users_words_are_searched(start, model, engine):
    model.will(Say(reasoning="Let me think", cut_short=True), Say("Sun."))
    assert (await complete(await start(**ALWAYS), messages=FOLLOW_UP)).text == "Sun."
    assert engine.queries == ["What is the weather in Oslo? and tomorrow?"]


@pytest.mark.parametrize("history", [None, FOLLOW_UP], ids=["first message", "follow-up"])
@streamed
async def test_no_query_leaves_for_a_refused_key(connect, model, engine, history):
    model.key = "another"
    with pytest.raises(Failed, match="Wrong key") as failure:
        await (await connect(**ALWAYS)).ask(history)
    assert (failure.value.status, engine.queries) == (401, [])


@pytest.mark.parametrize(("status", "queries"), [(200, ["What is new?"]), (500, [])])
@pytest.mark.parametrize(("probed", "text"), [(422, "missing field `messages`"), (400, "No connected db.")])
async def test_behind_a_router_only_a_real_request_proves_the_key(start, model, engine, probed, text, status, queries):
    async def router(request):
        if await request.read() == b"{}":
            return web.Response(status=probed, text=text)
        return web.json_response({"id": "c", "object": "chat.completion", "choices": [HI]}, status=status)

    model.routes["/v1/chat/completions"] = router
    assert ((await complete(await start(**ALWAYS), stream=False)).status, engine.queries) == (status, queries)


@whole
async def test_a_prompted_model_searches_first_only_when_asked(connect, model, engine):
    client = await connect(**PROMPTED)
    await client.ask()
    assert engine.queries == []
    await client.ask(model="m:online", search=False)
    assert (engine.queries, model.requests[-1].json["model"]) == ([QUESTION], "m")


@whole
async def test_a_turn_that_ends_in_a_tools_result_does_not_search_first(connect, model, engine):
    client = await connect(**ALWAYS)
    model.will(Say(calls=[WEATHER]), Say("Done."))
    answer = await client.ask(own_tool=True)
    await client.ask([user(QUESTION), *answer.items, client.result(answer.calls[0][0], "Rain.")], own_tool=True)
    assert engine.queries == [QUESTION]
    assert model.requests[-1].raw.count(FOUND) == 1


@pytest.mark.parametrize("dialect", [Messages])
async def test_claude_codes_request_is_always_a_search(client, model, engine):
    model.will(Say("From memory."))
    asked = [user([{"type": "text", "text": "Perform a web search for the query: zorblax 7"}])]
    answer = await client.ask(asked, tool_choice={"type": "auto"})
    assert answer.queries == engine.queries == ["zorblax 7"]


@pytest.mark.parametrize("fields", [{"structured_outputs": {"choice": ["a"]}}, {"grammar": "x"}, {"guided_regex": "a"}])
async def test_a_grammar_is_treated_as_a_response_format(sidecar, model, engine, fields):
    as_vllm(model)
    await complete(sidecar, **fields)
    assert (model.requests[0].json.keys(), engine.queries) == ({"model", "messages", "stream", *fields}, [])
    model.will(Say("a"))
    assert (await complete(sidecar, web_search_options={}, **fields)).text == "a"
    assert engine.queries == ["What is new?"]
    assert b"cite" not in model.requests[-1].raw


async def test_beside_a_schema_an_unknown_server_gets_strict_tools(sidecar, model):
    await complete(sidecar, web_search_options={}, response_format={"type": "json_object"})
    assert all(tool["function"]["strict"] for tool in model.requests[0].json["tools"])


HISTORY = "\n### Chat History:\n<chat_history>\nUSER: Hi\n</chat_history>"
UPLOAD = '### Task:\nRespond to the user query using the provided context.\n<source id="1">%s</source>\n\nSum it up'


@pytest.mark.parametrize(
    ("messages", "is_job"),
    [
        ([user("### Task:\nGenerate a concise title." + " Guidelines." * 200 + HISTORY)], True),
        ([{"role": "system", "content": "You are a title generator. You output ONLY"}, user("Hi"), user("Ho")], True),
        ([user(UPLOAD % HISTORY)], False),
        ([user(UPLOAD % "" + HISTORY)], False),
        ([user("What does 'You are a title generator' mean?")], False),
    ],
)
async def test_background_jobs_are_relayed(start, model, engine, messages, is_job):
    await complete(await start(**ALWAYS), model="m:online", messages=messages)
    assert (model.requests[0].json == {"model": "m", "messages": messages, "stream": True}) == is_job
    assert bool(engine.queries) != is_job


async def test_a_server_that_refuses_to_count_still_searches(sidecar, model, engine):
    refusal = error(422, {"detail": [{"type": "extra_forbidden", "loc": ["body", "stream_options"]}]})
    model.will(
        lambda body: refusal if "stream_options" in body else Say("So.") if "tool" in roles(body) else search("x")
    )
    for _ in range(2):
        assert (await complete(sidecar, max_tokens=99)).text == "So."
    assert (engine.queries, len(model.requests)) == (["x", "x"], 5)


def roles(body):
    return [message["role"] for message in body["messages"]]


async def test_a_stream_is_counted_by_the_server_and_the_client_gets_no_usage_unasked(sidecar, model):
    model.will(search("x", tokens=(10, 201)), Say("So."))
    assert (await complete(sidecar, max_tokens=300)).usage is None
    assert model.requests[1].json["max_tokens"] == 99


@whole
async def test_the_requests_location_reaches_the_provider(connect, model, engine, dialect):
    if dialect.name == "ollama":
        pytest.skip("its library has no such field")
    seen = []

    async def note(request):
        seen.append(json.dumps(dict(request.query)))

    engine.handler = note
    client = await connect(web_search={"language": "en", "country": "DE"})
    model.will(search("x"), Say("So."))
    flat, nested = ({"user_location": {"type": "approximate", **place}} for place in (NL, {"approximate": NL}))
    await client.ask(**({"search": flat} if client.hosted else {"web_search_options": nested}))
    assert "en-NL" in seen[0]


NL = {"country": "NL"}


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


async def test_a_failed_hidden_round_does_not_cost_the_search(start, model, engine):
    model.will(error(500, b"Oops"), Say("Sun."))
    assert (await complete(await start(**ALWAYS), messages=FOLLOW_UP)).text == "Sun."
    assert len(engine.queries) == 1


async def test_a_model_that_copies_an_earlier_call_after_searching_first_gets_its_search(start, model, engine):
    sidecar = await start(**PROMPTED)
    model.will(Say('web_search("a")'), Say("One."), Say("b"), Say('web_search("c")'), Say("Two."))
    history = [
        user(QUESTION),
        {"role": "assistant", "content": (await complete(sidecar, messages=[user(QUESTION)])).text},
    ]
    completion = await complete(sidecar, model="m:online", messages=[*history, user("More?")])
    assert (completion.text, engine.queries) == ("Two.", ["a", "b", "c"])


@whole
async def test_always_needs_no_hosted_tool(connect, model, engine):
    await (await connect(**ALWAYS)).ask(search=False)
    assert engine.queries == [QUESTION]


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
