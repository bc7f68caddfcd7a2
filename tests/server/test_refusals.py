"""One request's failure changes nothing for the others. Only what is known of the model itself is remembered."""

import asyncio

import pytest

from sidecar import create_admin_app, create_app
from tests.completion import complete
from tests.server.support import WEATHER, offered, until, user
from tests.standin import Raw, Say, error

ANSWER = Say("Hello.")
NO_TOOLS = "m does not support tools"


def refusal(message, status=400):
    return error(status, {"error": {"message": message}})


def has_note(seen):
    return seen.json["messages"][0]["role"] == "system"


async def test_passing_failures_of_requests_in_flight_do_not_end_search(sidecar, model):
    all_arrived = asyncio.Event()
    model.will(*[Raw([all_arrived, b"Internal Server Error"], 500)] * 4, ANSWER)
    requests = asyncio.gather(*(complete(sidecar) for _ in range(4)))
    await until(lambda: len(model.requests) == 4)
    all_arrived.set()
    assert [completion.text for completion in await requests] == ["Hello."] * 4
    await complete(sidecar)
    assert "web_search" in offered(model.requests[-1])


ODD_REQUESTS = [
    ("Cannot use custom grammar constraints with tools.", {"grammar": "root ::= x", "web_search_options": {}}),
    ("grammar does not support tools", {"grammar": "root ::= x", "web_search_options": {}}),
    ("Invalid 'tools': expected an array of at most 128 items.", {"tools": [WEATHER] * 128}),
    ("More than 128 tools are not supported", {"tools": [WEATHER] * 128}),
    ("Tools are not supported with images", {}),
    ("This model does not support function calling when a prefix is given", {}),
    ("Invalid schema for function 'weather'", {}),
    ("The function crashed", {}),
    ("Bad request", {}),
    (f"Invalid input: '{NO_TOOLS}'", {"messages": [user(NO_TOOLS)]}),
    ("Invalid stop: 'tools param requires --jinja flag'", {"stop": "tools param requires --jinja flag"}),
    ("No endpoints found that support tool use.", {"provider": {"only": ["one"]}}),
    ("Function tools with reasoning_effort are not supported", {"reasoning_effort": "high"}),
]


async def test_an_error_about_one_request_does_not_end_search(sidecar, model):
    for number, (message, fields) in enumerate(ODD_REQUESTS):
        for _ in range(3):
            model.will(refusal(message), ANSWER)
            assert (await complete(sidecar, model=f"m{number}", **fields)).text == "Hello."
            model.will(ANSWER)
            await complete(sidecar, model=f"m{number}")
            assert "web_search" in offered(model.requests[-1]), message
            if "provider" in fields or "reasoning_effort" in fields:  # remembered, for that value alone
                break


@pytest.mark.parametrize(
    ("message", "fields"),
    [
        ("The system is busy", {}),
        ("Unknown role in message 7", {}),
        ("Invalid input: 'System role not supported'", {"messages": [user("System role not supported")]}),
    ],
)
async def test_an_error_about_one_request_does_not_take_the_note_from_others(sidecar, model, message, fields):
    model.will(refusal(message, 500), ANSWER)
    assert (await complete(sidecar, **fields)).text == "Hello."
    await complete(sidecar)
    assert has_note(model.requests[-1])


@pytest.mark.parametrize(
    ("message", "status"),
    [
        ('"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set', 400),
        ("registry.ollama.ai/library/llama3:latest does not support tools", 400),
        ("tools param requires --jinja flag", 500),
        ("Unsupported param: tools", 500),
        ("No endpoints found that support tool use.", 404),
        ("Function tools with reasoning_effort are not supported for m in /v1/chat/completions.", 400),
        ("`tools` is not supported with this model", 400),
        ("System role not supported", 400),
    ],
)
async def test_what_a_model_lacks_is_remembered_until_a_reload(
    aiohttp_client, settings_for, model, monkeypatch, message, status
):
    monkeypatch.setenv("SIDECAR_ADMIN_TOKEN", "t" * 32)
    app = create_app(settings_for())
    sidecar, admin = await aiohttp_client(app), await aiohttp_client(create_admin_app(app))
    is_sent = has_note if "System" in message else offered
    model.will(lambda body: refusal(message, status) if is_sent(model.requests[-1]) else ANSWER)
    for _ in range(2):
        assert (await complete(sidecar)).text == "Hello."
    assert (await admin.post("/api/v1/reload", json={}, headers={"Authorization": f"Bearer {'t' * 32}"})).ok
    await complete(sidecar)
    assert [bool(is_sent(seen)) for seen in model.requests] == [True, False, False, True, False]
