"""A script rides in the question. It tells the stand-in model what to do, and the client what to expect."""

import re
import secrets

import msgspec

FIRST_WORD = "Answer"
NO_PAGE_TEXT = " (I have read no page.)"
WORDS = (" the", " tide", " turns", " at", " six", ",", " says", " a", " café", " owner", ".\n")
MARK_EVERY = 25  # tokens
DIGITS_TO_LETTERS = str.maketrans("0123456789", "ghijklmnop")  # a number in an answer could move its link
SITES = [f"127.0.0.{number}" for number in range(1, 11)]  # one for each result, so that no name is looked up


class Script(msgspec.Struct, omit_defaults=True):
    # In the query, the results and the answer, so nothing is cached and a crossed answer shows.
    id: str = msgspec.field(default_factory=lambda: secrets.token_hex(6).translate(DIGITS_TO_LETTERS))
    api: str = "chat"
    server: str = "vLLM"  # whose frames to send
    kind: str = "text"  # what the tokens are: text, reasoning, or the arguments of a client's tool
    stream: bool = True
    tokens: int = 20
    gap_ms: int = 0  # before each token
    searches: int = 0  # calls in the first round, if the tool is on offer
    search_ms: int = 0
    search_first: bool = False  # ask a model that the sidecar always searches for
    fetch: dict = {}
    marks: bool = False  # cite the first result by its number
    page_kb: int = 4  # each result's page
    page_ms: int = 0
    needs_pages: bool = False  # the answer is wrong unless the model is handed text from a page
    hold: bool = False  # pause in mid-answer until the backend is told to go on
    min_bytes: int = 0  # the model refuses a shorter request
    fault: str = ""

    def question(self):
        return f"script:{msgspec.msgpack.encode(self).hex()}; {self.fetch.get('url', '')}".strip()

    @classmethod
    def find(cls, body):
        start = body.rindex(b"script:") + len(b"script:")
        packed = bytes.fromhex(body[start : body.index(b";", start)].decode())
        return msgspec.msgpack.decode(packed, type=cls)

    def query(self, number):
        """It tells the stand-in engine what to do."""
        return f"tides {self.id}-{number} in {self.search_ms} ms, {self.page_kb} kB in {self.page_ms} ms"

    def pieces(self, urls, number=1):
        """The answer, token by token. It links to `urls`, and its marks cite `number`."""
        pieces = [FIRST_WORD, f" {self.id}", *(WORDS * (self.tokens // len(WORDS) + 1))][: self.tokens]
        for place in self.mark_places():
            pieces[place : place + 4] = [" [", str(number), "]", "."]
        pieces[-1] += "".join(f" [source]({url})" for url in urls)
        if self.kind == "arguments":
            return ['{"text": "', *(piece.replace("\n", " ") for piece in pieces), '"}']
        return pieces

    def mark_places(self):
        return range(7, self.tokens - 5, MARK_EVERY) if self.marks else ()

    def answer(self, searches):
        """The right answer after so many searches have found results, less the port in its URLs."""
        return "".join(self.pieces(map(self.top_url, range(searches))))

    def top_url(self, number):
        return result_url(f"{self.id}-{number}", 0, self.page_kb, self.page_ms)

    def top_urls(self, body):
        """The first result of each of this script's searches that a request to the model holds."""
        pattern = rb"http://127\.0\.0\.1:\d+/pages/\d+/\d+/%b-\d+" % self.id.encode()
        return sorted({url.decode() for url in re.findall(pattern, body)})


def result_url(search, rank, page_kb, page_ms, port=""):
    return f"http://{SITES[rank]}{port and f':{port}'}/pages/{page_kb}/{page_ms}/{search}"
