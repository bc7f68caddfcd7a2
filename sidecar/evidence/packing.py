"""Chooses the passages that fit a budget."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from sidecar.evidence.passages import sentences
from sidecar.evidence.text import clip
from sidecar.types import Passage

OWN_SHARE = 0.2  # of the budget, at most, is set aside so that each result gets some text of its own
MAX_OWN_TEXT = 300
MIN_PASSAGE = 40  # less room than this is left empty
MIN_REPEAT = 30  # a shorter sentence, such as a price, may mean something else where it stands again


class Seen:
    """The sentences that the model has been handed."""

    def __init__(self) -> None:
        self._sentences: set[tuple[int, str]] = set()

    def add(self, source: int, text: str) -> None:
        self._sentences.update(_key(source, sentence) for sentence in sentences(text))

    def unseen(self, source: int, text: str) -> str:
        """`text` less its repeats. Short sentences stay with the new ones around them."""
        parts = [(sentence, _key(source, sentence)) for sentence in sentences(text)]
        new = {key for _, key in parts if key[1]} - self._sentences
        if not new:
            return ""
        kept = []
        for sentence, key in parts:
            if key in new or len(key[1]) < MIN_REPEAT:
                kept.append(sentence)
                new.discard(key)
        return "".join(kept).strip()


def _key(source: int, sentence: str) -> tuple[int, str]:
    sentence = sentence.strip()
    return (source if len(sentence) < MIN_REPEAT else 0, sentence)


def pack(ranked: Sequence[Passage], own: Iterable[Passage], budget: int, seen: Seen) -> list[Passage]:
    """New text of at most `budget` characters, best first. `own` is what stands for a result that has no other."""
    chosen: list[Passage] = []
    lacking = {passage.source: passage for passage in own}
    rest, room = iter(ranked), budget

    def take(passage: Passage, limit: int, in_part: bool) -> None:
        nonlocal room
        text = seen.unseen(passage.source, passage.text)
        text = shorten(text, limit) or (clip(text, limit) if in_part else "")
        core = text.strip(". \u2026")  # engines cut their snippets out of the page, and mark the cuts
        if text and not any(core in other.text for other in chosen if other.source == passage.source):
            chosen.append(replace(passage, text=text))
            seen.add(passage.source, text)
            room -= len(text) + 1
            lacking.pop(passage.source, None)

    def fill() -> None:
        while True:
            reserve = sum(min(len(other.text) + 1, MAX_OWN_TEXT) for other in lacking.values())
            limit = room - min(reserve, int(budget * OWN_SHARE))
            if limit < MIN_PASSAGE or not (passage := next(rest, None)):
                return
            take(passage, limit, in_part=not chosen)

    fill()
    for passage in sorted(lacking.values(), key=lambda passage: len(passage.text)):
        if (share := room // len(lacking)) >= min(MIN_PASSAGE, len(passage.text)):
            take(passage, min(share, MAX_OWN_TEXT), in_part=True)
        lacking.pop(passage.source, None)
    fill()
    return chosen


def shorten(text: str, limit: int) -> str:
    """As many of the first sentences as fit."""
    if len(text) <= limit:
        return text
    end = 0
    for sentence in sentences(text[: limit + 1]):
        if end + len(sentence) <= limit:
            end += len(sentence)
    return text[:end].rstrip()
