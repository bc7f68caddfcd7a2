"""A file of questions with their result pages, and the rule for finding an answer in a text."""

import gzip
import re
import unicodedata
from html import escape

import msgspec

UNSPACED = ("ja", "th", "zh")  # languages with no spaces between words
ARTICLE = re.compile("^(?:a|an|the) ")
MENU = "".join(f'<li><a href="/{name}">{name}</a></li>' for name in ("Home", "World", "Business", "Sport", "Sign in"))
TEMPLATE = """<!doctype html>
<html><head><meta charset="utf-8"><title>{title}</title><script>window.dataLayer = [];</script></head>
<body><header><nav><ul>{menu}</ul></nav></header>
<main><article>{paragraphs}</article></main>
<footer><ul>{menu}</ul><p>All rights reserved.</p></footer></body></html>"""


class Page(msgspec.Struct, frozen=True):
    title: str
    snippet: str
    text: str

    content_type = "text/html"

    def body(self):
        paragraphs = "\n".join(f"<p>{escape(line)}</p>" for line in self.text.splitlines() if line.strip())
        return TEMPLATE.format(title=escape(self.title), menu=MENU, paragraphs=paragraphs).encode()


class Question(msgspec.Struct, frozen=True):
    id: str
    lang: str
    question: str
    answers: list[str]
    pages: list[Page]  # in the engine's order

    @property
    def query(self):
        return self.question

    @property
    def group(self):
        return self.lang

    def is_answered_in(self, text):
        """As whole words, less case, punctuation and a leading article; anywhere, in scripts without spaces."""
        text = " ".join(words(text))
        for answer in self.answers:
            answer = ARTICLE.sub("", " ".join(words(answer)))
            if answer and (answer in text if self.lang in UNSPACED else f" {answer} " in f" {text} "):
                return True
        return False


def words(text):
    # Not \w, which would split Hindi and Thai words at their vowel signs.
    separators = {ord(char): " " for char in set(text) if unicodedata.category(char)[0] not in "LMN"}
    return text.translate(separators).casefold().split()


def load(path):
    with _open(path, "rb") as file:
        return msgspec.json.Decoder(Question).decode_lines(file.read())


def save(path, questions):
    with _open(path, "wb") as file:
        file.write(msgspec.json.Encoder().encode_lines(questions))


def _open(path, mode):
    return (gzip.open if path.suffix == ".gz" else open)(path, mode)
