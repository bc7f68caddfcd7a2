# ruff: noqa: RUF001
import pytest

from sidecar.evidence.document import Block, Document
from sidecar.types import Result
from tests.evidence.found import searched


def padded(fact, filler):
    lines = [f"{filler} {'.' * (n % 7)}{filler * 3}{n}" for n in range(60)]
    return "\n".join([*lines[:40], fact, *lines[40:]])


def prose(text):
    return Document(blocks=tuple(Block("paragraph", line) for line in text.splitlines() if line))


def best(query, *texts, chars=1000):
    return rank(query, *map(prose, texts), chars=chars)


def rank(query, *pages, chars=1000):
    results = [Result("", f"https://a.example/{at}", "") for at in range(len(pages))]
    return searched(query, results, pages, chars).passages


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
def test_the_passage_that_answers_comes_first_from_deep_in_the_last_page(query, fact, filler):
    first, *_ = best(query, padded("", filler), padded("", filler), padded(fact, filler))
    assert first.source == 2 and fact in first.text


def test_with_no_match_a_page_gives_its_opening_in_order():
    assert [passage.id for passage in best("", padded("Ann met Bob in 1990.", "Calm sea. "))][:3] == [0, 1, 2]


def test_a_passage_that_says_something_new_beats_a_rewording():
    story = "The ferry to the island was cancelled because of strong winds over the weekend"
    news = "The ferry was cancelled by Captain Ortega, who expects sailings again on Tuesday."
    ranked = best("ferry cancelled", f"{story}.", f"{story}, sadly.", news)
    assert ranked[-1].source == 1


def test_every_result_keeps_its_best_passage():
    ranked = best("ferry", padded("", "The ferry is late. "), "Nothing on that.")
    assert ranked[-1].text == "Nothing on that."


@pytest.mark.parametrize(
    ("query", "entry", "decoys"),
    [
        ("C++ vs C#", "C++ has no collector, and C# has.", ["C is older. C is small, and C is fast.", "Use C or c."]),
        ("WHO report", "The WHO has its report.", ["Those who came read a report.", "Who wrote the report?"]),
        ("The Who", "The Who played at Leeds.", ["Those who came saw the band.", "Who rang the bell?"]),
        ("RETURNING", "Add RETURNING to get rows.", ["It returns a row, returning early.", "Returning home."]),
        ("grep -z", "With -z, grep reads records.", ["With -Z, grep ends names.", "From a to z, grep sorts."]),
        ("work_mem", "Raise work_mem for sorts.", ["The mem of this work is work for mem.", "No work, no mem."]),
    ],
)
def test_a_name_is_told_from_its_look_alikes(query, entry, decoys):
    assert best(query, *decoys, entry)[0].text == entry


def test_the_entry_that_defines_a_name_beats_those_that_mention_it():
    manual = """# Processes
## subprocess.call(args)
Like subprocess.run, but older. Prefer subprocess.run, whose signature is wider.
## subprocess.run(args, *, check=False)
Starts the command, and waits for it.
## subprocess.Popen
For what subprocess.run cannot do."""
    assert rank("subprocess.run arguments", manual)[0].headings[-1] == "subprocess.run(args, *, check=False)"
