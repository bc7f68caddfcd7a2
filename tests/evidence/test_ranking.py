# ruff: noqa: RUF001
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.evidence.passages import MAX_PASSAGE, sentences, split
from sidecar.evidence.ranking import Ranking
from sidecar.retrieval.steps import run_in_slices


def padded(fact, filler):
    lines = [f"{filler} {'.' * (n % 7)}{filler * 3}{n}" for n in range(60)]
    return "\n".join([*lines[:40], fact, *lines[40:]])


async def best(query, *texts, chars=1000):
    ranking = Ranking(query)
    for at, text in enumerate(texts):
        await run_in_slices(ranking.add(at, split(text)))
    return await run_in_slices(ranking.best(chars))


@pytest.mark.parametrize(
    ("query", "fact", "filler"),
    [
        ("when do ferries depart", "The ferry departs at six.", "The harbour was quiet. "),
        ("python 3.13", "Python 3.13 has a new shell.", "Python 3.12 is older. "),
        ("cafe MÜNCHEN", "Das Café in München öffnet um acht.", "Der Hafen war ruhig. "),
        ("расписание паромов", "Паром по расписанию уходит в шесть.", "В гавани было тихо. "),
        ("متى تغادر السفينة", "وتُغادر سفينة الركاب في السادسة.", "كان الميناء هادئا. "),
        ("नौका कब निकलती है", "नौका छह बजे निकलती है।", "बंदरगाह शांत है। "),
        ("เรือออกกี่โมง", "เรือออกเวลาหกโมงเช้า", "วันนี้อากาศดีมาก "),
        ("渡轮几点出发", "渡轮每天六点出发。", "港口整个星期都很安静。"),
        ("여객선 출발 시간", "여객선은 여섯 시에 출발합니다.", "항구는 조용했습니다. "),
    ],
)
async def test_the_passage_that_answers_comes_first_from_deep_in_the_last_page(query, fact, filler):
    first, *_ = await best(query, padded("", filler), padded("", filler), padded(fact, filler))
    assert first.source == 2 and fact in first.text


async def test_with_no_match_a_page_gives_its_opening_in_order():
    assert [passage.place for passage in await best("", padded("Ann met Bob in 1990.", "Calm sea. "))][:3] == [0, 1, 2]


async def test_a_passage_that_says_something_new_beats_a_rewording():
    story = "The ferry to the island was cancelled because of strong winds over the weekend"
    news = "The ferry was cancelled by Captain Ortega, who expects sailings again on Tuesday."
    ranked = await best("ferry cancelled", f"{story}.", f"{story}, sadly.", news)
    assert ranked[-1].source == 1


async def test_every_result_keeps_its_best_passage():
    ranked = await best("ferry", padded("", "The ferry is late. "), "Nothing on that.")
    assert ranked[-1].text == "Nothing on that."


@given(st.lists(st.sampled_from(["word", "Dr.", "3.14", ". ", " ", "\n", "。", "潮" * 150, "a b " * 40])))
def test_splitting_loses_nothing(parts):
    text = "".join(f"{part}{at if len(part) > 9 else ''}" for at, part in enumerate(parts))
    passages = split(text).passages
    assert all(0 < len(passage) <= MAX_PASSAGE for passage in passages)
    rest = text
    for passage in sorted(passages, key=len, reverse=True):
        rest = rest.replace(passage, " ")
    assert not rest.strip()
    assert "".join(sentences(text)) == text
