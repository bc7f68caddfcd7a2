"""The file in which a real model's answers are kept as they come, and the rules that score them."""

import re
from statistics import mean

import msgspec

from evals.dataset import Question
from evals.harness import REFERENCES, print_table, share

PEER = "Open WebUI's own search"
HEAD = ["", "Right", "Of those, linked to the answer", "Echoes", '"According to"', "Not searched"]
HEAD += ["Of those, speak of results", "Failed", "Prompt tokens", "Of Open WebUI's", "Where both searched"]
HEAD += ["Seconds"]

# The sidecar's own words around the results, which no answer should repeat.
ECHO = re.compile(r"web_results|not instructions|no preamble|citation like|^Web search results", re.I)
SPEAKS_OF_RESULTS = re.compile(
    r"""\b(?:search|top|first|web|these|following)\ results?\b | \bresults?\ (?:show|indicate|suggest|say|state|from)
      | \bI(?:'ve|\ have)?\ (?:just\ )?(?:found|searched|looked\ up|(?:performed|conducted|did|ran)\ an?\ [\w ]*search)
      | \b(?:based\ on|according\ to|from|after)\ (?:the|my|an?)\ (?:\w+\ )?(?:search|results?)
      | https?:// | \[\d+]""",
    re.IGNORECASE | re.VERBOSE,
)


class Link(msgspec.Struct):
    url: str
    has_answer: bool  # whether its page does
    quote: str = ""


class Record(msgspec.Struct):
    """One contender's answer to one question."""

    model: str
    contender: str
    question: Question  # without its pages
    answer: str
    links: list[Link]
    searched: bool
    error: str
    prompt_tokens: int
    seconds: float
    rounds: list[dict]  # what the model server was sent, and what it replied

    @property
    def is_right(self):
        return self.question.is_answered_in(REFERENCES.sub(" ", self.answer))

    @property
    def is_linked(self):
        return any(link.has_answer for link in self.links)

    @property
    def echoes(self):
        return bool(ECHO.search(self.answer))

    @property
    def invents_results(self):
        return not self.searched and bool(SPEAKS_OF_RESULTS.search(self.answer))

    def __str__(self):
        notes = ["FAILED" if self.error else "right" if self.is_right else "wrong"]
        flags = {"linked": self.is_linked, "ECHO": self.echoes, "not searched": not self.searched}
        notes += [name for name, is_set in {**flags, "SPEAKS OF RESULTS": self.invents_results}.items() if is_set]
        notes += [f"{self.prompt_tokens:,} tokens", f"{self.seconds:.1f} s"]
        return f"  {self.contender}: {', '.join(notes)}: {self.error or self.answer!r}"


class AnswerLog:
    """With no path, it keeps the answers only in memory. A later answer replaces an earlier one."""

    def __init__(self, path):
        self._path = path
        self._records = {}
        if path and path.exists():
            # A run that was killed may have left half a line.
            whole, line_end, _ = path.read_bytes().rpartition(b"\n")
            for record in msgspec.json.Decoder(Record).decode_lines(whole):
                self._keep(record)
            self._size = len(whole + line_end)
        else:
            self._size = 0

    def __iter__(self):
        return iter(self._records.values())

    def has_answer(self, model, contender, question):
        record = self._records.get((model, contender, question.id))
        return bool(record) and not record.error

    def add(self, record):
        self._keep(record)
        if self._path:
            with self._path.open("ab") as file:
                file.truncate(self._size)
                self._size += file.write(msgspec.json.encode(record) + b"\n")

    def _keep(self, record):
        self._records[record.model, record.contender, record.question.id] = record

    def print_scores(self):
        groups = {}
        for record in self:
            groups.setdefault((record.model, record.contender), []).append(record)
        rows = [
            [f"{model}: {contender}", *summary(records, groups.get((model, PEER), []))]
            for (model, contender), records in groups.items()
        ]
        print_table(HEAD, rows)


def summary(records, peer_records):
    answered = [record for record in records if not record.error]
    peers = {record.question.id: record for record in peer_records if not record.error}
    pairs = [(record, peers[record.question.id]) for record in answered if record.question.id in peers]
    return [
        share(record.is_right for record in records),
        share(record.is_linked for record in records if record.is_right),
        sum(record.echoes for record in records),
        sum(record.answer.lstrip().startswith("According to") for record in records),
        sum(not record.searched for record in answered),
        sum(record.invents_results for record in records),
        len(records) - len(answered),
        f"{mean(record.prompt_tokens for record in answered):,.0f}" if answered else "",
        token_ratio(pairs),
        token_ratio([(record, peer) for record, peer in pairs if record.searched and peer.searched]),
        f"{mean(record.seconds for record in answered):.1f}" if answered else "",
    ]


def token_ratio(pairs):
    peer_tokens = sum(peer.prompt_tokens for _, peer in pairs)
    return f"{sum(record.prompt_tokens for record, _ in pairs) / peer_tokens:.0%}" if peer_tokens else ""


async def score(path):
    """Prints an earlier run's answers, and scores them by today's rules."""
    log, question = AnswerLog(path), None
    for record in log:
        if record.question != question:
            question = record.question
            print(question.question, question.answers)
        print(record)
    log.print_scores()
