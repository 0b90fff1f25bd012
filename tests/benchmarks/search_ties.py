"""Is any tie called a gap more often than its error rate allows? Exits 1 if one is found.

    python tests/benchmarks/search_ties.py [--every 10] [grid] [shared] [scores]

Error rates are exact sums over all outcomes. The search among ties climbs from many starts.
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.ties import worst_tie

from oryxeval.render.tables import markdown_table
from oryxeval.stats.gaps import MOST_CASES
from oryxeval.verdict.numbers import count

# A policy's levels, the last look of early stopping, and what three to eight arms share.
SHARED = (0.2, 0.1, 0.04, 0.05 / 2, 0.02, 0.05 / 3, 0.01, 0.05 / 7, 0.02 / 6, 0.05 / 28)
SIZES = (6, 9, 13, 17, 22, 30, 40, 50, 75, 100)


def grid(every):
    """Rates at 5%, on every number of cases that the second statistic applies to."""
    sizes = [*range(3, 31), *range(40, MOST_CASES + 1, every)]
    for steps in (1, 2, 3, 4, 5, 10):
        yield f"{count(steps, 'repeat')}, 5%", [(n, steps, 0.05, True) for n in sizes]


def shared(every):
    for alpha in SHARED:
        yield (
            f"1, 3 and 5 repeats, {alpha:.2%}",
            [(n, steps, alpha, True) for n in SIZES for steps in (1, 3, 5)],
        )


def scores(every):
    """Off the grid, or past it. Twenty steps stand for any values."""
    for alpha in (0.05, 0.01, 0.05 / 28):
        yield f"scores, {alpha:.2%}", [(n, 20, alpha, False) for n in (*SIZES, 150, 200)]


def worst(name, cells):
    found = [
        (*worst_tie(n, steps, alpha, room=25_000, supports=6, starts=3, on_grid=on), n, alpha)
        for n, steps, alpha, on in cells
    ]
    for rate, tie, cases, alpha in found:
        if rate > alpha:
            print(f"{name}: {rate:.3%} at {cases} cases, by {tie}", flush=True)
    rate, _, cases, alpha = max(found, key=lambda each: each[0])
    return [name, len(cells), f"{rate:.3%}", cases], rate <= alpha


if __name__ == "__main__":
    parts = {part.__name__: part for part in (grid, shared, scores)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--every", type=int, default=10, help="the step between sizes over 30")
    arguments = parser.parse_args()
    searches = (each for part in arguments.parts for each in parts[part](arguments.every))
    rows, held = zip(*(worst(*each) for each in searches), strict=True)
    print(markdown_table(["", "sizes searched", "worst tie", "at cases"], rows))
    sys.exit(not all(held))
