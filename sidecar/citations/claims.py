"""What attribution can tell from the words of a sentence: its terms, numbers, names and language."""

import re
import unicodedata
from collections import Counter
from functools import cached_property

from msgspec import Struct
from msgspec.structs import replace

from sidecar.evidence.terms import fold, stems

# An answer uses these to join its claims and to speak of its sources, so they tell no source from another.
_FILLER = frozenset(
    stems(
        "about according additionally all also any based been being both but could each furthermore had he her his "
        "however if include into may mentioned might more most no not only other our over passage provided she "
        "should so some source stated states such than their them then these they those through very we were while "
        "would yes you your t aren didn doesn isn wasn weren"
    )
)
_NUMBER_WORDS = {
    word: str(value)
    for value, word in [
        *enumerate(["two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"], 2),
        *enumerate(["thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"], 13),
        *zip(range(20, 70, 10), ["twenty", "thirty", "forty", "fifty", "sixty"], strict=True),
        *zip(range(70, 100, 10), ["seventy", "eighty", "ninety"], strict=True),
        *enumerate(["third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth"], 3),
    ]
} | {scale: scale for scale in ("million", "billion", "trillion")}
_DIGITS = re.compile(r"\d++(?:[.,]\d++)*+")
_SIGNED = re.compile(rf"(?:(?<![^ (])[-\u2212])?{_DIGITS.pattern}|[一二三四五六七八九十百千万亿]{{2,}}")
_THOUSANDS = re.compile(r"[.,](?=\d{3}(?!\d))")
_NAME = re.compile(r"(?<=[\w,] )[A-Z]\w+")
# A first word is capitalised anyway, so it counts only as the start of a longer name.
_NAME_OR_NUMBER = re.compile(r"(?<=\W)[A-Z]\w*|\d[\d.,]*|\A[A-Z]\w*(?= [A-Z])")
_LIST_MARKER = re.compile(r"[\s>]*(?:[-*+\u2022]|\d{1,3}[.)])\s+")
_LABEL = re.compile(r"[^:.]{1,50}:\** ")
_OPENING = re.compile(r"\A(?:(?:according to|based on) [^,.]{1,50}, )?(?:the (?:\w+ )?answer is:? )?", re.IGNORECASE)
MIN_SENTENCE, LONG_CLAIM = 3, 6  # terms
SHORT_ANSWER = 5  # terms that a sentence adds to those of the question

# A question, a lead-in, a refusal, or the model speaking of itself.
_NO_CLAIM = re.compile(
    r"""[?:\uff1f\uff1a\u061f]\W*\Z
      | \A\W*(?:I|I['\u2019]\w+|Let\ me|Let['\u2019]s|Sorry|Unfortunately|Unable\ to|Here\ (?:is|are)|Here['\u2019]s)\b
      | \bI\ (?:could|can|do|did|was|am)(?:n['\u2019]?t|not|\ not|['\u2019]t|\ unable)\b""",
    re.VERBOSE,
)
_FUNCTION_WORDS = {
    "en": "the and of that with are was for this from have which you it at by is",
    "de": "der die das und ist nicht mit von ein eine den auf sich auch um",
    "fr": "le les et est une du dans pour qui sur au avec sont",
    "es": "el los las y es del por con para una como su",
    "pt": "os em um uma com nao da dos ao pela pelo",
    "it": "il di che della gli sono per alle nel anche",
    "nl": "het een van en niet zijn voor op met dat ook om",
}
_LANGUAGE_OF_WORD = {word: language for language, words in _FUNCTION_WORDS.items() for word in words.split()}
_SAMPLE = 600  # characters that tell a text's language


class Claim(Struct, frozen=True, dict=True):
    """A sentence of the answer, or the part of one that a mark follows. Most are judged by their terms alone."""

    text: str
    terms: list[str]  # in the order of the text, each once
    key_terms: list[str] = []  # of a short answer: those that one sentence of its source must hold

    @cached_property
    def numbers(self) -> set[str]:
        return numbers_in_text(self.text)

    @cached_property
    def names(self) -> list[str]:
        """The terms of its capitalised words."""
        names = _NAME.findall(self.text)
        return [term for term in terms_of(" ".join(names)) if term in self.terms] if names else []

    @property
    def length(self) -> int:
        """In terms, where the parts of a number such as 7.3 count once."""
        numbers = _DIGITS.findall(self.text)
        digit_terms = sum(term.strip()[:1].isdigit() for term in self.terms) if numbers else 0
        return len(self.terms) - digit_terms + len(numbers)


def read_claim(sentence: str) -> Claim:
    text = without_list_marker(sentence).strip()
    return Claim(text, terms_of(_OPENING.sub("", text, count=1)))


def as_short_answer(claim: Claim, asked: list[str], is_whole_answer: bool) -> Claim | None:
    """Reads "Paris" or "It was held in Paris." with the question's terms. None if the claim adds much more, or nothing.

    The question chose every result, so only the few new words tell which source has the answer.
    """
    new = [term for term in claim.terms if term not in asked]
    if not asked or not 0 < len(new) <= SHORT_ANSWER:
        return None
    named = set(terms_of(" ".join(_NAME_OR_NUMBER.findall(claim.text))))
    if not (is_whole_answer or named or len(new) < len(claim.terms)):
        return None  # an opening such as "Great question!"
    return replace(claim, terms=[*asked, *new], key_terms=[term for term in new if term in named] or new)


def without_label(claim: Claim) -> Claim:
    """In "Pain relief: The peppers …", the label is the model's own summary, which no source need have."""
    if not (label := _LABEL.match(claim.text)):
        return claim
    rest = read_claim(claim.text[label.end() :])
    return rest if len(rest.terms) >= LONG_CLAIM else claim


def without_list_marker(line: str) -> str:
    marker = _LIST_MARKER.match(line)
    return line[marker.end() :] if marker else line


def terms_of(text: str) -> list[str]:
    """Each is a substring of `folded(text)`, and of any other folded text that has a form of its word."""
    return [term.decode() for term in stems(text) if term not in _FILLER]


def folded(text: str) -> str:
    return fold(text).decode()


def numbers_in_text(text: str) -> set[str]:
    """In one spelling, so that "1,200" is "1200", "06" and "six" are "6", and "2,5" is "2.5"."""
    numbers = {_NUMBER_WORDS[word] for word in _NUMBER_WORDS.keys() & folded(text).split()}
    for written in _SIGNED.findall(unicodedata.normalize("NFKC", text)):
        numbers.add(_THOUSANDS.sub("", written).replace(",", ".").replace("\u2212", "-").lstrip("0") or "0")
    return numbers


def states_something(claim: Claim) -> bool:
    return bool(claim.terms) and not _NO_CLAIM.search(claim.text)


def language_of(text: str) -> str:
    """A rough label that only serves to compare two texts: a language, or else a script. Empty with too few words."""
    sample = text[:_SAMPLE]
    scripts = Counter(unicodedata.name(char, "").partition(" ")[0] for char in sample[::3] if char.isalpha())
    script = scripts.most_common(1)[0][0] if scripts else ""
    if script != "LATIN":
        return "HIRAGANA" if scripts["HIRAGANA"] else script
    words = folded(sample).split()
    votes = Counter(_LANGUAGE_OF_WORD[word] for word in words if word in _LANGUAGE_OF_WORD)
    for language, count in votes.most_common(1):
        if count * 20 >= len(words):
            return language
    return script if len(words) > 20 else ""
