"""A script rides in the question. It tells the stand-in model what to do, and the client what to expect."""

import re
import secrets

import msgspec

FIRST_WORD = "Answer"
WORDS = (" the", " tide", " turns", " at", " six", ",", " says", " a", " café", " owner", ".\n")


class Script(msgspec.Struct, omit_defaults=True):
    # In the query, the results and the answer, so nothing is cached and a crossed answer shows.
    id: str = msgspec.field(default_factory=lambda: secrets.token_hex(6))
    api: str = "chat"
    server: str = "vLLM"  # whose frames to send
    kind: str = "text"  # what the tokens are: text, reasoning, or the arguments of a client's tool
    stream: bool = True
    tokens: int = 20
    gap_ms: int = 0  # before each token
    searches: int = 0  # calls in the first round, if the tool is on offer
    search_ms: int = 0
    hold: bool = False  # pause in mid-answer until the backend is told to go on
    min_bytes: int = 0  # the model refuses a shorter request
    fault: str = ""

    def question(self):
        return f"script:{msgspec.msgpack.encode(self).hex()};"

    @classmethod
    def find(cls, body):
        start = body.rindex(b"script:") + len(b"script:")
        packed = bytes.fromhex(body[start : body.index(b";", start)].decode())
        return msgspec.msgpack.decode(packed, type=cls)

    def query(self, number):
        return f"tides {self.id}-{number} in {self.search_ms} ms"

    def pieces(self, urls):
        """The answer, token by token. It cites `urls`."""
        pieces = [FIRST_WORD, f" {self.id}", *(WORDS * (self.tokens // len(WORDS) + 1))][: self.tokens]
        pieces[-1] += "".join(f" [source]({url})" for url in urls)
        if self.kind == "arguments":
            return ['{"text": "', *(piece.replace("\n", " ") for piece in pieces), '"}']
        return pieces

    def answer(self, searches):
        """The right answer after so many searches have found results."""
        return "".join(self.pieces(result_url(f"{self.id}-{number}", 0) for number in range(searches)))


def result_url(search, rank):
    return f"https://site{rank}.example.org/{search}"


def top_urls(body):
    """The first result of each search that a request to the model holds, whoever's search it was."""
    return sorted({url.decode() for url in re.findall(rb"https://site0\.example\.org/\w+-\d+", body)})
