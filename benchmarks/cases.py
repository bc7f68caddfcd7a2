"""The main table. A case measures one proxy once, and gives its figures in seconds or bytes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from benchmarks import measures
from benchmarks.backend import CALL_TOKENS
from benchmarks.dialects import DIALECTS
from benchmarks.measures import GAP_MS, PAGE_MS, SEARCH_MS
from benchmarks.report import Figure, Target
from benchmarks.servers import DEFAULTS, NO_PAGES, READ_PAGES, SEARCH_FIRST

SIDECARS = ("sidecar", "baseline")
OURS = (*SIDECARS, "relay")
CALL_MS = CALL_TOKENS * GAP_MS


@dataclass(frozen=True)
class Case:
    name: str
    measure: Callable  # async, from a Server to one value for each figure
    figures: list[Figure]
    only: tuple[str, ...] = ()  # the proxies that take part; empty means all
    settings: dict = field(default_factory=lambda: DEFAULTS)  # the sidecar's
    once: bool = False  # a second round would find the memory already taken


def marks(name, api, tokens=200, streams=50):
    label = f"CPU per token after a search, {api}, {tokens:,} tokens with marks"
    figures = [Figure(f"{label}{part}", "µs") for part in ("", ": the second half alone")]
    measure = partial(measures.cpu_per_cited_token, api=api, tokens=tokens, streams=streams)
    return Case(name, measure, figures, OURS, NO_PAGES)


def turn(name, api, number=20):
    figure = Figure(f"latency of turn {number} of a searched conversation, {api}", "ms")
    return Case(name, partial(measures.later_turn_latency, api=api, number=number), [figure], OURS, NO_PAGES)


def pages(name, api, page_kb=300, search_first=False):
    floor_ms = (0 if search_first else CALL_MS) + SEARCH_MS + PAGE_MS + GAP_MS
    label = f"first answer token with five pages of {page_kb:,} kB, {api}{', searching first' * search_first}"
    figure = Figure(label, "ms", (Target(floor_ms / 1000, times=1.1),))
    measure = partial(measures.first_word_with_pages, api=api, page_kb=page_kb, search_first=search_first)
    return Case(name, measure, [figure], ("sidecar",), SEARCH_FIRST if search_first else READ_PAGES)


def stall(name, rate=20, page_kb=300, most_ms=10):
    figures = [
        Figure(
            f"another stream's worst stall: {rate} searches a second, pages of {page_kb} kB",
            "ms",
            (Target(most_ms / 1000),),
        ),
        Figure("the same for a stream that bypasses the sidecar", "ms"),
        Figure("CPU for each of those searches, workers included", "ms"),
        Figure("memory after them, workers included", "MB"),
        Figure("those that got page text, and not only snippets", "%"),
        Figure("their first answer token, median", "ms"),
    ]
    measure = partial(measures.stall_during_searches, rate=rate, page_kb=page_kb)
    return Case(name, measure, figures, ("sidecar",), READ_PAGES)


def open_streams(name, streams):
    figure = Figure(f"memory for each of {streams:,} open streams", "kB")
    return Case(name, partial(measures.memory_per_stream, streams=streams), [figure], OURS, once=True)


MAIN = [
    Case(
        "memory",
        measures.memory_at_rest,
        [Figure("memory at rest, before any page is read", "MB", (Target("baseline"),), charted=True)],
        once=True,
    ),
    Case(
        "token",
        measures.cpu_per_token,
        [
            Figure(
                "CPU per token, chat, search unused",
                "µs",
                (Target("relay", times=1.1), Target("LiteLLM", times=1 / 15)),
                charted=True,
            )
        ],
    ),
    Case(
        "request",
        measures.cpu_per_request,
        [Figure("CPU per short request, not streamed", "µs", (Target("relay", times=3.5),), charted=True)],
    ),
    Case(
        "conversation",
        measures.conversation_latency,
        [Figure("latency of a 500 kB conversation", "ms")],
    ),
    Case(
        "first-token",
        measures.first_word,
        [Figure("first token of 50, search unused", "ms", charted=True)],
    ),
    open_streams("stream-memory", 500),
    *(marks(f"marks-{api}", api) for api in DIALECTS),
    turn("turn-chat", "chat"),
    Case(
        "searched-request",
        partial(measures.cpu_per_request, searches=1),
        [Figure("CPU per searched request, without pages", "µs", (Target("LiteLLM", times=1 / 3),))],
        (*SIDECARS, "LiteLLM"),
        NO_PAGES,
    ),
    Case(
        "searched-first-token",
        partial(measures.first_word, searches=2),
        [
            Figure(
                "first answer token after two searches, without pages",
                "ms",
                (Target((2 * CALL_MS + SEARCH_MS + GAP_MS) / 1000, times=1.1),),
            )
        ],
        (*SIDECARS, "LiteLLM"),
        NO_PAGES,
    ),
    pages("search-first-chat", "chat", search_first=True),
    pages("pages-chat", "chat"),
    stall("stall"),
]

# Each search feature through each API, at a tenth of the usual size and at ten times it.
SIZES = [
    *(marks(f"marks-{api}-small", api, tokens=20) for api in DIALECTS),
    *(marks(f"marks-{api}-x10", api, tokens=2000, streams=10) for api in DIALECTS),
    *(
        case
        for make, feature, usual in [
            (turn, "turn", 20),
            (pages, "pages", 300),
            (partial(pages, search_first=True), "search-first", 300),
        ]
        for api in DIALECTS
        for suffix, size in [("-small", usual // 10), ("", usual), ("-x10", usual * 10)]
        if (case := make(f"{feature}-{api}{suffix}", api, size)).name not in {main.name for main in MAIN}
    ),
    stall("stall-small", page_kb=30),
    stall("stall-x10", rate=200, most_ms=30),
]
