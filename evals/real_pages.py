"""Questions over real pages, such as manuals, forums, shops and PDFs, and the rule for finding their answers.

`python -m evals.collect_pages` gathers the pages in a folder, with an `index.json` that describes them.
"""

import mimetypes
import random
import re
from pathlib import Path
from textwrap import dedent

import msgspec
from msgspec.structs import replace

from evals.dataset import words

LINK_TARGET = re.compile(r"(?<=])\(https?://[^\s)]*\)")


class RealPage(msgspec.Struct, frozen=True):
    title: str
    snippet: str  # the page's own description
    path: Path

    @property
    def content_type(self):
        return mimetypes.guess_type(self.path.name)[0] or "text/html"

    def body(self):
        return self.path.read_bytes()


class RealQuestion(msgspec.Struct, frozen=True):
    id: str
    kind: str
    query: str
    results: list[str]  # each page's reference, in the engine's order
    answer_at: int = 0  # the result that holds the answer
    words: list[str] = []
    line: list[str] = []
    code: list[str] = []
    pages: list[RealPage] = []  # `load` fills these in

    @property
    def group(self):
        return self.kind

    def is_answered_in(self, text):
        """Each entry of `words` is in it, all of `line` are on one line, and `code` keeps its lines and indentation."""
        text = LINK_TARGET.sub("", text)
        lines = text.split("\n")
        return (
            _holds_all(text, self.words)
            and (not self.line or any(_holds_all(line, self.line) for line in lines))
            and (not self.code or _holds_code(lines, self.code))
        )


def load(questions, folder, deal=0):
    """The questions with their pages. Each `deal` puts the results in another order, since most answers stand first."""
    index = msgspec.json.decode((folder / "index.json").read_bytes())
    loaded = []
    for question in msgspec.json.Decoder(RealQuestion).decode_lines(questions.read_bytes()):
        results = random.Random(f"{deal} {question.id}").sample(question.results, len(question.results))
        entries = [index[reference] for reference in results]
        pages = [RealPage(entry["title"], entry["description"], folder / entry["file"]) for entry in entries]
        answer_at = results.index(question.results[question.answer_at])
        loaded.append(replace(question, results=results, answer_at=answer_at, pages=pages))
    return loaded


def _holds_all(text, entries):
    text = f" {' '.join(words(text))} "
    return all(f" {' '.join(words(entry))} " in text for entry in entries)


def _holds_code(lines, code):
    wanted = dedent("\n".join(code))
    lines = [line.rstrip() for line in lines]
    starts = (at for at, line in enumerate(lines) if line.strip() == code[0].strip())
    return any(dedent("\n".join(lines[at : at + len(code)])) == wanted for at in starts)
