"""CPU time to load 100,000 CSV rows, beside `csv.DictReader` on the same file."""

import csv
import tempfile
import time
from pathlib import Path

from pydantic import BaseModel

from oryxeval.cases.load import as_cases, load_cases

ROWS = 100_000


class Ticket(BaseModel):
    text: str


def microseconds(work):
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times) / ROWS * 1e6


def parse(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "cases.csv")
    lines = (f'c{n},"Where is order {n}, please?",shipping,web,false\n' for n in range(ROWS))
    path.write_text("name,text,expected,channel,holdout\n" + "".join(lines))
    floor = microseconds(lambda: parse(path))
    print(f"{'csv.DictReader':20}{floor:5.1f} µs a row")
    for label, options in {
        "named": {},
        "named by content": {"name_col": None},
        "pydantic inputs": {"inputs": Ticket},
    }.items():
        cost = microseconds(lambda options=options: as_cases(load_cases(path, **options)).rows)
        print(f"{label:20}{cost:5.1f} µs a row  {cost / floor:.1f}×")
