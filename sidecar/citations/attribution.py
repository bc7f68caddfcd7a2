"""Decides which source a sentence of the answer rests on: it keeps the model's mark, corrects it, or adds one.

It compares words, and so it says where to check a claim, never that the claim is true.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from sidecar.citations.claims import (
    MIN_SENTENCE,
    Claim,
    as_short_answer,
    folded,
    read_claim,
    states_something,
    terms_of,
    without_label,
)
from sidecar.citations.matching import Match, Matcher
from sidecar.citations.negation import contradicts
from sidecar.citations.numbering import UserMarks, user_marks
from sidecar.evidence.sources import Source, Sources

# These were tuned with `make eval`.
ADD_SCORE = 0.345  # for a very long claim
SHORT_CLAIM = 5.0  # a claim of this many terms needs twice that score, since a few words match by chance
ANSWER_SCORE = 0.25  # for a short answer, where one sentence of the source holds its key terms
CORRECT_SCORE = 0.07
CORRECT_RATIO = 1.3  # of the better source's score to the marked one's
# How far another source must lead to take a mark's place. A model that repeats one number has not chosen it.
LEAD_OVER_CHOICE, LEAD_OVER_FIRST, LEAD_OVER_HABIT = 0.65, 0.05, 0.02
HABIT = 4  # marks in a row with one number
COPIED_SCORE = 0.99  # for a few words that stand in the source exactly so
SUPPORT_SCORE = 0.4  # for brackets that may be no mark at all
RESEMBLING_SCORE = 0.15  # for a sentence that a mark opens, where the mark might number a list
COPIED_SHARE = 0.6  # of a claim's terms, where it repeats the user's own sentence
RECENT_SOURCES = 30  # beside this turn's own, those that may gain a link
MAX_QUESTION, MAX_ASKED = 50_000, 400  # characters of the last message that are searched, and that give its terms

Messages = Callable[..., Iterable[tuple[int, str]]]  # gives the place and text of each message of these roles


class Attributor:
    """One request's. `sources` may grow between texts."""

    def __init__(self, sources: Sources, messages: Messages = lambda *roles: ()) -> None:
        self.sources = sources
        self._messages = messages
        self._latest_matcher: Matcher | None = None
        self._earlier = {source.number: source for source in sources}
        self._cited: set[int] = set()
        self._marks: list[int] = []  # the numbers that the model has cited in this answer
        self._has_chosen = False  # they are not all the same

    def begin_text(self) -> None:
        self._latest_matcher = None

    @cached_property
    def user_marks(self) -> UserMarks:
        return user_marks(text for _, text in self._messages("user", "tool"))

    def as_marked(self, sentence: str, marked: Sequence[Source]) -> list[Match]:
        """The model's own sources, each with its best sentence."""
        claim, matcher = read_claim(sentence), self._matcher(marked)
        return [matcher.match(claim, source.number) for source in marked]

    def corrected(self, sentence: str, marked: Sequence[Source], opens_answer: bool) -> list[Match]:
        """The same, but a source that fits clearly better than all of them takes the place of the worst."""
        claim, matcher = read_claim(sentence), self._matcher(marked)
        lead = self._lead_needed(marked)
        answer = as_short_answer(claim, self._asked, is_whole_answer=True) if opens_answer else None
        if answer and (best := matcher.best(answer, ANSWER_SCORE)):
            own = [matcher.match(answer, source.number) for source in marked]
            if any(matcher.places_of_all(answer.key_terms, source.number) for source in marked):
                return own
        else:
            own = [matcher.match(claim, source.number) for source in marked]
            own_score = max(map(_score, own))
            at_least = max(CORRECT_SCORE, own_score * CORRECT_RATIO, own_score + lead)
            has_rival = len(claim.terms) > 1 and matcher.others_have_more(claim, marked)
            best = matcher.best(claim, at_least) if has_rival else None
        if not best or not states_something(claim):
            return own
        # A source in another language shares few words with the answer, however well it supports it.
        languages = {matcher.texts[source.number].language for source in (best.source, *marked)}
        if len(languages - {""}) > 1:
            return own
        worst = min(own, key=_score)
        return [best if match is worst else match for match in own]

    def added(self, sentence: str, opens_answer: bool = False, is_whole_answer: bool = False) -> Match | None:
        """The source for a sentence without a mark, where the match is strong."""
        claim, matcher = read_claim(sentence), self._matcher()
        answer = as_short_answer(claim, self._asked, is_whole_answer) if opens_answer else None
        if answer and not matcher.has_any(answer.key_terms):
            return None  # it only repeats the question, with a name that no source has
        best = (answer and matcher.best(answer, ANSWER_SCORE)) or self._strong_match(without_label(claim))
        if not best or not states_something(claim):
            return None
        if not all(any(number in text.numbers for text in matcher.texts.values()) for number in claim.numbers):
            return None
        if contradicts(claim, best.sentence) or self._is_from_question(claim):
            return None
        return best

    def _strong_match(self, claim: Claim) -> Match | None:
        if (length := claim.length) < 2:
            return None
        needed = ADD_SCORE * (1 + SHORT_CLAIM / length)
        best = self._matcher().best(claim, min(needed, COPIED_SCORE))
        if not best:
            return None
        # A model that goes beyond its source mostly does so at the sentence's end.
        last_words = [term for term in claim.terms[-2:] if term.startswith(" ")]
        if len(last_words) == 2 and not self._matcher().has_any(last_words):
            return None
        is_copied = " ".join(folded(claim.text).split()) in " ".join(folded(best.sentence).split())
        return best if best.score >= needed or is_copied else None

    def supports(self, sentence: str, marked: Sequence[Source]) -> bool:
        """Whether a sentence is about the sources that its brackets name, and is not the user's own."""
        claim = read_claim(sentence)
        for source in marked:
            users = folded(self.user_marks.used.get(source.number, ""))
            if sum(term in users for term in claim.terms) >= COPIED_SHARE * len(claim.terms):
                return False
        return any(match.score >= SUPPORT_SCORE for match in self.as_marked(sentence, marked))

    def resembles_a_source(self, sentence: str) -> bool:
        """Whether a sentence is about what the sources are about, however loosely."""
        claim, matcher = read_claim(sentence), self._matcher()
        shared = sum(matcher.has_any([term]) for term in claim.terms)
        return shared >= MIN_SENTENCE and bool(matcher.best(claim, RESEMBLING_SCORE))

    @cached_property
    def _question(self) -> str:
        questions = [text for _, text in self._messages("user")]
        return questions[-1][-MAX_QUESTION:] if questions else ""

    @cached_property
    def _asked(self) -> list[str]:
        return terms_of(self._question[-MAX_ASKED:])

    def _is_from_question(self, claim: Claim) -> bool:
        """A sentence that the user gave, to be proofread or quoted, stays as it is."""
        return len(claim.terms) >= MIN_SENTENCE and claim.text in self._question

    def _matcher(self, marked: Sequence[Source] = ()) -> Matcher:
        """A long conversation has too many sources to read for each sentence, so the old ones wait to be cited."""
        matcher = self._latest_matcher
        if not matcher or any(source.number not in matcher.texts for source in marked):
            self._cited.update(source.number for source in marked)
            sources = list(self.sources)
            old = {source.number for source in sources[:-RECENT_SOURCES] if source is self._earlier.get(source.number)}
            old -= self._cited
            matcher = Matcher([source for source in sources if source.number not in old], self._asked)
        self._latest_matcher = matcher
        return matcher

    def _lead_needed(self, marked: Sequence[Source]) -> float:
        """A small model copies the number in our example, which is that of the turn's first source, or repeats one."""
        self._marks += [source.number for source in marked]
        self._has_chosen |= any(source.number != self._marks[0] for source in marked)
        if self._has_chosen:
            return LEAD_OVER_CHOICE
        numbers = self._matcher().texts.keys()
        if len(self._marks) < HABIT and self._marks[0] not in (1, min(numbers - self._earlier.keys() or numbers)):
            return LEAD_OVER_CHOICE
        return LEAD_OVER_FIRST if len(self._marks) == 1 else LEAD_OVER_HABIT


def _score(match: Match) -> float:
    return match.score
