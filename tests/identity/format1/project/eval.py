"""The store beside this folder was written by commit 845eca8, from this eval."""

import sqlite3
from contextlib import closing
from pathlib import Path

import oryxeval as ev

HERE = Path(__file__).parent
MODEL_KEY = "endpoint-3f9a1c7e5b2d4a6f"


def answer(inputs, style):
    print("called")
    with closing(sqlite3.connect(HERE / "log.db")) as db, db:
        db.execute("create table if not exists log (text)")
        db.execute("insert into log values (?)", [inputs])
    return f"{(HERE / 'prompt.txt').read_text()} {style} {inputs} {len(MODEL_KEY)}"


def check(ctx):
    print("scored")
    return "plain" in ctx.output


ev.sweep(answer, cases=[{"inputs": x} for x in "pq"], style=["plain", "loud"], evaluators=[check])
