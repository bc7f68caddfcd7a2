"""Plays requests through the engine with no socket. A test gives the model's replies, and reads a transcript.

    turn = Playbook().play(search("tides"), Say("At six."))
    assert turn.steps == "tools+note > retrieve > tools+note+results > stop"

Requests are built, and replies are read, by each API's real code. Only the driver's I/O is replaced.
"""

import json
from dataclasses import dataclass, field

from msgspec.structs import replace

from sidecar import Settings
from sidecar.engine.commands import (
    CallModel,
    CheckKey,
    Fail,
    Finish,
    Notice,
    ShowLookup,
    ShowResults,
    StartLookup,
    WaitForLookups,
)
from sidecar.engine.events import KeyChecked, LookupsEnded
from sidecar.engine.history.cache import ConversationCache
from sidecar.engine.history.keys import CallerScope, Conversation
from sidecar.engine.offer import with_search
from sidecar.engine.planner import plain_plan
from sidecar.engine.run import Run
from sidecar.engine.style import answer_style
from sidecar.evidence.sources import Sources
from sidecar.protocols.apis import api_for
from sidecar.protocols.encoder import AnswerStyle
from sidecar.protocols.exchanges import Exchange
from sidecar.protocols.request import build_request
from sidecar.protocols.results import ModelOutput, Rejected
from sidecar.protocols.streaming.transcoder import Transcoder
from sidecar.types import PageQuery, Query, Result, Scope
from sidecar.upstream.profile import ModelProfile
from tests import standin
from tests.engine.chat import Chat
from tests.evidence.found import opened, searched
from tests.protocols.clients import user
from tests.protocols.rounds import parse

RESULTS = {"https://example.org/z": "Zorblax 7.3 is out.", "https://example.com/tides": "High tide is at six."}
PAGE_TEXT = "The codename is Heron."
UNKNOWN_SERVER = ModelProfile()


def fetch(url, **more):
    return standin.Say(calls=[("web_fetch", {"url": url, **more})])


@dataclass
class Transcript:
    commands: list = field(default_factory=list)
    requests: list = field(default_factory=list)  # the bodies that the model server got
    history: list = field(default_factory=list)  # the client's, with the answer at its end
    text: str = ""  # of the answer

    @property
    def steps(self):
        return steps_in(self.commands)

    @property
    def lookups(self):
        """The queries and pages that ran."""
        return [command.query for command in self.commands if isinstance(command, StartLookup)]

    @property
    def queries(self):
        return [lookup.text for lookup in self.lookups if isinstance(lookup, Query)]

    @property
    def pages(self):
        return [lookup.url for lookup in self.lookups if isinstance(lookup, PageQuery)]

    @property
    def prompt(self):
        """The last round's request, as text."""
        return json.dumps(self.requests[-1], ensure_ascii=False)

    @property
    def told(self):
        """What the tools answered, in the last round's request."""
        return [message["content"] for message in self.requests[-1]["messages"] if message["role"] == "tool"]

    @property
    def tokens(self):
        usage = self.commands[-1].usage
        names = [
            ("prompt_tokens", "completion_tokens"),
            ("input_tokens", "output_tokens"),
            ("prompt_eval_count", "eval_count"),
        ]
        return next((usage[read], usage[written]) for read, written in names if read in usage)

    def then(self, question):
        return [*self.history, user(question)]


class Playbook:
    """One sidecar, with these sections of the settings, before a model with this profile."""

    def __init__(self, dialect=Chat, stream=True, profile=UNKNOWN_SERVER, **sections):
        search = {"providers": {"web": {"type": "searxng", "url": "http://engine.test"}}}
        self.settings = Settings(upstream="http://model.test", integrations={"search": search}, **sections)
        self.client = dialect(None, stream)
        self.profile = profile
        self.results = RESULTS  # each result's text by its URL, or a function from the query to them
        self.pages = {}  # the Markdown of a page that is opened, by its URL
        self.reads = ()  # how the reads of the results' pages ended
        self._api = api_for(dialect.path)
        self._cache = ConversationCache(timer=lambda: 0)

    def play(self, *replies, history=None, key="k", **options):
        """One request. `replies` are as for the stand-in model server, and `options` as for a client's `ask`."""
        body = self.client.request(history, **options) | {"stream": self.client.stream}
        sent, turn, caller = parse(self.client.path, body), Transcript(), CallerScope((key,))
        request = with_search(sent, {}, self.settings)
        if isinstance(request, str):  # the reason why it gets no search
            turn.requests.append(json.loads(build_request(sent, plain_plan(sent))))
            return turn

        sources = Sources()
        conversation = Conversation(caller, request)
        self._run = Run(request, self.settings, self.profile, self._cache.restore(conversation, Scope()), sources)
        self._encoder = self._api.encoder(request, sources, answer_style(request, self.settings, self.profile))
        self._carry_out(turn, self._run.start())
        while not isinstance(command := turn.commands[-1], Finish | Fail):
            match command:
                case CheckKey():
                    event = KeyChecked(True)
                case CallModel():
                    event = self._round(turn, command, replies[min(len(turn.requests), len(replies) - 1)])
                case WaitForLookups():
                    event = LookupsEnded({query: self._find(query) for query in turn.lookups})
            self._carry_out(turn, self._run.step(event))

        if isinstance(command, Finish):
            self._encoder.finish(command.stop, command.usage)
            answer = self._encoder.answer()
            if command.exchanges:
                self._cache.keep(conversation, answer, command.exchanges)
            self._cache.keep_pages(conversation, [cited.source for cited in self._encoder.cited])
            turn.history = [*body[self.client.history_key], *answer]
            turn.text = "".join(_text_of(item) for item in answer if item.get("role") == "assistant")
        return turn

    def _carry_out(self, turn, commands):
        turn.commands += commands
        for command in commands:
            match command:
                case ShowLookup(lookup):
                    self._encoder.lookup_started(lookup, "")
                case ShowResults(lookups):
                    for lookup in lookups:
                        self._encoder.lookup_ended(lookup)

    def _round(self, turn, command, reply):
        turn.requests.append(json.loads(build_request(command.request, command.plan)))
        reply = standin.render(reply, self.client.path, turn.requests[-1], len(turn.requests))
        if isinstance(reply, dict):
            reply = standin.Raw([json.dumps(reply).encode()])
        encoder = self._api.encoder(command.request, Sources(), AnswerStyle()) if command.hidden else self._encoder
        if command.discard_last:
            encoder.discard_round()
        encoder.start_round()
        if reply.status != 200:
            return Rejected(ModelOutput(), b"".join(reply.chunks).decode(), reply.status)
        decoder = self._api.decoder(command.request, command.tools, command.is_quoted)
        transcoder = Transcoder(decoder, encoder, on_call=lambda call: self._carry_out(turn, self._run.step(call)))
        for chunk in reply.chunks:
            transcoder.feed(chunk)
        transcoder.close()
        return decoder.result()

    def _find(self, query):
        if isinstance(query, PageQuery):
            return opened(query, self.pages.get(query.url.partition("#")[0], PAGE_TEXT))
        texts = self.results(query.text) if callable(self.results) else self.results
        results = tuple(Result("Title", url, text) for url, text in texts.items())
        return replace(searched(query.text, results), pages=self.reads)


def steps_in(commands):
    """The commands that the driver waits for, and the last one."""
    return " > ".join(_describe(command) for command in commands if not isinstance(command, Notice))


def _describe(command):
    """A round is named for what the sidecar adds to the client's request."""
    match command:
        case CallModel(hidden=False, plan=plan):
            results = any(isinstance(part, Exchange) for part in plan.parts)
            words = [word for word, has in (("tools", plan.tools), ("note", plan.note), ("results", results)) if has]
            return "+".join(words) or ("text" if plan.parts else "plain")
        case CallModel():
            return "write query"
        case Finish(stop=stop):
            return stop
    return {CheckKey: "check key", WaitForLookups: "retrieve", Fail: "fail"}[type(command)]


def _text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)
