import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.retrieval.ranking import GAP, best_passages

FILLER = "The town has a harbour and a weekly market. " * 40


def test_text_that_fits_is_unchanged():
    assert best_passages("Short.\nText.", "other", 400) == "Short.\nText."


def test_with_no_match_the_opening_is_kept():
    assert best_passages(f"First words. {FILLER}", "zebra", 100).startswith("First words. The town")


@pytest.mark.parametrize(
    ("query", "passage"),
    [
        ("what is the town's lighthouse called", "Its lighthouse is Old Meg."),
        ("who founded the town", "Dr. J. Ames was its founder in 1802."),
        ("ferry fares", "Ferry fares Adults pay 4 euros."),
        ("own", "We own it."),
        ("version 7.3", "Version 7.3 came out in May."),
        ("东京的人口是多少", "东京的人口约为一千四百万。"),
        ("НАСЕЛЕНИЕ", "Население невелико."),
    ],
)
def test_the_matching_passage_is_found_deep_in_the_text(query, passage):
    text = FILLER + passage.replace("fares ", "fares\n") + " " + FILLER
    assert passage in best_passages(text, query, 120)


def test_distant_passages_come_in_the_texts_order_with_a_gap():
    text = f"Ferries leave hourly. {FILLER}Tickets cost 4 euros. {FILLER}"
    assert best_passages(text, "tickets ferries", 60) == f"Ferries leave hourly.{GAP}Tickets cost 4 euros."


def test_the_titles_words_give_way_to_the_rest_of_the_query():
    text = f"Welcome to Tarn Valley Farm Park. {FILLER}Dogs go free."
    assert best_passages(text, "Tarn Valley dogs", 40, "Tarn Valley Farm Park") == "Dogs go free."


def test_text_without_sentences_is_cut_between_words():
    passage = best_passages("menu " * 500 + "lighthouse " + "menu " * 500, "lighthouse", 400)
    assert set(passage.split()) == {"menu", "lighthouse"}


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("ab .\n。東é", max_size=300), st.text(max_size=20), st.integers(1, 80))
def test_the_result_fits_and_says_something(text, query, limit):
    passage = best_passages(text, query, limit)
    assert len(passage) <= limit
    assert bool(passage.strip()) == bool(text.strip())
    assert set(passage) <= set(text + GAP)
