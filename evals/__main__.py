"""How good is the evidence, and how good are the answers? docs/answers.md explains the method."""

import argparse
import asyncio
import sys
import tempfile
from pathlib import Path

import structlog

from evals import answered, handed
from evals.corpus import HALVES, load_sites


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m evals", description=__doc__)
    parser.add_argument("--half", choices=HALVES, default="held_out")
    parser.add_argument("--results", type=int, default=5, help="results for each search")
    parser.add_argument("--upstream", help="a model server; its key, if any, is read from OPENAI_API_KEY")
    parser.add_argument("--model")
    parser.add_argument("--max-tokens", type=int, default=1000)
    parser.add_argument("--limit", type=int, help="ask the model only the first so many questions")
    parser.add_argument("--save", type=Path, help="keep the answers here, and skip the questions it holds")
    options = parser.parse_args()
    if options.upstream and not options.model:
        parser.error("--upstream needs --model")
    if min(options.results, options.max_tokens, 1 if options.limit is None else options.limit) < 1:
        parser.error("--results, --max-tokens and --limit must be at least 1")
    return options


def print_table(rows):
    head, *body = rows
    for row in [head, ["---"] * len(head), *body]:
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)


async def main(options, folder):
    sites = load_sites()
    questions = [question for site in sites for question in site.questions if question.half == options.half]
    print_table([row async for row in handed.measure(sites, questions, options.results, folder)])
    if options.upstream:
        print_table(await answered.measure(sites, questions, options, folder))


if __name__ == "__main__":
    structlog.configure(logger_factory=structlog.PrintLoggerFactory(sys.stderr))
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(parse_options(), Path(folder)))
