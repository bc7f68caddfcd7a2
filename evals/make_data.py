"""Make a file of questions for the eval from a clone of RealTime QA (news) or XQuAD. See evals/README.md."""

import argparse
import html
import json
import random
import re
from itertools import islice
from pathlib import Path

from evals import dataset
from evals.dataset import Page, Question, words

PAGES = 5
SNIPPET_CHARS = 160
MIN_PAGE_CHARS, MAX_PAGE_CHARS = 200, 100_000
MAX_ANSWER_WORDS = 4
# These make sense only beside the quiz's list of choices.
NEEDS_CHOICES = re.compile(r"\b(of (these|the following)|true or false|pictured|not)\b", re.IGNORECASE)
NAMES_CHOICES = re.compile(r"\b(all|none|both|neither|above|yes|no|true|false)\b", re.IGNORECASE)


def page(title, text, question):
    """The snippet is simulated: the stretch of the text that shares most three-letter runs with the question."""
    wanted = {word[start : start + 3] for word in words(question) for start in range(max(1, len(word) - 2))}
    stretches = (text[start : start + SNIPPET_CHARS] for start in range(0, len(text), SNIPPET_CHARS // 2))
    best = max(stretches, key=lambda stretch: sum(map(stretch.casefold().__contains__, wanted)))
    return Page(title, " ".join(best.split()), text)


def news(clone, dice, seen):
    """Weekly quiz questions, with the pages that Google gave for them at the time."""
    entries = []
    for results_path in sorted(clone.glob("past/*/*_gcs.jsonl")):
        quiz_path = results_path.with_name(results_path.name.replace("_gcs", "_qa"))
        if quiz_path.exists():
            results = {row["question_id"]: row.get("search_result") or [] for row in read_lines(results_path)}
            entries += [(row, results.get(row["question_id"], [])) for row in read_lines(quiz_path)]
    dice.shuffle(entries)
    for row, results in entries:
        text = plain(row["question_sentence"])
        answers = [plain(row["choices"][int(choice)]) for choice in row["answer"]]
        found = [result for result in results if len(result.get("text") or "") >= MIN_PAGE_CHARS][:PAGES]
        if {row["question_id"], text} & seen or len(found) < PAGES or not stands_alone(text, answers):
            continue
        pages = [page(result.get("title") or "", result["text"][:MAX_PAGE_CHARS], text) for result in found]
        question = Question(row["question_id"], "en", text, answers, pages)
        if any(question.is_answered_in(page.text) for page in pages):
            seen.add(text)
            yield question


def stands_alone(question, answers):
    short = all(len(answer.split()) <= MAX_ANSWER_WORDS and not NAMES_CHOICES.search(answer) for answer in answers)
    return short and not NEEDS_CHOICES.search(question)


def xquad(clone, dice, seen):
    """The languages take turns, and no question comes twice. Its article is dealt among four others."""
    languages = {path.suffixes[0][1:]: json.loads(path.read_bytes())["data"] for path in clone.glob("xquad.*.json")}
    turns = sorted(languages)
    by_id = {
        (lang, entry["id"]): (number, entry)
        for lang, articles in languages.items()
        for number, article in enumerate(articles)
        for paragraph in article["paragraphs"]
        for entry in paragraph["qas"]
    }
    ids = sorted({id for _, id in by_id} - seen)
    dice.shuffle(ids)
    for id in ids:
        lang = turns[0]
        articles, (number, entry) = languages[lang], by_id[lang, id]
        dealt = [articles[number], *dice.sample(articles[:number] + articles[number + 1 :], PAGES - 1)]
        dice.shuffle(dealt)
        texts = ["\n\n".join(paragraph["context"] for paragraph in article["paragraphs"]) for article in dealt]
        pages = [page("", text, entry["question"]) for text in texts]  # the titles are not translated
        question = Question(id, lang, entry["question"], [answer["text"] for answer in entry["answers"]], pages)
        if question.question not in seen and any(map(question.is_answered_in, texts)):
            seen.add(question.question)
            turns.append(turns.pop(0))
            yield question


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]


def plain(markup):
    return html.unescape(re.sub("<[^>]*>", "", markup)).strip()


def main():
    sets = {"news": news, "xquad": xquad}
    parser = argparse.ArgumentParser("python -m evals.make_data", description=__doc__)
    parser.add_argument("set", choices=sets)
    parser.add_argument("clone", type=Path)
    parser.add_argument("output", type=Path, help="a .jsonl or .jsonl.gz file")
    parser.add_argument("--questions", type=int, default=360, help="at most; default: 360")
    parser.add_argument("--exclude", type=Path, nargs="+", default=[], metavar="FILE", help="leave out its questions")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    seen = {key for path in options.exclude for known in dataset.load(path) for key in (known.id, known.question)}
    questions = list(islice(sets[options.set](options.clone, random.Random(options.seed), seen), options.questions))
    if not questions:
        parser.error(f"found no questions in {options.clone}: is it a clone of the {options.set} set?")
    dataset.save(options.output, questions)
    print(f"Wrote {len(questions)} questions to {options.output}")


if __name__ == "__main__":
    main()
