"""Tells whether a claim says "not" where its source does not, or the other way round."""

import re

from sidecar.citations.claims import LONG_CLAIM, Claim, folded, terms_of

NEGATED_TERMS = 3  # how many terms after a "not" it is taken to deny

_NEGATING_WORDS = (
    r"not(?! only| just) | no(?![.,]) | never | none | neither | nor | cannot | without | nobody | nothing | unable",
    r"(?:is|are|was|were|do|does|did|has|have|ca|wo)nt | hardly | yet to | (?:false|untrue) that",
    r"fail(?:s|ed)? to | refus(?:es?|ed) to | den(?:y|ies|ied) | reject(?:s|ed)",
    r"nicht | kein\w* | nie | niemals | pas | jamais | aucune? | nunca | não | non(?!-) | niet | geen | inte | ikke",
    r"nem | değil\w* | yok | tidak | bukan | không | не | нет | ні | δεν | لا | لم | لن | ليست? | לא | אין",
)
# These stand inside a word, or in a script whose words `\b` cannot find.
_NEGATING_PARTS = r"n['\u2019]t\b | \bn['\u2019](?=[aeé]) | [不没沒未无無않없] | ない | ません | なかっ | ไม่ | नहीं"
_NEGATION = re.compile(
    rf"\b(?:{'|'.join(_NEGATING_WORDS)})\b|{_NEGATING_PARTS}".replace(" | ", "|"),
    re.IGNORECASE,
)
_NEGATING_PREFIX = re.compile(r" (?:un|non ?|dis|in(?=[a-z]{5})|im(?=poss)|il(?=l)|ir(?=r))([a-z]{4,})")
_CLAUSE_END = re.compile(r"[,;:.()\u3002\uff0c\u3001]|\bbut\b")


def contradicts(claim: Claim, sentence: str) -> bool:
    """Whether only one of the two has a "not" over what both speak of. It cannot see an opposite such as "fell"."""
    shared = sum(term in folded(sentence) for term in claim.terms)
    if len(claim.terms) > LONG_CLAIM and shared < len(claim.terms) / 3:
        return False  # the claim rests on several sentences, and this one says little of it
    if _has_opposite(claim.text, sentence) or _has_opposite(sentence, claim.text):
        return bool(_NEGATION.search(claim.text)) == bool(_NEGATION.search(sentence))
    if _NEGATION.search(claim.text):
        ours, theirs = _denied_terms(claim.text), _denied_terms(sentence)
        if not _NEGATION.search(sentence):
            return True
        return ours.isdisjoint(theirs) and not ours.isdisjoint(terms_of(sentence))
    return not _denied_terms(sentence).isdisjoint(claim.terms)


def _has_opposite(text: str, other: str) -> bool:
    """As "unsafe" is to "safe"."""
    own, others = folded(text), folded(other)
    return any(
        f" {word[1]} " in others and word[0] not in others and f" {word[1]} " not in own.replace(word[0], "")
        for word in _NEGATING_PREFIX.finditer(own)
    )


def _denied_terms(text: str) -> set[str]:
    denied: set[str] = set()
    for negation in _NEGATION.finditer(text):
        after = terms_of(_CLAUSE_END.split(text[negation.end() :], maxsplit=1)[0])
        # German and Japanese put the negation last.
        denied.update(after[:NEGATED_TERMS] or terms_of(text[: negation.start()])[-NEGATED_TERMS:])
    return denied
