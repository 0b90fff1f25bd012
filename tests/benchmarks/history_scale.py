"""What a long history costs: `python tests/benchmarks/history_scale.py [--runs N] [--keep DIR]`.

Generates 5,000 runs of 2,000 results, no two sharing an output, and times whole processes on them.
The last runs go through the journal one at a time, so the store ends with the small segments that
everyday use leaves. The earlier ones are written in bulk, at the size where compaction stops.
"""

import argparse
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import pyarrow as pa

from oryxstore import segments
from oryxstore.keys import digest
from oryxstore.project import Project
from oryxstore.records import Arm, Case, Output, Row, Run, Score, Source, new_id
from oryxstore.store import Store
from oryxstore.tables import OUTPUTS, SCORES, SHEETS, case_id

ORYX = str(Path(sys.executable).with_name("oryx"))
CASES, ARMS, EVALS = 1_000, 2, 10
ONE_AT_A_TIME, IN_BULK = 55, 200

EVAL = """
import oryxeval as ev
from oryxeval.evaluators import evaluator

def classify(inputs, style):
    return "refund" if len(inputs["text"]) % 3 else "other"

@evaluator(criterion="correct")
def correct(case):
    return case.output == case.expected

ev.sweep(classify, cases="cases.csv", evaluators=[correct], style=["a", "b"],
         metric=ev.Metric("accuracy", "correct"))
"""
ACCURACY = "SELECT eval, {}, avg({}) AS accuracy FROM {} GROUP BY ALL ORDER BY ALL"
PLAIN = "import duckdb, json, sys; print(json.dumps(duckdb.sql(sys.argv[1]).fetchall()))"


def make_run(number):
    def arm(index):
        sheet, scope = (digest(what, number, index) for what in ("sheet", "scope"))
        names = [f"app/module_{n}.py" for n in range(8)]
        parts = {name: digest(name, number // 50).hex()[:12] for name in names}
        sources = tuple(Source("code", "code", name, parts[name]) for name in names)
        return Arm(f"arm-{index}", {"style": index}, scope, scope, sheet, parts, sources)

    verdict = {"lines": [{"value": number / (n + 1), "low": n, "high": n + 1} for n in range(40)]}
    return Run(
        id=digest("run", number).hex(),
        eval=f"eval-{number % EVALS}",
        file="eval.py",
        created=1_700_000_000_000 + number * 60_000,
        commit=(digest("commit", number // EVALS) * 2).hex()[:40],
        branch="main",
        dirty=False,
        arms=tuple(map(arm, range(ARMS))),
        axes=("style",),
        scorers={"correct": "0" * 32},
        spec={},
        verdict=verdict,
        notes={},
    )


def add_through_journal(store, run, cases):
    with store.journal() as journal:
        for arm in run.arms:
            rows = []
            for case in cases:
                key = digest(arm.scope, case.key)
                made = Output(new_id(), arm.scope, key, 0, run.created, key[1] / 97, '"refund"')
                results = json.dumps({"correct": key[0] < 200})
                about = (digest(key), 0, run.created, 0.0, made.id, digest("scorer"), "correct")
                score = Score(new_id(), arm.scope, *about, results)
                journal.append(made)
                journal.append(score)
                rows.append(Row(case, 0, made, (score,)))
            journal.add_sheet(arm.sheet, rows)
        journal.add_run(run)


def add_in_bulk(store, runs, cases):
    database = duckdb.connect()
    arms = [(run.created, arm) for run in runs for arm in run.arms]
    database.execute(
        """CREATE TABLE made AS
        SELECT *, 2 * (created * 10000 + row_number() OVER (ORDER BY scope, position)) AS id,
            md5(scope || position) AS key, hash(scope, position) % 100 < 78 AS correct
        FROM (SELECT unnest($1) AS created, unnest($2) AS scope, unnest($3) AS sheet),
            (SELECT unnest($4) AS "case", unnest(range(len($4))) AS position)
        ORDER BY id""",
        [
            [created for created, _ in arms],
            [arm.scope.hex() for _, arm in arms],
            [arm.sheet.hex() for _, arm in arms],
            list(map(case_id, cases)),
        ],
    )
    columns = {
        "outputs": """scope, id, key, 0, created, random(), '"label-' || id % 77 || '"',
            NULL, NULL, NULL, NULL, NULL, NULL, NULL""",
        "scores": """scope, id + 1, md5(key), 0, created, random(), id, md5('scorer'), 'correct',
            '{"correct": ' || correct || '}', NULL, NULL, NULL, NULL""",
        "sheets": """sheet, position, "case", 0, scope, id, [id + 1], NULL,
            MAP {'correct': correct::DOUBLE}""",
    }
    with store.objects.scratch(store.objects.upkeep_lock) as scratch:
        for table in (OUTPUTS, SCORES, SHEETS):
            rows = database.sql(f"SELECT {columns[table.name]} FROM made").to_arrow_table()
            fields = pa.schema(list(segments.schema(table.name))[: rows.num_columns])
            rows = segments.up_to_date(table, rows.rename_columns(fields.names).cast(fields))
            writer = segments.Writer(table, scratch)
            writer.add_sorted(rows)
            store.objects.commit([writer.finish()])
    with store.journal() as journal:
        for run in runs:
            journal.add_run(run)


def generate(folder, count):
    store = Store(Project(folder, folder / ".oryx"))
    cases = [Case(digest(n), digest(), f"case-{n}", f'"q{n}"', '"x"', None) for n in range(CASES)]
    runs = list(map(make_run, range(count)))
    early, late = runs[:-ONE_AT_A_TIME], runs[-ONE_AT_A_TIME:]
    for start in range(0, len(early), IN_BULK):
        add_in_bulk(store, early[start : start + IN_BULK], cases)
    for run in late:
        add_through_journal(store, run, cases)


def call(folder, *command):
    """A whole process: its output, wall seconds and CPU seconds."""
    unset = ("ORYX_DIR", "PYTHONDONTWRITEBYTECODE")
    env = {name: value for name, value in os.environ.items() if name not in unset}
    env["PYTHONPYCACHEPREFIX"] = str(folder.parent / "bytecode")
    start, used = time.perf_counter(), cpu_seconds()
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout, time.perf_counter() - start, cpu_seconds() - used


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def compare(title, limit, ours, theirs):
    """Alternate the two after a warm-up, and print the medians. Returns what each printed."""
    turns = [(call(*ours), call(*theirs)) for _ in range(8)][1:]
    print(f"{title} (at most {limit}x)")
    for index, clock in ((1, "wall"), (2, "CPU")):
        a, b = (statistics.median(turn[side][index] for turn in turns) for side in (0, 1))
        print(f"  {clock:4}  {a:.2f} s / {b:.2f} s = {a / b:.2f}x")
    return [json.loads(printed) for printed, _, _ in turns[0]]


def project(folder, cases):
    (folder / ".oryx").mkdir(parents=True, exist_ok=True)
    (folder / "eval.py").write_text(EVAL)
    lines = (f"case-{n},Where is order {n * 7919}? It is late.,refund\n" for n in range(cases))
    (folder / "cases.csv").write_text("name,text,expected\n" + "".join(lines))
    return folder


def measure_query(history):
    flat = history.parent / "flat.parquet"
    rows = """SELECT eval, run, head, arm, case_name, rep, output, error,
        scores['correct'] AS correct FROM results WHERE eval LIKE 'eval-%'"""
    if not flat.exists():
        call(history, ORYX, "query", rows, "--output", str(flat))
    print(f"{duckdb.read_parquet(str(flat)).count('*').fetchall()[0][0]:,} results")
    for by in ("head", "commit"):
        query = ACCURACY.format(by, "scores['correct']", "results")
        ours, plain = compare(
            f"Accuracy by eval and {by}: oryx query / plain DuckDB on one flat file",
            3,
            (history, ORYX, "query", query, "--format=json"),
            (history, sys.executable, "-c", PLAIN, ACCURACY.format("head", "correct", f"'{flat}'")),
        )
        assert [list(row.values()) for row in ours if row["eval"].startswith("eval-")] == plain


def measure(folder, runs):
    history, empty = project(folder / "history", 100), project(folder / "empty", 100)
    if not (history / ".oryx" / "objects").exists():
        generate(history, runs)
    print(f"History: {runs:,} runs, {size_of(history)}")
    measure_query(history)
    sweep = (ORYX, "sweep", "eval.py", "--yes", "--format=json")
    compare("Cached sweep: on this history / alone", 1.5, (history, *sweep), (empty, *sweep))
    small = project(folder / "small", 10_000)
    shutil.rmtree(small / ".oryx")
    call(small, *sweep)
    print(f"20,000 short results with scores (under 3.5 MB): {size_of(small)}")


def size_of(folder):
    sizes = [path.stat().st_size for path in (folder / ".oryx").rglob("*") if path.is_file()]
    return f"{sum(sizes) / 1e6:.2f} MB in {len(sizes)} files"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5_000)
    parser.add_argument("--keep", type=Path, help="generate the history here, or reuse it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        measure((options.keep or Path(temporary)).resolve(), options.runs)
