"""Made-up records, and ways to look at a store and to damage it."""

import json
import os
from contextlib import chdir

import duckdb
from click.testing import CliRunner

from oryxeval.commands.main import main
from oryxstore.keys import digest
from oryxstore.project import Project
from oryxstore.records import Arm, Case, Output, Read, Request, Row, Run, Score, Source, new_id, now
from oryxstore.store import Store

SCOPE = digest("scope")


def store_in(folder):
    folder.mkdir(parents=True, exist_ok=True)
    return Store(Project(folder, folder / ".oryx"))


def case(number):
    inputs = json.dumps({"text": f"question {number}"})
    return Case(digest(inputs), digest("yes"), f"case-{number}", inputs, '"yes"', '{"topic": "a"}')


def output(number=0, scope=SCOPE, **fields):
    record = Output(new_id(), scope, digest(scope, number), 0, now(), 0.25, value='"yes"')
    return record._replace(**fields)


def score(of, results='{"correct": true}', **fields):
    key, scorer = digest(of.id), digest("scorer")
    record = Score(new_id(), of.scope, key, 0, now(), 0.0, of.id, scorer, "exact", results)
    return record._replace(**fields)


def request(number=0, **fields):
    record = Request(
        id=new_id(),
        key=digest("request", number),
        case=case(number).key,
        rep=0,
        created=now(),
        duration=0.5,
        eval="router",
        sender="call",
        call=new_id(),
        url="http://127.0.0.1/v1/chat/completions",
        format="openai-chat",
        body=json.dumps({"messages": [{"role": "user", "content": f"question {number}"}]}),
        reusable=True,
        reply='{"content": "yes"}',
    )
    return record._replace(**fields)


def stored(store, *records):
    with store.journal() as journal:
        for made in records:
            journal.append(made)
    return list(records)


def scored_rows(count, scope=SCOPE):
    """Every fourth row is wrong."""
    outputs = [output(number, scope) for number in range(count)]
    return [
        Row(case(number), 0, made, (score(made, json.dumps({"correct": number % 4 != 3})),))
        for number, made in enumerate(outputs)
    ]


def run_of(rows, scope=SCOPE, **fields):
    sheet = digest([(row.case.name, row.output.id) for row in rows])
    source = Source("prompt", "file", "prompts/a.md", "0" * 40)
    arm = Arm("prod", {"style": "prod"}, scope, digest("cell"), sheet, {"f": "1"}, (source,))
    return Run(
        id=digest(sheet, repr(fields)).hex(),
        eval="router",
        file="eval.py",
        created=now(),
        commit="c" * 40,
        branch="main",
        dirty=False,
        arms=(arm,),
        axes=("style",),
        scorers={"exact": "ab"},
        spec={"name": "router"},
        verdict={"line": "fine"},
        notes={},
    )._replace(**fields)


def record(store, rows, scope=SCOPE, **fields):
    """Store rows as a sweep would, and return their run."""
    run = run_of(rows, scope, **fields)
    with store.journal() as journal:
        journal.append(Read(new_id(), "file", "prompts/a.md", "0" * 40))
        for row in rows:
            for made in (row.output, *row.scores):
                journal.append(made)
        journal.add_sheet(run.arms[0].sheet, rows)
        journal.add_run(run)
    return run


def contents(store):
    """Every run with its rows."""
    return {run.id: (run, [store.rows(arm.sheet) for arm in run.arms]) for run in store.runs()}


def segment_files(store, table="*"):
    return sorted(store.objects.folder.glob(f"{table}/*.parquet"))


def fingerprint_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def plain_count(folder, table):
    """Rows in a table's files, as DuckDB counts them without oryx."""
    with duckdb.connect() as database:
        return database.sql(f"SELECT count(*) FROM '{folder}/{table}/*.parquet'").fetchall()[0][0]


def truncate(path):
    path.write_bytes(path.read_bytes()[:-20])


def alter(path, at=None):
    """Flip one bit, and keep the size and the modification time."""
    stat, content = path.stat(), bytearray(path.read_bytes())
    content[at or len(content) // 8] ^= 1
    path.write_bytes(content)
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))


def rot(store, file, at=None):
    """Damage that leaves no trace in the file's times, as a failing disk does."""
    alter(file, at)
    checked = store.objects.local / "checked.json"
    stamps = json.loads(checked.read_text())
    stamps[f"{file.parent.name}/{file.name}"][2] = file.stat().st_ctime_ns
    checked.write_text(json.dumps(stamps))


def oryx(store, *args, code=0, input=None):
    """Run a command on this store, in this process."""
    with chdir(store.project.root):
        env = {"ORYX_DIR": str(store.project.store_dir)}
        done = CliRunner().invoke(main, list(map(str, args)), input, env, catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done


def query(store, sql):
    return json.loads(oryx(store, "query", sql, "--format", "json").stdout)
