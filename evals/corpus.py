"""The eval's pages and questions."""

import calendar
import random
import re
import tomllib
from dataclasses import dataclass
from html import escape
from pathlib import Path

HALVES = ("held_out", "tuning")
PLACES = ("opening", "early", "deep")
NAMES = ["Ana Reyes", "Tom Birch", "Priya Nair", "Jon Eklund", "Mei Tanaka", "Sam Okafor", "Lena Fischer"]


@dataclass(frozen=True)
class Question:
    half: str
    place: str
    ask: str
    answer: str  # a pattern

    def is_answered_in(self, text):
        return bool(re.search(self.answer, text, re.IGNORECASE))


@dataclass(frozen=True)
class Site:
    url: str
    title: str
    menu: list[str]
    paragraphs: list[str]
    questions: list[Question]

    @property
    def text(self):
        """As a search engine's crawler sees it: menu first, on one line."""
        return " ".join([*self.menu, self.title, *self.paragraphs])

    @property
    def html(self):
        menu = "".join(f'<li><a href="/">{escape(item)}</a></li>' for item in self.menu)
        body = "".join(f"<p>{escape(paragraph)}</p>" for paragraph in self.paragraphs)
        title = escape(self.title)
        return f"<title>{title}</title><nav><ul>{menu}</ul></nav><article><h1>{title}</h1>{body}</article>"


def load_sites():
    return [
        _site(half, page)
        for half in HALVES
        for page in tomllib.loads(Path(__file__).with_name(f"{half}.toml").read_text())["pages"]
    ]


def _site(half, page):
    dice = random.Random(page["url"])

    def routine():
        return " ".join(
            pattern.format(n=dice.randint(30, 80), name=dice.choice(NAMES), month=dice.choice(calendar.month_name[1:]))
            for pattern in dice.sample(page["routine"], 2)
        )

    paragraphs = []
    for line in page["body"].splitlines():
        paragraphs += [routine() for _ in range(12)] if line == "..." else [line]
    questions = [Question(half, **question) for question in page["questions"]]
    return Site(page["url"], page["title"], page["menu"].split(" | "), paragraphs, questions)
