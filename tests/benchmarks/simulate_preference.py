"""How often a preference names a winner, when the judge is biased.

python tests/benchmarks/simulate_preference.py [TRIALS]
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.preferences import fooled, position_biased

TRIALS = int(sys.argv[1]) if sys.argv[1:] else 1000


def shares(trial, *settings):
    rng = np.random.default_rng(0)
    found = np.mean([trial(rng, *settings) for _ in range(TRIALS)], axis=0)
    return " | ".join(f"{share:.1%}" for share in found)


print("| cases | repeats | arms beside the baseline | false winners | in one order alone |")
for cell in [(10, 1, 1), (22, 1, 1), (22, 3, 1), (22, 1, 3), (50, 3, 1), (50, 3, 3), (200, 1, 1)]:
    print("| {} | {} | {} |".format(*cell), shares(position_biased, *cell), "|", flush=True)

print("| cases | labels | equal outputs | false winners | without the labels |")
for cell in product([300], [25, 100], [0, 0.6]):
    print("| {} | {} | {:.0%} |".format(*cell), shares(fooled, *cell), "|", flush=True)
