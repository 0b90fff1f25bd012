"""The CPU time that `import_results` takes for a row, by format and size.

python tests/benchmarks/import_speed.py [ROWS ...]
"""

import csv
import json
import os
import sys
import tempfile
import time
import zipfile
from contextlib import chdir
from pathlib import Path

import oryxeval as ev

FILES = Path(__file__).parents[1] / "importing" / "files"
ANSWER = "The parcel left the depot on Monday. " * 8


def table(rows):
    with open("results.csv", "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["input", "arm", "output", "correct", "cost"])
        writer.writerows([f"q{n // 2}", n % 2, ANSWER, n % 3 > 0, 0.001] for n in range(rows))
    return "results.csv"


def inspect(rows):
    log = json.loads((FILES / "inspect.json").read_text())
    sample = log.pop("samples")[0]
    with zipfile.ZipFile("log.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", json.dumps(log))
        for n in range(rows):
            archive.writestr(f"samples/{n}.json", json.dumps(sample | {"id": n, "input": f"q{n}"}))
    return "log.eval"


def promptfoo(rows):
    output = json.loads((FILES / "promptfoo.json").read_text())
    row = output["results"]["results"][0]
    output["results"]["results"] = [
        row | {"testIdx": n, "testCase": row["testCase"] | {"vars": {"country": f"q{n}"}}}
        for n in range(rows)
    ]
    Path("output.json").write_text(json.dumps(output))
    return "output.json"


def seconds(write, rows):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["ORYX_DIR"] = folder + "/store"
        path = write(rows)
        start = time.process_time()
        ev.import_results(path, eval="speed", date="2026-01-01")
        return time.process_time() - start


if __name__ == "__main__":
    for write in (table, inspect, promptfoo):
        seconds(write, 4)  # loads the libraries
        for rows in map(int, sys.argv[1:] or (200, 2_000, 20_000)):
            taken = seconds(write, rows)
            each = taken / rows * 1e6
            print(f"{write.__name__:10}{rows:8,} rows {taken:7.2f} s {each:7.0f} µs a row")
