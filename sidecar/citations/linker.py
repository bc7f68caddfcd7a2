"""The text filter that follows an answer sentence by sentence, and writes its links as it streams.

Text goes on at once, with two exceptions. What may be a mark waits until it is whole. After a mark that opens its
sentence, the sentence waits too, since only its words can say where that link should lead.
"""

import re

from msgspec import Struct

from sidecar.citations import sentences
from sidecar.citations.attribution import Attributor
from sidecar.citations.claims import MIN_SENTENCE, folded, terms_of, without_list_marker
from sidecar.citations.links import Citation, link_to
from sidecar.citations.marks import MARK_STARTS, MAX_RUN, Mark, Standing, may_grow, read_marks
from sidecar.citations.matching import Match
from sidecar.citations.output import Output
from sidecar.citations.prose import Prose
from sidecar.evidence.sources import Source
from sidecar.types import CitationMode
from sidecar.url_scan import ends_in_url

MAX_WAIT = 400  # characters after a mark that opens its sentence
MAX_SENTENCE = 1000  # characters of a sentence's end that are compared
MAX_UNKNOWN_NUMBER = 99  # a higher number that is no source's is a year or a code

_STOPS = MARK_STARTS + sentences.FULL_STOPS + "\n"
_find_stop = re.compile(f"[{re.escape(_STOPS)}]").search
_VERB = re.compile(r" (?:[a-z]+(?:s|ed)|also|and) \w")  # as in "[1] says that …"


class _Found(Struct, frozen=True):
    """A mark whose link is not written yet."""

    mark: Mark
    text: str  # as the model wrote it
    standing: Standing
    needs_space: bool


class CitationLinker:
    """`links` turns `[2]` into `([2: host](URL))`, `marks` only records it, and `none` removes it."""

    def __init__(self, attributor: Attributor, mode: CitationMode = "links", adds_links: bool = False) -> None:
        self._attributor = attributor
        attributor.begin_text()
        self._mode = mode
        self._adds_links = adds_links and mode == "links"
        self._prose = Prose()
        self._output = Output(removes_marks=mode == "none")
        self._held = ""  # what may be the start of a mark
        self._waiting: list[str | _Found] = []  # from a mark that opens its sentence
        self._waited = 0  # characters
        self._after_stop = False  # the next word will show whether the sentence has ended
        self._sentences_done = 0
        self._is_closed = False
        self._begin_sentence()

    def _begin_sentence(self) -> None:
        self._sentence = ""  # without its marks
        self._clause = ""  # its words since the last link
        self._is_marked = False
        self._starts_with_mark = False
        self._replaced: dict[int, Source] = {}  # the model's sources, by the numbers that took their place

    @property
    def _opens_answer(self) -> bool:
        """A small model may spend its first sentence on repeating the question."""
        return self._sentences_done < 2

    @property
    def _is_whole_answer(self) -> bool:
        return self._is_closed and not self._sentences_done

    @property
    def trigger(self) -> str:
        if self._mode == "marks":
            return ""
        chars = _STOPS if self._adds_links else MARK_STARTS
        patterns = [r"\n" if char == "\n" else re.escape(char) for char in chars]
        return "|".join([*patterns, " $"] if self._mode == "none" else patterns)

    @property
    def idle(self) -> bool:
        if self._mode == "marks":
            return True
        may_add_link = self._after_stop and self._adds_links and not self._is_marked
        return not (self._held or self._waiting or self._output.gap or may_add_link)

    @property
    def citations(self) -> list[Citation]:
        """With offsets in this filter's output."""
        return self._output.citations

    @property
    def length(self) -> int:
        return self._output.length()

    def feed(self, text: str) -> str:
        if self._held and may_grow(self._held + text, 0, self._prose.markdown):
            self._held += text
        else:
            self._scan(self._held + text, final=False)
        released = self._output.take()
        return text if self._mode == "marks" else released

    def close(self) -> str:
        self._scan(self._held, final=True)
        self._is_closed = True
        self._end_sentence()
        released = self._output.take(final=True)
        return "" if self._mode == "marks" else released

    # Reading.

    def _scan(self, text: str, final: bool) -> None:
        self._held = ""
        position = 0
        while position < len(text):
            if self._after_stop:
                position = self._read_after_stop(text, position)
            stop = _find_stop(text, position)
            if not stop:
                self._pass(text[position:])
                return
            self._pass(text[position : stop.start()])
            position = stop.end()
            if stop[0] == "\n":
                self._end_sentence()
                self._prose.end_line()
                self._output.write("\n")
            elif stop[0] in sentences.FULL_STOPS:
                self._read_full_stop(stop[0])
            elif (end := self._read_bracket(text, stop.start(), final)) is not None:
                position = end
            else:
                self._held = text[stop.start() :]
                return

    def _read_full_stop(self, char: str) -> None:
        after_digit = self._sentence[-1:].isdigit()
        self._pass(char)
        self._after_stop = True
        if self._waiting and not after_digit and sentences.is_ended(self._sentence):
            self._write_waiting()

    def _read_after_stop(self, text: str, position: int) -> int:
        between = sentences.AFTER_STOP.match(text, position)
        assert between  # it may be empty
        self._pass(between[0])
        following = text[between.end() : between.end() + 1]
        if following and following not in MARK_STARTS + "\n":
            self._start_word(following)
        return between.end()

    def _start_word(self, char: str) -> None:
        if self._after_stop and sentences.starts_next(self._sentence, char):
            self._end_sentence()
        self._after_stop = False

    def _read_bracket(self, text: str, start: int, final: bool) -> int | None:
        """Gives where to read on, or None if the text has to grow first."""
        prose = self._prose
        prose.update()
        marks: list[Mark] = []
        if not prose.in_code:
            if not final and may_grow(text, start, prose.markdown):
                return None
            marks, standing = read_marks(text, start, prose.markdown)
        if not marks:
            # A Markdown link after a full stop is the model's own citation for that sentence.
            self._is_marked |= self._after_stop
            self._pass(text[start])
            self._after_stop = False
            return start + 1

        end = marks[-1].end
        following = text[end : start + MAX_RUN][:2]
        if self._after_stop and self._opens_next_sentence(following):
            self._end_sentence()
        self._take_marks(text, marks, standing, following)
        return end

    def _opens_next_sentence(self, following: str) -> bool:
        """A mark between two sentences belongs to the first, unless the second goes on from it."""
        if not (self._sentence.endswith(" ") and following.startswith(" ") and sentences.is_ended(self._sentence)):
            return False
        return following[1:].islower() or (self._starts_with_mark and following[1:].isalnum())

    def _take_marks(self, text: str, marks: list[Mark], standing: Standing, following: str) -> None:
        was_waiting = bool(self._waiting)
        after_url = ends_in_url(self._prose.markdown.before)
        for mark in marks:
            self._waiting.append(_Found(mark, text[mark.start : mark.end], standing, after_url and mark is marks[0]))
        self._prose.add(text[marks[0].start : marks[-1].end])
        self._is_marked = True
        self._starts_with_mark |= not without_list_marker(self._sentence).strip()
        if was_waiting:
            self._waited += marks[-1].end - marks[0].start
            waits = self._waited < MAX_WAIT
        else:
            needs_words = self._mode != "none" or standing != "mark"
            waits = needs_words and sentences.is_lead_in(self._sentence, following)
        if not waits:
            self._write_waiting()

    def _pass(self, words: str) -> None:
        """Takes text that holds no mark and no line end."""
        if self._waiting and len(words) > (room := MAX_WAIT - self._waited):
            self._pass(words[:room])
            words = words[room:]
        if not words:
            return
        self._prose.add(words)
        self._sentence = (self._sentence + words)[-MAX_SENTENCE:]
        self._clause = (self._clause + words)[-MAX_SENTENCE:]
        if not self._waiting:
            self._output.write(words)
            return
        self._waiting.append(words)
        self._waited += len(words)
        if self._waited >= MAX_WAIT:
            self._write_waiting()

    def _end_sentence(self) -> None:
        self._after_stop = False
        if self._waiting:
            self._write_waiting()
        if not self._sentence.strip() and not self._is_marked:
            self._begin_sentence()
            return
        if self._adds_links and not self._is_marked:
            self._add_link()
        self._sentences_done += 1
        self._begin_sentence()

    # Writing.

    def _add_link(self) -> None:
        prose, sentence, is_whole_answer = self._prose, self._sentence, self._is_whole_answer
        prose.update()
        if prose.in_code or prose.in_thinking:
            return
        if not sentences.may_take_link(sentence, prose.markdown.line, is_whole_answer):
            return
        match = self._attributor.added(sentence, self._opens_answer, is_whole_answer)
        if not match or not (link := link_to(match.source)):
            return
        spaces = sentence[len(sentence.rstrip()) :]
        if not spaces:
            self._output.write(" ")
        self._output.cite(link, [match], sentence, "added")
        self._output.write(spaces)  # they part it from the next sentence, or make a line break

    def _write_waiting(self) -> None:
        waiting, self._waiting, self._waited = self._waiting, [], 0
        # A mark speaks for the words since the last one. With none between them, they share a claim.
        is_own_claim = self._clause == self._sentence or len(terms_of(self._clause)) > 1
        claim = self._clause if is_own_claim else self._sentence
        self._clause = ""

        cited = {part: self._sources_of(part, claim) for part in waiting if isinstance(part, _Found)}
        marked = list({source.number: source for sources in cited.values() for source in sources}.values())
        may_correct = is_own_claim and all(self._may_correct(found) for found in cited)
        matches = self._attribute(claim, marked, may_correct) if marked and self._mode != "none" else {}

        after_bracket = False
        for part in waiting:
            if isinstance(part, str):
                self._output.write(part)
            elif self._mode == "none" and (cited[part] or self._is_stray(part)):
                self._output.remove_mark()
            elif cited[part]:
                self._write_mark(part, cited[part], matches, claim, after_bracket)
            else:
                self._output.write(part.text)
            after_bracket = isinstance(part, _Found) and not cited[part]

    def _sources_of(self, found: _Found, claim: str) -> list[Source]:
        """None where the brackets turn out to mean something else."""
        attributor, numbers = self._attributor, found.mark.numbers
        sources = [source for number in numbers if (source := attributor.sources.numbered(number))]
        # One number that is not ours, as in `[0, 1]`, shows that the list is no mark.
        if len(sources) < len(numbers) or not attributor.user_marks.defined.isdisjoint(numbers):
            return []
        if self._is_users(found):
            is_mark = attributor.supports(claim, sources)
        elif found.standing == "label":
            is_mark = self._is_label_of_source(claim, sources)
        elif found.standing == "doubtful":
            is_mark = attributor.supports(claim, sources)
        else:
            is_mark = True
        return sources if is_mark else []

    def _is_label_of_source(self, line: str, sources: list[Source]) -> bool:
        """A line that starts with `[1]` may cite or list a source, or be an entry of a menu or a bibliography."""
        if not without_list_marker(line).strip(" *.,") or _VERB.match(without_list_marker(line)):
            return True
        if any(_names(line, source) for source in sources):
            return True
        if sentences.has_full_stop(line) and self._attributor.resembles_a_source(line):
            return True
        is_answer = self._is_whole_answer or (self._opens_answer and sentences.has_full_stop(line))
        return is_answer and bool(self._attributor.added(line, is_answer, not self._sentences_done))

    def _is_users(self, found: _Found) -> bool:
        return not self._attributor.user_marks.used.keys().isdisjoint(found.mark.numbers)

    def _is_stray(self, found: _Found) -> bool:
        """Whether it is a mark whose number the model made up."""
        is_small = all(0 < number <= MAX_UNKNOWN_NUMBER for number in found.mark.numbers)
        return found.standing == "mark" and is_small and not self._is_users(found)

    def _may_correct(self, found: _Found) -> bool:
        return self._mode == "links" and found.standing != "doubtful" and not self._is_users(found)

    def _attribute(self, claim: str, marked: list[Source], may_correct: bool) -> dict[int, Match]:
        """Where each of the model's numbers is to lead."""
        if may_correct:
            matches = self._attributor.corrected(claim, marked, self._opens_answer)
        else:
            # In "[1], [2]", the first may have become a 2 already. Then the second takes the 1, and none is lost.
            matches = self._attributor.as_marked(claim, [self._replaced.get(own.number, own) for own in marked])
        pairs = list(zip(marked, matches, strict=True))
        if may_correct:
            self._replaced = {match.source.number: own for own, match in pairs if match.source.number != own.number}
        return {own.number: match for own, match in pairs}

    def _write_mark(
        self, found: _Found, sources: list[Source], matches: dict[int, Match], claim: str, after_bracket: bool
    ) -> None:
        own = [matches[source.number] for source in sources]
        links = [link_to(match.source) for match in own]
        if self._mode == "marks" or not all(links):
            self._output.cite(found.text, own, claim, "kept")
            return
        # Without a space, the link would become the target of `[9]`, or part of a bare URL.
        needs_space = found.needs_space or after_bracket
        for source, match, link in zip(sources, own, links, strict=True):
            if needs_space:
                self._output.write(" ")
            self._output.cite(link, [match], claim, "kept" if match.source.number == source.number else "corrected")
            needs_space = True


def _names(line: str, source: Source) -> bool:
    """Whether a line gives a source's address or title. A short title could as well be a part of a menu's entry."""
    title, words = (" ".join(folded(text).split()) for text in (source.title, line))
    return source.url in line or (words.startswith(title) if len(terms_of(title)) >= MIN_SENTENCE else words == title)
