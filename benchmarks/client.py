"""Asks a scripted question, times the reply, and checks it once the clock has stopped."""

import io
import re
import time
from dataclasses import dataclass, field

from benchmarks.dialects import DIALECTS, function_tool
from benchmarks.script import FIRST_WORD, NO_PAGE_TEXT, Script
from sidecar.jsonio import dumps, loads

HEADERS = {"Content-Type": "application/json"}
CLEAN_ENDINGS = ("stop", "end_turn", "tool_calls", "tool_use")
SEARCH_FIRST_MODEL = "search-first"
PORT = re.compile(r"(?<=//127\.0\.0\.1):\d+")


class WrongAnswer(Exception):
    pass


@dataclass
class Exchange:
    """One request, encoded ahead of time, and its reply."""

    script: Script
    body: bytes
    status: int = 0
    offered: bool = False  # the sidecar says that search was on offer
    started: float = 0
    chunks: list[bytes] = field(default_factory=list)
    arrivals: list[float] = field(default_factory=list)

    @classmethod
    def prepare(cls, script, history=(), *, model="m", tool=""):
        # In a search-first request the message is the query, so the script rides in a field of its own.
        text = script.query(0) if script.search_first else script.question()
        body = {"model": model, **DIALECTS[script.api].request(script, [*history, {"role": "user", "content": text}])}
        if script.search_first:
            body |= {"model": SEARCH_FIRST_MODEL, "script": script.question()}
        body["stream"] = script.stream
        return cls(script, dumps(body | {"tools": [function_tool(tool)]} if tool else body))

    async def run(self, server, after_chunk=None):
        url = server.url + DIALECTS[self.script.api].path
        body = self.body if len(self.body) < 2**20 else io.BytesIO(self.body)  # which is sent in pieces
        self.started = time.perf_counter()
        async with server.session.post(url, data=body, headers=HEADERS) as reply:
            self.status, self.offered = reply.status, "x-sidecar-boons" in reply.headers
            async for chunk in reply.content.iter_any():
                self.arrivals.append(time.perf_counter())
                self.chunks.append(chunk)
                if after_chunk:
                    await after_chunk()
        return self

    @property
    def duration(self):
        return self.arrivals[-1] - self.started

    @property
    def first_word(self):
        arrivals = zip(self.arrivals, self.chunks, strict=True)
        return next(at for at, chunk in arrivals if FIRST_WORD.encode() in chunk) - self.started

    def read(self, kind=None):
        """The text that the client got, and each ending that was announced."""
        texts, endings = [], []
        for line in b"".join(self.chunks).splitlines():
            payload = line.removeprefix(b"data: ")
            if payload.startswith(b"{"):
                text, ending = DIALECTS[self.script.api].read(loads(payload), kind or self.script.kind)
                texts.append(text)
                if ending:
                    endings.append("clean" if ending in CLEAN_ENDINGS else ending)
        return "".join(texts), endings

    def had_pages(self):
        return NO_PAGE_TEXT not in self.read()[0]

    def check(self, searches, links=False):
        """With `links`, each mark must have become a link to the first result."""
        text, endings = self.read()
        text = PORT.sub("", text)
        if self.script.marks:
            text, linked = re.subn(rf"\(\[\d+: [^\]]+\]\({re.escape(self.script.top_url(0))}\)\)", "[1]", text)
            self.expect(not links or linked == len(self.script.mark_places()), "its marks are not links")
            text = re.sub(r"\[\d+\]", "[1]", text)
        self.expect(NO_PAGE_TEXT not in text, "the model was handed no page's text")
        self.expect(self.status == 200 and (text, endings) == (self.script.answer(searches), ["clean"]))

    def expect(self, right, otherwise="it is wrong"):
        if not right:
            ending = b"".join(self.chunks)[-700:]
            raise WrongAnswer(f"{self.script} got {self.status}, but {otherwise}; it ends {ending!r}")
