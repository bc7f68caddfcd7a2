"""Which source a sentence's link leads to, and what is never touched."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.citations.attribution import RECENT_SOURCES
from sidecar.citations.linker import MAX_WAIT
from sidecar.citations.links import LINK
from sidecar.citations.matching import excerpt
from sidecar.evidence.sources import Evidence, Source, Sources
from tests.citations.answers import linker_for
from tests.protocols.strategies import CUTS, cut

TIDE = "High tide in Dover harbour is at 6:40."
FERRY = "The night ferry to Calais carries 1,200 passengers."
MUSEUM = "The castle museum does not open on Mondays."
TEXTS = [
    f"## Tides\n{TIDE} Anglers like the western pier.",
    f"Tickets are sold at the gate. {FERRY}\n[\u2026]\n- Dogs travel free on every crossing.",
    f"{MUSEUM} Its director is Dr. Ada Quill.",
    "Die Nachtfähre nach Calais ist groß und fährt mit der Flut von dem Hafen ab.",
    "多佛港的渡轮每天晚上开往加来。",
]
SOURCES = Sources()
SOURCES.restore(
    Evidence("", tuple(Source(n, f"Page {n}", f"https://{n}.example/", text) for n, text in enumerate(TEXTS, 1)))
)


def run(pieces, mode="links", adds_links=True, user=()):
    linker = linker_for(SOURCES, mode, adds_links, user)
    return "".join(map(linker.feed, pieces)) + linker.close(), linker.citations


def shown(text, **options):
    """What the client gets, whether whole or letter by letter, with each link shortened to `<2>`."""
    whole = run([text], **options)
    assert run(text, **options) == whole
    return LINK.sub(r"<\g<number>>", whole[0])


@pytest.mark.parametrize(
    "text, expected",
    [
        (FERRY, f"{FERRY} <2>"),
        (f"{TIDE} {FERRY}\nEnjoy the trip!", f"{TIDE} <1> {FERRY} <2>\nEnjoy the trip!"),
        (f"**{TIDE}** Enjoy.", f"**{TIDE}** <1> Enjoy."),
        (f"{TIDE}  \nEnjoy.", f"{TIDE}  <1>  \nEnjoy."),
        ("1. Dogs travel free on every crossing\n2. Cats", "1. Dogs travel free on every crossing <2>\n2. Cats"),
        (
            "The night ferry to Calais carries 1200 passengers.",
            "The night ferry to Calais carries 1200 passengers. <2>",
        ),
        ("The museum's director is Dr. Ada Quill. Enjoy.", "The museum's director is Dr. Ada Quill. <3> Enjoy."),
        ("The castle museum doesn't open on Mondays.", "The castle museum doesn't open on Mondays. <3>"),
        ("多佛港的渡轮每天晚上开往加来。再见。", "多佛港的渡轮每天晚上开往加来。 <5>再见。"),
        (f"<think>\n{TIDE}\n</think>\n{TIDE}", f"<think>\n{TIDE}\n</think>\n{TIDE} <1>"),
        (f"It costs $$, they say. {TIDE}", f"It costs $$, they say. {TIDE} <1>"),
    ],
)
def test_a_sentence_that_a_source_holds_gains_a_link(text, expected):
    assert shown(text) == expected


def test_a_bare_answer_gains_a_link():
    assert shown("Quill", user=["Who is the director of the castle museum?"]) == "Quill <3>"


@pytest.mark.parametrize(
    "text",
    [
        "Penguins live in the far south.",
        "The night ferry to Calais carries 1,300 passengers.",
        "The night ferry to Calais carries ninety passengers.",
        "The night ferry to Calais does not carry 1,200 passengers.",
        "Dogs never travel free on every crossing.",
        "The castle museum is open on Mondays.",
        "The night ferry to Calais carries 1,200 million passengers.",
        "The night ferry to Calais refused to carry 1,200 passengers.",
        "The night ferry to Calais carries 1,200 passengers and tickets are sold at the gate by friendly robots.",
        "Anglers dislike the western pier.",
        "Die Nachtfähre nach Calais fährt nicht mit der Flut von dem Hafen ab.",
        "多佛港的渡轮每天晚上不开往加来。",
        "多佛港的三十渡轮每天晚上开往加来。",
        "Is high tide in Dover harbour at 6:40?",
        "I could not find high tide in Dover harbour.",
        "High tide in Dover harbour:\n",
        f"## {TIDE}\n",
        f"| {TIDE} | {FERRY} |\n",
        f"```\n{TIDE} {FERRY}\n```",
        f"Run `{TIDE} {FERRY}`",
        json.dumps({"a": f"{TIDE} {FERRY}"}),
        "Here it is:\n" + json.dumps({"a": f"}} {TIDE} {FERRY}", "b": [f"{TIDE} Go."]}, indent=2),
        f"Saving it.\n<write_to_file>\n<content>\n{TIDE}\n\n{FERRY}\n</content>\n</write_to_file>",
        f"description: {TIDE}\n",
        "night ferry --to Calais --passengers 1200",
        f"{TIDE} [Tides](https://1.example/)",
    ],
)
def test_what_gains_no_link(text):
    assert shown(text) == text


def test_links_are_added_only_in_a_turn_that_looked_something_up():
    assert shown(f"{TIDE} {FERRY[:-1]} [1].", adds_links=False) == f"{TIDE} {FERRY[:-1]} <2>."


@pytest.mark.parametrize(
    "text, expected",
    [
        ("The ferry to Calais leaves at night [2].", "The ferry to Calais leaves at night <2>."),
        ("The ferry to Calais leaves at night [1].", "The ferry to Calais leaves at night <2>."),
        (f"{FERRY} [3] Enjoy.", f"{FERRY} <2> Enjoy."),
        (f"{FERRY}[1] {TIDE}[1]", f"{FERRY}<2> {TIDE}<1>"),
        ("According to [1], dogs travel free. Enjoy.", "According to <2>, dogs travel free. Enjoy."),
        ("According to [1] and [2], dogs travel free.", "According to <1> and <2>, dogs travel free."),
        (f"{TIDE} [1] says that dogs travel free.", f"{TIDE} <1> <2> says that dogs travel free."),
        (f"[1] {FERRY} [1] {TIDE}", f"<2> {FERRY} <1> {TIDE}"),
        ("[2] No ferry takes 900 passengers to Calais today.", "<2> No ferry takes 900 passengers to Calais today."),
        (
            "Anglers like the pier [1], and dogs travel free [1].",
            "Anglers like the pier <1>, and dogs travel free <2>.",
        ),
        ("Dogs travel free [1], [2].", "Dogs travel free <2>, <1>."),
        ("Penguins live in the far south [3].", "Penguins live in the far south <3>."),
        ("The night ferry carries 1,200 passengers [4].", "The night ferry carries 1,200 passengers <4>."),
    ],
)
def test_a_mark_is_kept_unless_another_source_in_its_language_fits_clearly_better(text, expected):
    assert shown(text) == expected


def test_each_citation_has_its_sentence_and_what_was_done():
    text, citations = run(f"{TIDE[:-1]} [1]. {FERRY[:-1]} [1]. Dogs travel free on every crossing.")
    assert [(cited.quote, cited.action) for cited in citations] == [
        (TIDE, "kept"),
        (FERRY, "corrected"),
        ("Dogs travel free on every crossing.", "added"),
    ]
    assert all(LINK.fullmatch(text[cited.start : cited.end]) for cited in citations)


def test_a_long_sentence_is_cut_around_the_words_that_match():
    cut_out = excerpt("word " * 60 + "the ferry leaves at night" + " word" * 60, "The ferry leaves at night.", 50)
    assert "ferry leaves at night" in cut_out
    assert len(cut_out) <= 50


@pytest.mark.parametrize(
    "text",
    [
        "I will save it.\n<write_to_file>\n<content>\nport = int(parts[1])\n\nSo [1].</content>\n</write_to_file>",
        *[
            "port = int(parts[1])",
            "port = parts[1]",
            "print(rows[1], 2)",
            "rows[1].name",
            "rows[1] = 2",
            "sys.argv[1].",
        ],
        *["    return items[1]", "return [1]", "Use parts[1] for the port.", "echo ${items[1]}", "x <- Data[1]"],
        *['The result is: {"ids": [1, 2], "note": "see [1]."}', 'So:\n{\n  "a": "see [1].",\n  "b": [2]\n}'],
        *["So:\n[\n  [1, 2],\n  [3]\n]", "So:\n$$\nA = B [1]\nv [2]\n$$", "So:\n\\[\nv [2]\n\\]"],
        *[
            "So:\n\\begin{align}\nv [2]\n\\end{align}",
            "replicas: [1, 2]",
            "spec:\n  ports: [1]",
            "Set Replicas: [1, 2].",
        ],
        *["Choose:\n[1] Install\n[2] Remove the package\n[3] Quit.", "- [1] Install", "[1] 3.14"],
        *["Choose:\n[1] Book the night ferry.\n[2] Quit.", "[1] Vaswani, A. Attention is all you need."],
        *["Take name[:3].", "if s [:1]:", "So rows[::2]", "So m[, 1].", "x = data[result_1]"],
        *["The output is [1, 2, 3].", "Press [1] to install, or [2] to quit.", "In [1]: x", "ls [1-3]*.txt", "jq .[1]"],
        *["if attrs[1]:", "return items[1], 2", "delete items[1];"],
        *["^v[1-3]$", "Match it with ^v[1-3]$ here.", "Match [1-3]+ or [^1-3] or ^[12]", "ls file[1-3].txt"],
    ],
)
def test_code_outside_a_fence_is_left_alone(text):
    assert shown(text) == shown(text, mode="none") == text


@pytest.mark.parametrize(
    "frame",
    [
        *["It runs JavaScript{}.", "It is on GitHub{}.", "It is on the iPhone{} too.", "It uses Node.js{}."],
        *["It is in C++ {}.", "It found that p = 0.05 {}.", "Source: {}", "Use `{{` to open it {}."],
        *[
            "Call it (with care {}).",
            "Give it <your_key> first {}.",
            "Dogs travel{} free.",
            "Dogs travel free{} today.",
        ],
        *[
            'So {{"a": 1}} it is {}.',
            "So:\n$$\nx\n$$\nIt is so {}.",
            "Sources:\n{} Page 2",
        ],
    ],
)
def test_a_mark_in_prose_is_linked_whatever_word_it_follows(frame):
    assert shown(frame.format("[2]")) == frame.format("<2>")


@pytest.mark.parametrize("line, is_linked", [("Night ferries to Calais (2026-05-01)", True), ("Night ferries", False)])
def test_a_line_that_opens_with_a_sources_number_and_title_is_linked(line, is_linked):
    sources = Sources()
    sources.restore(Evidence("", (Source(1, "Night ferries to Calais ...", "https://1.example/", FERRY),)))
    linker = linker_for(sources)
    linker.feed(f"Choose:\n[1] {line}\n")
    assert bool(linker.citations) == is_linked


PAPER = "Dogs travel free on every crossing [2].\n\n[2] Vaswani 2017"


def test_the_users_own_references_stay_as_they_are():
    assert shown(PAPER, user=[f"Proofread this:\n{PAPER}"]) == PAPER
    assert shown("Dogs ride free [2].", user=["Proofread: Dogs rides free [2]."]) == "Dogs ride free [2]."


def test_a_user_may_ask_about_a_source_by_its_number():
    assert shown("Dogs travel free [2].", user=["What else does [2] say?"]) == "Dogs travel free <2>."


def test_marks_leaves_the_text_and_the_numbers_alone():
    text = f"{TIDE} According to [1], dogs travel free. Tickets are sold [2]."
    written, citations = run(text, "marks")
    assert written == text
    assert [(text[at.start : at.end], at.source.number, at.quote) for at in citations] == [
        ("[1]", 1, ""),
        ("[2]", 2, "Tickets are sold at the gate."),
    ]


@pytest.mark.parametrize("marks", [" [1].", "[1][2].", " [1, 2].", " [1], [2].", " 【2】.", ". [1]", ".[^1]", " [9]."])
def test_none_removes_marks_and_adds_nothing(marks):
    assert shown(f"It is so{marks} {TIDE}", mode="none") == f"It is so. {TIDE}"


@pytest.mark.parametrize("text", [TIDE, f"{TIDE} ", "Dogs travel free [2]. And", "The night ferry to Calais [2] is"])
def test_words_go_on_at_once(text):
    linker = linker_for(SOURCES, adds_links=True)
    assert LINK.sub("[2]", "".join(map(linker.feed, text))) == text


def test_a_sentence_waits_for_its_opening_mark_only_so_long():
    linker = linker_for(SOURCES)
    assert linker.feed("According to [1]" + ", and" * (MAX_WAIT // 5 - 1)) == "According to "
    assert linker.feed(", and so").endswith(", and so")
    assert linker.feed(". According to [1], dogs travel free.").endswith("dogs travel free.")


PARTS = [
    *[TIDE, FERRY, FERRY[:-1], "According to ", "[1]", "[2]", "[9]", "【3】", " says so", "dogs travel free", "rows"],
    *[
        "1. ",
        "$$",
        "\\[",
        "\\]",
        "```",
        "<think>",
        "</think>",
        "<a_b>",
        "</a_b>",
        '{"a": "',
        '"}',
        "Dr. ",
        "very " * 50,
    ],
    *["多佛港的渡轮每天晚上开往加来。", "http://a/", "    ", *"[]()`\\.,:=*   \n\n"],
]


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.lists(st.sampled_from(PARTS), max_size=12).map("".join), CUTS, st.sampled_from(["links", "marks", "none"]))
def test_the_result_does_not_depend_on_the_pieces_or_on_feeding_plain_ones_late(text, cuts, mode):
    linker = linker_for(SOURCES, mode, adds_links=True)
    written = skipped = ""
    for piece in cut(text, cuts):
        if linker.idle and not (linker.trigger and re.search(linker.trigger, piece)):
            skipped += piece
            continue
        assert linker.feed(skipped) == skipped
        written, skipped = written + skipped + linker.feed(piece), ""
    assert linker.feed(skipped) == skipped
    written += skipped + linker.close()
    assert (written, linker.citations) == run([text], mode) == run(text, mode)
    assert without_marks(written) == without_marks(text)


def without_marks(text):
    return re.sub(r"[\[\]【】\d, ]", "", LINK.sub("", text))


def answer_with(texts, answer, question="Which ferry company won the award this week?", earlier=()):
    """The answer with short links, and its matching sentences. `earlier` are the sources of earlier turns."""
    numbered = [Source(n, "A page", f"https://{n}.example/", text) for n, text in enumerate([*earlier, *texts], 1)]
    sources = Sources()
    sources.restore(Evidence("", tuple(numbered[: len(earlier)])))
    linker = linker_for(sources, adds_links=True, user=[question])
    sources.restore(Evidence("", tuple(numbered[len(earlier) :])))
    text = linker.feed(answer) + linker.close()
    return LINK.sub(r"<\g<number>>", text), [cited.quote for cited in linker.citations]


WINNER = "The award went to Kestrel Lines, a great ferry company."
AWARD = ["Which ferry company will win the award this week? Judges won no friends.", f"Rain fell. {WINNER}"]


@pytest.mark.parametrize(
    "answer, expected",
    [
        ("Kestrel Lines", "Kestrel Lines <2>"),
        ("[1] Kestrel Lines", "<2> Kestrel Lines"),
        ("The answer is Kestrel.", "The answer is Kestrel. <2>"),
        ("Based on the search results, Kestrel won. Bye.", "Based on the search results, Kestrel won. <2> Bye."),
        ("Great question! It was Kestrel Lines.", "Great question! It was Kestrel Lines. <2>"),
        ("Kestrel won the award this week [1].", "Kestrel won the award this week <2>."),
    ],
)
def test_a_short_answer_leads_to_the_sentence_that_has_its_new_words(answer, expected):
    assert answer_with(AWARD, answer) == (expected, [WINNER])


def test_a_name_that_no_source_has_gains_no_link_from_the_questions_words():
    answer = "The ferry company Osprey won the award this week."
    assert answer_with(AWARD, answer) == (answer, [])


@pytest.mark.parametrize(
    "text, claim, quote",
    [
        (
            "## work_mem\nThe default is 4 MB.\n[\u2026]\n## sort_mem\nIt sorts. The default is 8 MB.",
            "sort_mem's default",
            "The default is 8 MB.",
        ),
        ("[\u2026]\n## Harbour \u203a Tides\nThey turn at six.", "Tides", "They turn at six."),
        ("````yaml\nlimits:\n  - sort_mem: 16MB\n````", "Set sort_mem in YAML", "- sort_mem: 16MB"),
        ("| Plan | Seats |\n| Team | 5 \\| 10 |", "Team has 5", "Team | 5 | 10"),
        ("  3. Read [the tide table](https://z.example/t) first.", "Read the table", "Read the tide table first."),
        ("\\# is the comment sign.", "A comment", "# is the comment sign."),
    ],
)
def test_the_matching_sentence_is_the_pages_own_text(text, claim, quote):
    assert answer_with([text], f"{claim} [1].", question="")[1] == [quote]


def test_an_old_source_of_a_long_conversation_is_read_only_once_it_is_cited():
    earlier = [FERRY, *["Rain fell."] * RECENT_SOURCES]
    assert answer_with([TIDE], FERRY, earlier=earlier) == (FERRY, [])
    assert answer_with([TIDE], f"{TIDE} {FERRY} [1]", earlier=earlier)[1] == [TIDE, FERRY]


@pytest.mark.parametrize(
    "code",
    [
        *["cur->nb[1],", "my $file = (caller(1))[3];", "const name = found?.[1] || DEFAULT;", "match[2],"],
        *["#define ROW Strings[3]", "__u8 tFreq[3];", 'case 6: return "[1,2]";', "run(a)  # see [1]", "// see [1]"],
        *['"ref": "Text.<sup>[1]</sup>",', "call(a);\n    Rows [1], b", f"/*\n * {TIDE}\n\n * {FERRY}\n */"],
        *[f'def tide():\n    """{TIDE}\n\n{FERRY}\n    """', f'echo "{TIDE} {FERRY}"', f'words:\n  - "{TIDE}"'],
    ],
)
def test_lines_of_code_are_known_by_their_punctuation(code):
    assert shown(f"Here it is:\n{code}\n{TIDE}") == f"Here it is:\n{code}\n{TIDE} <1>"


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(PARTS), max_size=12).map("".join))
def test_words_wait_only_after_a_mark_that_opens_their_sentence(text):
    linker = linker_for(SOURCES, adds_links=True)
    places = [match.start() for match in WORD_CHAR.finditer(text)]
    written = ""
    for end, char in enumerate(text, 1):
        written += linker.feed(char)
        words, sent = words_of(text[:end]), words_of(written)
        assert words.startswith(sent)
        if len(words) > len(sent):
            before, held = text[: places[len(sent)]], text[places[len(sent)] : end]
            assert OPENS_SENTENCE.search(before)
            assert len(held) <= MAX_WAIT
            assert "\n" not in held


OPENS_SENTENCE = re.compile(r"(?:\A|[\n.。]|According to [^,.]{0,40})[\W\d]*[\[【][\W\d]*\Z")
WORD_CHAR = re.compile(r"[^\W\d]")


def words_of(text):
    return "".join(WORD_CHAR.findall(LINK.sub("", text)))
