"""CPU time to load cases: beside `csv.DictReader`, and in each format as the file grows."""

import csv
import gzip
import json
import logging
import tempfile
import time
from functools import partial
from pathlib import Path

import pandas as pd
import yaml
from pydantic import BaseModel

from oryxeval.cases.load import as_cases, load_cases

ROWS = 100_000


class Ticket(BaseModel):
    text: str


def microseconds(work, rows):
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times) / rows * 1e6


def tickets(count):
    same = {"expected": "shipping", "channel": "web", "holdout": False}
    return [{"name": f"c{n}", "text": f"Où est order {n}, please?", **same} for n in range(count)]


def as_csv(rows):
    return pd.DataFrame(rows).to_csv(index=False)


def as_promptfoo(row):
    return {"vars": {"text": row["text"]}, "assert": [{"type": "equals", "value": "shipping"}]}


def parse(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def load(path, **options):
    return as_cases(load_cases(path, **options)).rows


FORMATS = {
    "cases.csv": lambda rows: as_csv(rows).encode(),
    "cp1252.csv": lambda rows: as_csv(rows).encode("cp1252"),
    "footer.csv": lambda rows: f"{as_csv(rows)}Total,,7,,".encode(),
    "cases.csv.gz": lambda rows: gzip.compress(as_csv(rows).encode(), 1),
    "cases.jsonl": lambda rows: "\n".join(map(json.dumps, rows)).encode(),
    "nested.json": lambda rows: json.dumps({"examples": rows}).encode(),
    "promptfoo.json": lambda rows: json.dumps(list(map(as_promptfoo, rows))).encode(),
    "cases.parquet": lambda rows: pd.DataFrame(rows).to_parquet(),
    "cases.yaml": lambda rows: yaml.dump(rows, Dumper=yaml.CSafeDumper).encode(),
}

logging.disable()
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "cases.csv")
    path.write_bytes(FORMATS[path.name](tickets(ROWS)))
    floor = microseconds(partial(parse, path), ROWS)
    print(f"{'csv.DictReader':20}{floor:5.1f} µs a row")
    for label, options in {
        "named": {},
        "named by content": {"name_col": None},
        "pydantic inputs": {"inputs": Ticket},
    }.items():
        cost = microseconds(partial(load, path, **options), ROWS)
        print(f"{label:20}{cost:5.1f} µs a row  {cost / floor:.1f}×")

    sizes = (500, 5_000, 50_000)
    print(f"\n{'µs a row':20}", *(f"{size:8,}" for size in sizes))
    for name, write in FORMATS.items():
        costs = []
        for size in sizes:
            (path := Path(folder, name)).write_bytes(write(tickets(size)))
            costs.append(microseconds(partial(load, path), size))
        print(f"{name:20}", *(f"{cost:8.1f}" for cost in costs))
