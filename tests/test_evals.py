"""The evals' own rules. A wrong one would flatter or wrong every figure."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from evals import citations, dataset, decision
from evals.answer_log import PEER, AnswerLog, Link, Record, summary
from evals.dataset import Page, Question
from evals.real_pages import RealQuestion


def run(module, *arguments):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.run(command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("lang", "answer", "text", "found"),
    [
        ("en", "The Blood Moon", "a blood-moon, they say", True),
        ("en", "Iran", "an Iranian ship", False),
        ("en", "79%", "in 1979", False),
        ("en", "?", "anything?", False),
        ("hi", "कम", "कमी", False),
        ("zh", "1685", "于1685年颁布", True),
    ],
)
def test_an_answer_counts_only_as_whole_words(lang, answer, text, found):
    assert Question("1", lang, "", [answer], []).is_answered_in(text) is found


@pytest.mark.parametrize(
    ("label", "text", "found"),
    [
        ({"words": ["see the guide now"]}, "See [the guide](https://a.example/x), now", True),
        ({"words": ["4 MB", "work_mem"]}, "It is 4 MB.", False),
        ({"line": ["Team", "Yes"]}, "| Team |  | Yes |", True),
        ({"line": ["Team", "Yes"]}, "Team\nYes", False),
        ({"code": ["if x:", "  y()"]}, "```\n    if x:\n      y()\n```", True),
        ({"code": ["if x:", "  y()"]}, "if x:\ny()", False),
        ({"code": ["if x:", "  y()"]}, "if x:\n[\u2026]\n  y()", False),
    ],
)
def test_an_answer_in_a_real_page_counts_only_with_its_lines_and_indentation(label, text, found):
    assert RealQuestion("1", "code", "", [], **label).is_answered_in(text) is found


@pytest.mark.parametrize("kind", ["manuals", "web"])
def test_the_held_out_answers_are_in_other_manuals_and_pages_than_those_for_tuning(kind):
    def origins(half):
        lines = (Path(__file__).parents[1] / f"evals/questions/{kind}_{half}.jsonl").read_bytes().splitlines()
        answers = (question["results"][question.get("answer_at", 0)] for question in map(json.loads, lines))
        return {reference.split(":")[1] for reference in answers}

    assert origins("tuning").isdisjoint(origins("held_out"))


def test_the_decision_tests_halves_are_balanced_and_share_nothing():
    tuning, held_out = (dict(decision.messages(half)) for half in ("tuning", "held_out"))
    assert [(len(half), sum(half.values())) for half in (tuning, held_out)] == [(64, 32), (64, 32)]
    assert tuning.keys().isdisjoint(held_out)


@pytest.mark.slow
def test_a_second_file_leaves_out_the_questions_of_the_first(tmp_path):
    for lang in "de", "en":
        entries = [{"id": str(n), "question": f"{lang} {n}?", "answers": [{"text": f"pier {n}"}]} for n in range(6)]
        articles = [{"paragraphs": [{"context": f"At pier {entry['id']}.", "qas": [entry]}]} for entry in entries]
        (tmp_path / f"xquad.{lang}.json").write_text(json.dumps({"data": articles}))
    first, second = tmp_path / "first.jsonl.gz", tmp_path / "second.jsonl"
    run("evals.make_data", "xquad", tmp_path, first, "--questions", 2)
    run("evals.make_data", "xquad", tmp_path, second, "--exclude", first)
    questions = dataset.load(first) + dataset.load(second)
    assert sorted(question.id for question in questions) == list("012345")
    assert [question.lang for question in questions] == ["de", "en"] * 3


@pytest.mark.skipif(sys.platform != "linux", reason="reads another process's CPU clock")
@pytest.mark.slow
def test_only_the_text_handed_over_counts(tmp_path):
    pages = [Page("Ferries", "The ferry leaves from Tarn.", "The ferry leaves from Tarn.")]
    questions = [
        Question("1", "en", "Where does the ferry leave from?", ["Tarn"], pages),
        Question("2", "de", "Does the ferry leave from Kestrel?", ["Kestrel"], pages),  # only in the query
        Question("3", "de", "How many ferries are there?", ["1"], pages),  # only in a source's number and URL
    ]
    dataset.save(tmp_path / "data.jsonl", questions)
    table = run("evals", "--data", tmp_path / "data.jsonl")
    assert "| en | 1/1" in table
    assert "| de | 0/2" in table


def test_an_unjudged_link_counts_as_wrong_and_an_unjudged_sentence_not_at_all():
    tide, ferry = "High tide in Dover harbour is at six.", "The night ferry to Calais carries dogs."
    sentences = [
        citations.Sentence(tide, [1], [1], [], "supported"),
        citations.Sentence(ferry, [1], [1], [], "supported"),
        citations.Sentence(ferry, [2], [], [], "unsupported"),
    ]
    answer = citations.Answer("When?", "rr", [citations.Page("", tide), citations.Page("", ferry)], sentences)
    counts = citations.count([answer], citations.HABITS["no marks"])
    assert (counts["right_links"], counts["links"], counts["found"], counts["supported"]) == (1, 2, 1, 2)
    assert counts["unsupported_linked"] == 1


def record(number, answer, **fields):
    question = Question(str(number), "en", "Where?", ["Tarn"], [])
    usual = {"contender": "ours", "links": [], "searched": True, "error": "", "prompt_tokens": 100}
    return Record(model="m", question=question, answer=answer, seconds=1, rounds=[], **usual | fields)


def test_a_run_goes_on_after_half_a_line_and_asks_a_failed_question_again(tmp_path):
    path = tmp_path / "answers.jsonl"
    log, answered, failed = AnswerLog(path), record(1, "Tarn"), record(2, "", error="502")
    log.add(answered)
    log.add(failed)
    path.write_bytes(path.read_bytes() + b'{"model": "m", "cont')
    log = AnswerLog(path)
    assert [log.has_answer("m", "ours", each.question) for each in (answered, failed)] == [True, False]
    log.add(record(2, "Dover"))
    assert [each.answer for each in AnswerLog(path)] == ["Tarn", "Dover"]


def test_answers_are_scored_by_their_words_and_links():
    records = [
        record(1, "According to them, Tarn ([1: a](http://a/)).", links=[Link("http://a/", True)]),
        record(2, "<web_results> Tarn", links=[Link("http://b/", False)]),
        record(3, "The top result is http://tarn/", searched=False),
        record(4, "I do not know.", searched=False),
    ]
    peer = [record(1, "Tarn", contender=PEER, prompt_tokens=400), record(2, "No", contender=PEER, searched=False)]
    assert summary(records, peer) == ["2/4 (50.0%)", "1/2 (50.0%)", 1, 1, 2, 1, 0, "100", "40%", "25%", "1.0"]
