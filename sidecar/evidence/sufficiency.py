"""How many of the pages that have arrived answer a query so clearly that a search need not wait for the others.

They must hold every word of the query between them. That is not enough, since a long manual mentions most words
somewhere, so they must also be about the query. Then the slow pages most likely tell the same story.
"""

from math import log

from sidecar.evidence.matching import MatchedText
from sidecar.evidence.ranking import Ranking

# These were tuned with `python -m benchmarks.page_wait --simulate --half tuning`.
OPENING_PASSAGES = 8
# A page is about the query if its title and opening hold this much of the words' weight, or this many of the words.
OPENING_SHARE = 0.45
OPENING_WORDS = 5


def answering_pages(ranking: Ranking) -> int:
    """A page that no other agrees with counts only if one of its passages has all the words."""
    pages = [text for text in ranking.texts if not text.is_snippet]
    weights = _word_weights(ranking)
    if not weights or not all(any(page.hits[word] for page in pages) for word in weights):
        return 0
    about_it = [page for page in pages if _is_about(page, weights)]
    if len(about_it) == 1 and not _has_passage_with_all(about_it[0], weights):
        return 0
    return len(about_it)


def _word_weights(ranking: Ranking) -> dict[int, float]:
    """By each word's place among the terms. The rarer a word is in the texts so far, the more it weighs."""
    passages = sum(len(text.page) for text in ranking.texts)
    weights = {}
    for word, term in enumerate(ranking.terms):
        if not term.stem:  # the others are longer forms and pairs of these
            holders = sum(text.holders[word] for text in ranking.texts)
            weights[word] = log(1 + (passages - holders + 0.5) / (holders + 0.5))
    return weights


def _is_about(page: MatchedText, weights: dict[int, float]) -> bool:
    held = [word for word in weights if any(at in page.hits[word] for at in range(OPENING_PASSAGES))]
    return len(held) >= OPENING_WORDS or sum(weights[word] for word in held) >= OPENING_SHARE * sum(weights.values())


def _has_passage_with_all(page: MatchedText, weights: dict[int, float]) -> bool:
    rarest = min((page.hits[word] for word in weights), key=len)
    return any(all(at in page.hits[word] for word in weights) for at in rarest)
