"""How good are the evidence, the answers and the decision to search? evals/README.md has the method."""

import argparse
import asyncio
import random
import sys
from pathlib import Path

from benchmarks.process import clean_up_on_sigterm
from evals import answer_log, answers, citations, dataset, decision, evidence, real_pages, wcxb
from evals.harness import DEFAULT_BUDGET, ChatFailed


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_options():
    parser = argparse.ArgumentParser("python -m evals", description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--data", type=Path, metavar="FILE", help="questions and pages, as evals.make_data writes")
    source.add_argument("--cited", type=Path, nargs="+", metavar="FILE", help="answers whose citations were judged")
    source.add_argument("--wcxb", type=Path, metavar="FOLDER", help="a clone of WCXB, whose pages are read")
    source.add_argument("--decision", choices=decision.HALVES, help="test the decision to search, on these messages")
    source.add_argument("--score", type=Path, metavar="FILE", help="score the file of --answers again")
    parser.add_argument("--pages", type=Path, metavar="DIR", help="the data's real pages, from evals.collect_pages")
    parser.add_argument("--deal", type=int, default=0, metavar="N", help="picks the order of real pages' results")
    parser.add_argument("--baseline", type=Path, metavar="PATH", help="add another checkout, which has its own .venv")
    parser.add_argument("--questions", type=positive, metavar="N", help="ask only so many; always the same ones")
    parser.add_argument(
        "--evidence-chars", type=positive, nargs="+", default=[DEFAULT_BUDGET], metavar="N", help="budgets to compare"
    )
    parser.add_argument("--verbose", action="store_true", help="with no model, print what each search hands over")
    reading = parser.add_argument_group("with --wcxb")
    reading.add_argument("--split", choices=wcxb.SPLITS, default="test", help="tune on dev, and report on test")
    reading.add_argument("--exclude", type=Path, metavar="FILE", help="leave out the pages that these questions use")
    reading.add_argument("--each-rule", action="store_true", help="also measure without each rule in turn")
    model = parser.add_argument_group("with a real model")
    model.add_argument("--upstream", metavar="URL", help="its key, if any, is read from UPSTREAM_API_KEY")
    model.add_argument("--model")
    model.add_argument("--function-calling", choices=["true", "prompt"], help="default: the sidecar finds out")
    model.add_argument("--max-tokens", type=positive, metavar="N", help="default: 200, or 100 for the decision")
    model.add_argument("--contenders", nargs="+", choices=answers.CONTENDERS, default=["none", "sidecar", "online"])
    model.add_argument("--answers", type=Path, metavar="FILE", help="keep each answer here; a second run goes on")
    model.add_argument("--peers", action="store_true", help="add open-webui to the contenders")
    options = parser.parse_args()

    if bool(options.upstream) != bool(options.model):
        parser.error("--upstream and --model go together")
    if (options.decision or options.peers) and not options.upstream:
        parser.error("--decision and --peers need --upstream and --model")
    if options.score and not options.score.is_file():
        parser.error(f"there is no file {options.score}")
    if options.answers and not options.answers.parent.is_dir():
        parser.error(f"there is no folder {options.answers.parent}")
    if options.upstream and (options.pages or options.baseline):
        parser.error("--pages and --baseline measure the evidence, and take no model")
    if options.peers and "open-webui" not in options.contenders:
        options.contenders.append("open-webui")
    options.max_tokens = options.max_tokens or (100 if options.decision else 200)
    return options


def choose_eval(options):
    if options.wcxb:
        return wcxb.run(options)
    if options.cited:
        return citations.run(options.cited)
    if options.score:
        return answer_log.score(options.score)
    if options.decision:
        return decision.run(options)
    try:
        everything = (
            real_pages.load(options.data, options.pages, options.deal) if options.pages else dataset.load(options.data)
        )
    except (OSError, EOFError, KeyError, ValueError) as error:
        sys.exit(f"Cannot read {options.data}: {error}")
    if not everything:
        sys.exit(f"{options.data} holds no questions")
    # A file may be sorted by language, so its first questions are no fair sample.
    questions = random.Random(0).sample(everything, len(everything))[: options.questions]
    return answers.run(questions, everything, options) if options.upstream else evidence.run(questions, options)


if __name__ == "__main__":
    clean_up_on_sigterm()
    try:
        asyncio.run(choose_eval(parse_options()))
    except ChatFailed as error:
        sys.exit(f"A request failed with {error}")
