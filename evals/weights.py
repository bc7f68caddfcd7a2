"""What does each of the ranking's weights earn? This takes each out in turn, and counts the answers handed over."""

import argparse
import asyncio
from pathlib import Path
from unittest.mock import patch

from evals import dataset, real_pages
from evals.harness import print_table
from evals.in_process import is_handed_over, ranked
from sidecar.evidence import weights

BUDGETS = (2000, 4000)
NEEDED = ("K1",)  # BM25 divides by zero without it


async def handed_over(questions):
    """The share of the answers, as a mean over the budgets."""
    found = [is_handed_over(question, await ranked(question, budget)) for question in questions for budget in BUDGETS]
    return 100 * sum(found) / len(found)


async def run(sets):
    with_all = [await handed_over(questions) for questions in sets.values()]
    rows = [["All the weights", *(f"{share:.1f}%" for share in with_all)]]
    for name in vars(weights).copy():
        if name.isupper() and name not in NEEDED:
            with patch.object(weights, name, 0):
                shares = [await handed_over(questions) for questions in sets.values()]
            changes = (f"{share - usual:+.1f}" for share, usual in zip(shares, with_all, strict=True))
            rows.append([f"Without {name}", *changes])
    print_table(["", *sets], rows)


def main():
    parser = argparse.ArgumentParser("python -m evals.weights", description=__doc__)
    parser.add_argument("--data", type=Path, nargs="+", default=[], metavar="FILE", help="as evals.make_data writes")
    parser.add_argument("--real", type=Path, nargs=2, action="append", default=[], metavar=("FILE", "DIR"))
    options = parser.parse_args()
    sets = {path.name: real_pages.load(path, folder) for path, folder in options.real}
    sets |= {path.name: dataset.load(path) for path in options.data}
    if not sets:
        parser.error("give --data, --real or both")
    asyncio.run(run(sets))


if __name__ == "__main__":
    main()
