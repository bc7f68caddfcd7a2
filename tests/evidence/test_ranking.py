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


def test_a_passage_of_the_page_that_holds_the_whole_query_beats_its_like_in_another():
    filler = padded("The ferry departs at six.", "The harbour was quiet. ")
    passages = best("ferry departs Oban", filler, f"{filler}\nGreetings from Oban.")
    assert [passage.source for passage in passages if "six" in passage.text] == [1, 0]


@pytest.mark.parametrize("name", ["Dr. Lee", "J. Lee", "Gov. Lee", "Prof. Lee", "6 p.m. Tuesday"])
def test_no_passage_ends_at_an_abbreviation(name):
    text = f"{'The harbour was quiet. ' * 9}The ferry waited for {name} and for the tide. {'So it left late. ' * 9}"
    assert any(f"waited for {name} and" in passage.text for passage in best("ferry", text))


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


def first_texts(query, page, count):
    return " ".join(passage.text for passage in rank(query, page)[:count])


def test_the_fix_beats_the_copies_of_a_pasted_log():
    log = "{0}: error: linker command failed with exit code 1, ld: library not found for -lssl, make: build stopped"
    copies = [f"# Post {n}\n```\n{log.format(f'10:4{n}')}\n```" for n in range(8)]
    fix = "# Post 8\nThe linker cannot see that library. Install OpenSSL with brew, and export its folder as LDFLAGS."
    assert "LDFLAGS" in first_texts(log.format("09:00"), "\n".join([*copies, fix]), 2)


def test_each_thing_that_is_compared_gets_a_passage():
    soft = [f"# Note {letter}\nA soft reset is a soft way to go back." for letter in "abc"]
    rest = [f"# Aside {letter}\nIt is hard to say how long this takes, or who will be at the desk." for letter in "de"]
    page = "\n".join([*soft, *rest, "# Last\nA hard reset drops all the changes that were made in the working tree."])
    assert "drops all" in first_texts("soft or hard reset", page, 2)


@pytest.mark.parametrize(
    ("query", "answer"), [("kettle price", "Kettle: $24.99"), ("kettle example", "```\nkettle.boil()\n```")]
)
def test_a_price_and_an_example_need_not_call_themselves_so(query, answer):
    page = f"# One\nThe kettle is a good kettle.\n# Two\nA kettle boils.\n# Three\n{answer}"
    assert first_texts(query, page, 1) in answer
