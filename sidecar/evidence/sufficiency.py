"""Whether the pages that have arrived answer a query so clearly that a search need not wait for the others.

They must hold every word of the query between them. That is not enough, since a long manual mentions most words
somewhere, so they must also be about the query. Then the slow pages most likely tell the same story.
"""

from math import log

from sidecar.evidence.matching import MatchedText
from sidecar.evidence.ranking import Ranking

# These were tuned with `python -m benchmarks.page_wait --simulate --half tuning`.
OPENING_PASSAGES = 8
OPENING_SHARE = 0.45  # a page is about the query if its title and opening hold this much of the words' weight
AGREEING_PAGES = 2


def is_answered(ranking: Ranking) -> bool:
    pages = [text for text in ranking.texts if not text.is_snippet]
    weights = _word_weights(ranking)
    if not weights or not all(any(page.hits[word] for page in pages) for word in weights):
        return False
    about_it = [page for page in pages if _opening_share(page, weights) >= OPENING_SHARE]
    return len(about_it) >= AGREEING_PAGES or any(_has_passage_with_all(page, weights) for page in about_it)


def _word_weights(ranking: Ranking) -> dict[int, float]:
    """By each word's place among the terms. The rarer a word is in the texts so far, the more it weighs."""
    passages = sum(len(text.page) for text in ranking.texts)
    weights = {}
    for word, term in enumerate(ranking.terms):
        if not term.stem:  # the others are longer forms and pairs of these
            holders = sum(text.holders[word] for text in ranking.texts)
            weights[word] = log(1 + (passages - holders + 0.5) / (holders + 0.5))
    return weights


def _opening_share(page: MatchedText, weights: dict[int, float]) -> float:
    held = [word for word in weights if any(at in page.hits[word] for at in range(OPENING_PASSAGES))]
    return sum(weights[word] for word in held) / sum(weights.values())


def _has_passage_with_all(page: MatchedText, weights: dict[int, float]) -> bool:
    rarest = min((page.hits[word] for word in weights), key=len)
    return any(all(at in page.hits[word] for word in weights) for at in rarest)
