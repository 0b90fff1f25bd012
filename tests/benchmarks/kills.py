"""Kill many sweeps at random moments, and count the calls and scorings paid for twice."""

import argparse
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from conftest import ORYX, Workspace
from support.killing import CONCURRENCY, repeated_after_a_kill

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--kills", type=int, default=200)
repeated = Counter()
for seed in range(parser.parse_args().kills):
    with tempfile.TemporaryDirectory() as folder:
        repeated[repeated_after_a_kill(Workspace(Path(folder)), ORYX, random.Random(seed))] += 1
print(f"At a concurrency of {CONCURRENCY}; `oryx verify` passed after every kill.")
for calls, kills in sorted(repeated.items()):
    print(f"{kills:4} kills repeated {calls}")
