"""The sidecar searches before it asks the model."""

import random

import pytest

from sidecar.engine.commands import ShowResults
from sidecar.engine.strategies.links import LinkNames, without_paths
from sidecar.upstream.profile import SERVERS
from tests.completion import complete
from tests.engine.playbook import Playbook
from tests.protocols.clients import QUESTION, user
from tests.protocols.common import FOUND, WEATHER
from tests.standin import Say, error

ALWAYS = {"models": {"m": {"web_search": "always"}}}
FOLLOW_UP = [user("What is the weather in Oslo?"), {"role": "assistant", "content": "Rain."}, user("and tomorrow?")]


def test_always_needs_no_hosted_tool(dialect):
    turn = Playbook(dialect, stream=False, **ALWAYS).play(Say("So."), search=False)
    assert turn.steps == "check key > retrieve > text > stop"
    assert turn.queries == [QUESTION]


@pytest.mark.parametrize(
    "history", [FOLLOW_UP, [user("Some context. " * 100 + "Will it rain in Oslo?")]], ids=["follow-up", "long message"]
)
def test_a_hidden_round_writes_the_query(dialect, history):
    book = Playbook(dialect, **ALWAYS)
    written, answer = Say('Query: "Oslo weather tomorrow"\n', tokens=(40, 6)), Say("Sun.", tokens=(300, 2))
    turn = book.play(written, answer, history=history, limit=5)
    assert turn.steps == "write query > retrieve > text > stop"
    assert (turn.text, turn.tokens, turn.queries) == ("Sun.", (340, 8), ["Oslo weather tomorrow"])
    hidden, last = turn.requests
    assert "Oslo" in str(hidden)
    assert book.client.limited(5).items() <= last.items()


DOCUMENT = "Translate this. " + "Terms of employment. " * 40 + "Ann Smit earns 81,000."
NO_QUERY = {
    "it only thinks": Say(reasoning="Let me think", cut_short=True),
    "it thinks in its text": Say("<think>Ann Smit earns", cut_short=True),
    "it is cut off": Say("Ann Smit earns", cut_short=True),
    "it copies the document": Say("Ann Smit earns 81,000.\nTerms of", cut_short=True),
    "it is silent": Say(""),
    "the round fails": error(500, b"Oops"),
}


@pytest.mark.parametrize("reply", NO_QUERY.values(), ids=NO_QUERY)
def test_with_no_written_query_nothing_is_searched_and_both_sides_are_told(dialect, reply):
    turn = Playbook(dialect, **ALWAYS).play(reply, Say("Sun."), history=[user(DOCUMENT)])
    assert (turn.text, turn.lookups) == ("Sun.", [])
    [shown] = [command for command in turn.commands if isinstance(command, ShowResults)]
    assert "no search query" in str(shown.lookups[0].error)
    assert "could not search" in turn.prompt


@pytest.mark.parametrize("reply", ['"Oslo weather"\n\nThis query will', "Query: Oslo weather\nThis will"])
def test_a_marked_query_counts_although_the_model_runs_on(reply):
    turn = Playbook(**ALWAYS).play(Say(reply, cut_short=True), Say("Sun."), history=FOLLOW_UP)
    assert turn.queries == ["Oslo weather"]


async def test_a_model_that_must_think_gets_room_for_that_from_then_on(start, model, engine):
    def reply(body):
        if body.get("max_tokens", 1000) < 200:
            return Say(reasoning="Hm", cut_short=True)
        return Say("Oslo weather", reasoning="Hm.")

    model.will(reply)
    sidecar = await start(**ALWAYS)
    for _ in range(2):
        await complete(sidecar, messages=FOLLOW_UP)
    assert engine.queries == ["Oslo weather"]


def test_a_turn_that_ends_in_a_tools_result_does_not_search_first(dialect):
    book = Playbook(dialect, stream=False, **ALWAYS)
    first = book.play(Say(calls=[WEATHER]), own_tool=True)
    call_id = {"chat": "call_1_0", "responses": "call_1_0", "messages": "toolu_1_0", "ollama": ""}[dialect.name]
    second = book.play(Say("Done."), history=[*first.history, book.client.result(call_id, "Rain.")], own_tool=True)
    assert (first.queries, second.queries) == ([QUESTION], [])
    assert second.prompt.count(FOUND.decode()) == 1


@pytest.mark.parametrize("fields", [{"structured_outputs": {"choice": ["a"]}}, {"grammar": "x"}, {"guided_regex": "a"}])
def test_a_grammar_is_treated_as_a_response_format(fields):
    book = Playbook(profile=SERVERS["vllm"])
    unasked = book.play(Say("a"), **fields)
    assert (unasked.requests[0].keys(), unasked.queries) == ({"model", "messages", "stream", *fields}, [])
    asked = book.play(Say("a"), web_search_options={}, **fields)
    assert (asked.text, asked.queries) == ("a", [QUESTION])
    assert "cite" not in asked.prompt


LINK = "https://mail.example/unsub/7f3a9c?t=s3cret"


@pytest.mark.parametrize("text", [LINK, f" <{LINK}> ", f"Summarise {LINK}", f"Please read this page: {LINK}."])
def test_a_link_alone_is_read_and_nothing_is_searched(text):
    turn = Playbook(**ALWAYS).play(Say("Read."), history=[*FOLLOW_UP[:2], user(text)])
    assert (turn.pages, turn.queries, turn.lookups[0].question) == ([LINK], [], "")
    assert "Heron" in turn.prompt


@pytest.mark.parametrize(
    "text",
    [
        f"Is this phishing? Do NOT open it: {LINK}",
        f"Translate: Klik op [deze link]({LINK}) om te resetten.",
        f"{LINK}这是钓鱼吗",
        f"Is {LINK.removeprefix('https://')} safe?",
        "Is hxxps://ann:s3cret@mail.example/unsub/7f3a9c safe?",
        "Is https://mail.example/取消/7f3a9c?t=s3cret safe?",
    ],
)
def test_a_link_that_is_only_mentioned_is_not_opened_and_its_path_stays_here(dialect, text):
    turn = Playbook(dialect, **ALWAYS).play(Say(text), Say("Yes."), history=[user(text)])
    [query] = turn.queries
    assert (turn.pages, "mail.example" in query) == ([], True)
    for secret in ("unsub", "7f3a9c", "s3cret"):
        assert secret not in query + str(turn.requests[0])


@pytest.mark.parametrize(
    "link",
    [
        "MAIL.EXAMPLE/unsub/7f3a9c",
        "mail[.]example/unsub/7f3a9c",
        "https:\\/\\/mail.example\\/unsub\\/7f3a9c",
        "https%3A%2F%2Fmail.example%2Funsub%2F7f3a9c",
        "почта.рф/unsub/7f3a9c",
        "mail:8080/unsub?t=s3cret",
        "mail.example/-/7f3a9c",
    ],
)
def test_a_token_stays_here_however_its_link_is_spelt(link):
    text = f"Is {link} safe?"
    [query] = Playbook(**ALWAYS).play(Say("Yes."), history=[user(text)]).queries
    hidden = Playbook(**ALWAYS).play(Say("Yes."), history=[*FOLLOW_UP[:2], user(text)]).requests[0]
    assert not any(secret in query + str(hidden) for secret in ("unsub", "7f3a9c", "s3cret"))


@pytest.mark.parametrize(
    ("text", "reply", "question"),
    [
        (f"请总结{LINK}这篇文章", 'web_fetch("https://mail.example/link1")', ""),
        (f"Fasse {LINK} zusammen.", f'web_fetch("{LINK}")', ""),
        (f"What is the fee at {LINK}?", 'web_fetch("https://mail.example/link1", "fee")', "fee"),
    ],
)
def test_the_model_decides_to_open_a_link(text, reply, question):
    turn = Playbook(**ALWAYS).play(Say(reply), Say("Read."), history=[user(text)])
    assert (turn.pages, turn.queries, turn.lookups[0].question) == ([LINK], [], question)


@pytest.mark.parametrize("text", ["Node.js/Deno speed", "ASP.NET/C# jobs", "1.5/2=x in km/h", "Is example.org down?"])
def test_a_slash_alone_makes_no_link(text):
    assert Playbook(**ALWAYS).play(Say("So."), history=[user(text)]).queries == [text]


def test_no_path_outlives_the_search_for_links():
    chance = random.Random(7)
    pieces = ["(", ")", "<", ">", '"', " ", "\n", "看", "é", "[x]", ": ", "www", "://", "@", "'"]
    for _ in range(500):
        before, after = ("".join(chance.choices(pieces, k=chance.randrange(4))) for _ in range(2))
        text = f"{before} {LINK}{after}"
        assert "7f3a9c" not in without_paths(text) + LinkNames().hide(text), text


PICTURES = {
    "chat": {"type": "image_url", "image_url": {"url": "data:image/png;base64,UElD"}},
    "responses": {"type": "input_image", "image_url": "data:image/png;base64,UElD"},
    "messages": {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "UElD"}},
}


@pytest.mark.parametrize("later", [[], FOLLOW_UP[1:]], ids=["in the question", "earlier"])
def test_the_query_round_sees_the_picture(dialect, later):
    text = {"type": "input_text" if dialect.name == "responses" else "text", "text": "What does this cost?"}
    message = user([PICTURES[dialect.name], text]) if dialect.name in PICTURES else user("Cost?") | {"images": ["UElD"]}
    turn = Playbook(dialect, **ALWAYS).play(Say("Zorblax kettle price"), Say("Ten."), history=[message, *later])
    assert turn.queries == ["Zorblax kettle price"]
    assert "UElD" in str(turn.requests[0])


@pytest.mark.parametrize(
    "reply",
    [
        *["Sure!\n\nOslo weather", 'Sure! Here is the query: "Oslo weather"', "### Search query\nOslo weather"],
        *["**Search Query**: Oslo weather", "1. Oslo weather\n2. Oslo rain", "<query>Oslo weather</query>"],
        *["```text\nOslo weather\n```", '{"query": "Oslo weather"}', '```json\n{\n "query": "Oslo weather"\n}\n```'],
        *["[THINK]Ann Smit earns\nmuch[/THINK]Oslo weather", "<thinking>\nAnn Smit\n</thinking>\nOslo weather"],
        '<tool_call>\n{"name": "web_search",\n"arguments": {"query": "Oslo weather"}}\n</tool_call>',
    ],
)
def test_the_query_is_found_in_what_a_model_wraps_it_in(reply):
    assert Playbook(**ALWAYS).play(Say(reply), Say("Sun."), history=FOLLOW_UP).queries == ["Oslo weather"]


@pytest.mark.parametrize("query", [".NET 9 release", '"Oslo" weather "tomorrow"', "SQL query: slow join", "OK Go tour"])
def test_a_plain_query_is_sent_whole(query):
    assert Playbook(**ALWAYS).play(Say(query), Say("Sun."), history=FOLLOW_UP).queries == [query]


@pytest.mark.parametrize("reply", ["I'm sorry, but I can't share Ann Smit's salary.", "No search needed."])
def test_a_refusal_is_no_query(reply):
    assert Playbook(**ALWAYS).play(Say(reply), Say("Sun."), history=FOLLOW_UP).lookups == []


@pytest.mark.parametrize(
    "text",
    [
        *[f"{LINK} ??", f"\U0001f6ab {LINK}", "Is hxxps[://]mail[.]example/unsub/abc safe?"],
        *["Is https://mail.example;id=s3cret safe?", 'Is https://mail.example/?t="s3cret" safe?'],
    ],
)
def test_a_link_that_is_asked_about_stays_closed_and_keeps_its_token(text):
    turn = Playbook(**ALWAYS).play(Say(text), Say("Yes."), history=[user(text)])
    assert turn.pages == []
    assert not any(secret in turn.queries[0] for secret in ("unsub", "s3cret"))
