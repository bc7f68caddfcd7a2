"""`web_fetch` reads a page whole or in parts, and follows the links that it shows."""

import re

import pytest

from sidecar.evidence.tokens import estimate_tokens
from sidecar.types import PageRead
from sidecar.upstream.profile import ModelProfile
from tests.engine.playbook import Playbook, fetch
from tests.protocols.clients import Messages, user
from tests.standin import Say, error, search

URL = "https://example.org/book"
GUIDE = "https://example.org/guide?v=2"
ASKED = [user(f"Summarise {URL}")]
DONE = Say("Done.")
LINKS = f"# Notes\nSee [the guide]({GUIDE}#steps), or [a blog](https://example.net/blog)."


def book(paragraphs):
    remark = "This page has a link to a summary, and it takes its time to say so. " * 3
    return "\n\n".join(f"## Chapter {n}\n\nParagraph P{n}. {remark}" for n in range(paragraphs))


def reading(page, *arguments, **options):
    playbook = Playbook(*arguments, **options)
    playbook.pages[URL] = page
    return playbook


def paragraphs_in(text):
    return [int(number) for number in re.findall(r"P(\d+)\.", text)]


def test_the_parts_of_a_long_page_hold_all_of_it_once():
    playbook = reading(book(200), profile=ModelProfile(context_tokens=131_072), web_search={"evidence_chars": 4000})
    turn = playbook.play(*(fetch(URL, part=part) for part in (1, 2, "3", 4)), DONE, history=ASKED)
    assert paragraphs_in("".join(turn.told)) == list(range(200))
    assert "This is part 1 of 3." in turn.told[0] and "web_fetch with its URL and part=2." in turn.told[0]
    assert "part 3 of 3, the last." in turn.told[2] and "There is no part 4" in turn.told[3]


def test_a_part_is_as_long_as_the_context_allows_and_the_next_request_goes_on_from_there(dialect):
    playbook = reading(book(200), dialect, profile=ModelProfile(context_tokens=2048))
    tools = {"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]} if dialect is Messages else {}
    first = playbook.play(fetch(URL), DONE, history=ASKED, **tools)
    seen = paragraphs_in(first.prompt)
    assert seen == list(range(len(seen))) and 5 < len(seen) < 40
    assert int(re.search(r"part 1 of (\d+)", first.prompt)[1]) >= 200 // len(seen)

    second = playbook.play(fetch(URL, part=2), DONE, history=first.then("Go on"), **tools)
    assert paragraphs_in(second.prompt.partition("This is part 2")[2])[0] == len(seen)


def test_after_the_server_refuses_a_part_the_next_starts_where_the_shorter_one_ended():
    too_long = error(400, {"error": {"message": "The prompt is too long."}})
    turn = reading(book(200)).play(fetch(URL), too_long, fetch(URL, part=2), DONE, history=ASKED)
    refused, shorter = (paragraphs_in(str(request)) for request in turn.requests[1:3])
    assert 0 < len(shorter) < len(refused)
    assert paragraphs_in(turn.told[-1])[0] in (len(shorter) - 1, len(shorter))


def test_two_parts_in_one_round_leave_no_gap_beside_long_thinking():
    both = Say(reasoning="I think hard. " * 200, calls=[("web_fetch", {"url": URL, "part": part}) for part in (1, 2)])
    turn = reading(book(200), profile=ModelProfile(context_tokens=8192)).play(both, DONE, history=ASKED)
    seen = paragraphs_in(turn.prompt)
    assert seen == list(range(len(seen))) and len(seen) > 40


def test_a_part_that_is_read_again_does_not_move_the_later_ones():
    playbook = reading(book(200))
    first = playbook.play(fetch(URL), DONE, history=ASKED)
    low = {"web_search_options": {"search_context_size": "low"}}
    second = playbook.play(fetch(URL, part=2), DONE, history=first.then("Go on"), **low)
    third = playbook.play(fetch(URL), fetch(URL, part=3), DONE, history=second.then("And on"))
    assert paragraphs_in(third.told[-1])[0] == paragraphs_in(second.told[-1])[-1] + 1


def test_a_prompted_model_sees_which_part_it_asked_for():
    calls = [f'web_fetch("{URL}")', f'web_fetch("{URL}", part=2)']
    turn = reading(book(200), models={"*": {"function_calling": "prompt"}}).play(*map(Say, calls), DONE, history=ASKED)
    said = [message["content"] for message in turn.requests[-1]["messages"] if message["role"] == "assistant"]
    assert said[-2:] == calls


def test_a_model_that_cannot_ask_for_more_is_to_say_that_it_read_only_a_part():
    playbook = reading(book(200), models={"*": {"function_calling": "prompt", "web_search": "always"}})
    prompt = playbook.play(DONE, history=ASKED).prompt
    assert "This is part 1 of" in prompt and "read only a part" in prompt and "part=2" not in prompt


def test_a_line_that_is_longer_than_a_part_goes_on_in_the_next():
    playbook = reading(f"```\n{'z' * 1200}\n```\n\nThe end.", web_search={"evidence_chars": 200})
    told = "".join(playbook.play(*(fetch(URL, part=part) for part in (1, 2, 3)), DONE, history=ASKED).told)
    assert told.count("z") == 1200 and "The end." in told


@pytest.mark.parametrize(
    ("head", "unit", "tail"),
    [("", "See P{}. ", ""), ("```\n", "x = P{}.y\n", "```"), ("| a | b |\n|---|---|\n", "| P{}. | 1 |\n", "")],
    ids=["prose", "code", "a table"],
)
def test_parts_that_are_shorter_than_a_passage_leave_no_gap(head, unit, tail):
    tool = {"type": "web_fetch_20250910", "name": "web_fetch", "max_content_tokens": 60}
    playbook = reading(head + "".join(map(unit.format, range(200))) + tail, Messages)
    turn = playbook.play(*(fetch(URL, part=part) for part in range(1, 7)), DONE, history=ASKED, tools=[tool])
    seen = paragraphs_in(turn.prompt)
    assert seen == list(range(len(seen))) and len(seen) > 12


def test_an_anchor_says_where_to_start():
    told = reading(book(200)).play(fetch(f"{URL}#chapter-150"), DONE, history=ASKED).told[0]
    assert paragraphs_in(told) == list(range(150, 200)) and "starts at the URL's anchor" in told
    told = reading(book(200)).play(fetch(f"{URL}#lost"), DONE, history=ASKED).told[0]
    assert paragraphs_in(told)[0] == 0 and "no such anchor" in told


def test_a_question_picks_a_long_pages_passages_and_says_so():
    told = reading(book(200)).play(fetch(URL, question="P170"), DONE, history=ASKED).told[0]
    assert 170 in paragraphs_in(told) and "only its passages that best match" in told


def test_max_content_tokens_bounds_each_part():
    tool = {"type": "web_fetch_20250910", "name": "web_fetch", "max_content_tokens": 500}
    turn = reading(book(200), Messages).play(fetch(URL), fetch(URL, part=2), DONE, history=ASKED, tools=[tool])
    results = [block for block in turn.history[-1]["content"] if block["type"] == "web_fetch_tool_result"]
    texts = [block["content"]["content"]["source"]["data"] for block in results]
    assert [400 < estimate_tokens(text) <= 500 for text in texts] == [True, True]
    seen = paragraphs_in("".join(texts))
    assert seen == list(range(len(seen)))


@pytest.mark.parametrize("link", [GUIDE, f"{GUIDE}#steps"])
def test_a_link_that_an_opened_page_showed_can_be_followed_also_in_the_next_request(link):
    playbook = reading(LINKS)
    assert playbook.play(fetch(URL), fetch(link), DONE, history=ASKED).pages == [URL, link]
    first = playbook.play(fetch(URL), Say("It names a guide."), history=ASKED)
    assert playbook.play(fetch(link), DONE, history=first.then("Read the guide")).pages == [link]


@pytest.mark.parametrize(
    "url",
    [
        "https://example.net/blog",
        "https://example.org/guide",
        f"{GUIDE}&utm_source=secret",
        f"{GUIDE}#/secret",
        "https://example.org/guide/?v=2",
        "https://example.org/%67uide?v=2",
        "https://www.example.org/guide?v=2",
        "http://example.org/guide?v=2",
        "https://secret@example.org/guide?v=2",
    ],
)
def test_another_sites_link_or_an_altered_one_does_not_open(url):
    turn = reading(LINKS).play(fetch(URL), fetch(url), DONE, history=ASKED)
    assert turn.pages == [URL] and "Only a URL from" in turn.told[-1]


def test_a_heading_that_is_a_link_can_be_followed():
    playbook = reading(f"# News\n## [The guide]({GUIDE})\n### By Ann\nIt is out.")
    turn = playbook.play(fetch(URL), fetch(GUIDE), DONE, history=ASKED)
    assert f"## [The guide]({GUIDE})" in turn.told[0] and turn.pages == [URL, GUIDE]


def test_a_link_in_a_part_that_was_not_shown_does_not_open():
    assert reading(f"{book(200)}\n\n{LINKS}").play(fetch(URL), fetch(GUIDE), DONE, history=ASKED).pages == [URL]


CALL = {"id": "c", "type": "function", "function": {"name": "weather", "arguments": "{}"}}


@pytest.mark.parametrize(
    "before",
    [
        [
            user("Hi"),
            {"role": "assistant", "tool_calls": [CALL]},
            {"role": "tool", "tool_call_id": "c", "content": "9"},
        ],
        [{"role": "system", "content": '<source id="1" name="pay.pdf">Ann earns 9.</source>'}],
        [user([{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}])],
        [user([{"type": "file", "file": {"file_id": "f"}}])],
        [user("Pay?"), {"role": "assistant", "content": "Nine ([1: wiki.corp](http://wiki.corp/pay))."}],
        [user("Pay?\n\n--- PDF File: pay.pdf ---\nAnn earns 9.")],
        [user("<tool_response>Ann earns 9.</tool_response>")],
    ],
    ids=[
        "a tool's result",
        "an upload",
        "a picture",
        "a file",
        "a cited private page",
        "a file's text",
        "a prompted tool",
    ],
)
def test_no_public_link_is_followed_beside_anything_private(before):
    turn = reading(LINKS).play(fetch(URL), fetch(GUIDE), DONE, history=[*before, *ASKED])
    assert turn.pages == [URL] and "links are not opened" in turn.told[-1]


@pytest.mark.parametrize(("host", "is_private"), [("wiki.corp", True), ("10.1.2.3", True), ("example.net", False)])
def test_a_page_that_its_provider_gave_may_be_private_although_no_setting_names_it(host, is_private):
    url, playbook = f"http://{host}/pay", reading(LINKS)
    playbook.results = {url: "Ann earns 9."}
    playbook.reads = (PageRead(url, "given", 0, final_url=url),)
    turn = playbook.play(search("pay"), fetch(URL), fetch(GUIDE), DONE, history=ASKED)
    assert turn.pages == ([URL] if is_private else [URL, GUIDE])


def test_the_users_own_link_opens_beside_a_file_and_the_files_does_not():
    texts = [f"\n\n--- File: mail.txt ---\nUnsubscribe at {GUIDE}", f"Compare it with {URL}"]
    history = [user([{"type": "text", "text": text} for text in texts])]
    assert Playbook().play(fetch(GUIDE), fetch(URL), DONE, history=history).pages == [URL]


def test_a_private_result_stops_public_links_but_not_the_private_sites_own():
    playbook = reading(LINKS, web_search={"private_hosts": ["wiki.example.com"]})
    wiki, next_page = "https://wiki.example.com/pay", "https://wiki.example.com/bonus"
    playbook.results = {wiki: "Ann earns 9."}
    playbook.pages[wiki] = f"# Pay\nSee [the bonus]({next_page})."
    turn = playbook.play(search("pay"), fetch(URL), fetch(GUIDE), fetch(wiki), fetch(next_page), DONE, history=ASKED)
    assert turn.pages == [URL, wiki, next_page]
