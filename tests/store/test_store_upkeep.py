"""Damage, compaction and `oryx gc`."""

import json
import os
import shutil
from pathlib import Path
from textwrap import dedent

import pytest
from support.history_project import Quiz
from support.store_records import (
    SCOPE,
    alter,
    contents,
    fingerprint_of,
    oryx,
    output,
    plain_count,
    query,
    record,
    rot,
    score,
    scored_rows,
    segment_files,
    store_in,
    truncate,
)

from oryxstore import compaction
from oryxstore.errors import IncompleteError
from oryxstore.files import content_name
from oryxstore.keys import digest
from oryxstore.leases import lease
from oryxstore.tables import OUTPUTS

JANUARY_2024 = 1_705_000_000_000


@pytest.fixture
def store(tmp_path):
    return store_in(tmp_path)


@pytest.mark.parametrize(
    ("damage", "table", "fault"),
    [
        (truncate, "outputs", "truncated or altered"),
        (alter, "scores", "truncated or altered"),
        (alter, "sheets", "truncated or altered"),
        (Path.unlink, "cases", "missing"),
    ],
)
def test_a_damaged_file_is_named_and_never_read(store, tmp_path, caplog, damage, table, fault):
    hurt = record(store, scored_rows(2))
    (file,) = segment_files(store, table)
    rows = scored_rows(5)[2:]
    other = record(store, rows)
    assert "all intact" in oryx(store, "verify").stdout
    damage(file)

    with pytest.raises(IncompleteError, match="oryx verify"):
        store_in(tmp_path).rows(hurt.arms[0].sheet)
    assert file.name in caplog.text
    assert store.rows(other.arms[0].sheet) == rows
    printed = oryx(store, "verify", code=1).stdout
    assert f"{file}: {fault}" in printed
    assert hurt.id[:8] in printed and other.id[:8] not in printed

    oryx(store, "gc", "--damaged", "--yes")
    assert json.loads(oryx(store, "verify", "--format", "json").stdout)["ok"]
    assert store.runs() == [other]
    assert len(store.outputs([SCOPE])) == (3 if table == "outputs" else 5)


def test_recording_a_run_again_restores_its_lost_sheet(store):
    rows = scored_rows(3)
    run = record(store, rows)
    truncate(*segment_files(store, "sheets"))
    assert not store.has_run(run.id)
    record(store, rows)
    assert contents(store) == {run.id: (run, [rows])}


@pytest.mark.parametrize(("command", "code"), [("verify", 1), ("gc", 0)])
def test_verify_and_compaction_rehash_files_that_look_unchanged(store, tmp_path, command, code):
    record(store, scored_rows(2))
    (file,) = segment_files(store, "outputs")
    record(store, scored_rows(3))
    assert len(store.outputs([SCOPE])) == 5
    rot(store, file)
    oryx(store, command, code=code)
    assert len(store_in(tmp_path).outputs([SCOPE])) == 3


@pytest.mark.parametrize("damage", [Path.unlink, truncate])
def test_a_lost_manifest_is_rebuilt(store, damage):
    record(store, scored_rows(3))
    expected = contents(store)
    damage(store.objects.folder / "manifest.json")
    assert contents(store) == expected


def test_segments_copied_in_from_another_store_are_adopted_without_repeats(store, tmp_path):
    other = store_in(tmp_path / "other")
    record(store, scored_rows(2))
    record(other, scored_rows(3))
    expected = contents(store) | contents(other)
    for file in segment_files(other):
        shutil.copy(file, store.objects.folder / file.parent.name)
    assert contents(store) == expected
    assert plain_count(store.objects.folder, "cases") == 3


def test_a_file_of_another_table_is_named_and_not_adopted(store):
    record(store, scored_rows(2))
    (file,) = segment_files(store, "cases")
    shutil.copy(file, store.objects.folder / "outputs")
    assert len(store.outputs([SCOPE])) == 2
    assert f"outputs/{file.name}: not a segment" in oryx(store, "verify", code=1).stdout
    oryx(store, "gc", "--damaged", "--yes")
    oryx(store, "verify")


def test_small_segments_are_merged_unasked(store):
    made = [output(number, created=number) for number in range(20)]
    for one in made:
        with store.journal() as journal:
            journal.append(one)
    assert len(segment_files(store)) < compaction.FAN_IN
    assert all(file.name == content_name(file) for file in segment_files(store))
    assert store.outputs([SCOPE]) == made


def test_a_merge_stops_at_the_full_size(store, monkeypatch):
    for _ in range(4):
        with store.journal() as journal:
            journal.append(output())
    monkeypatch.setattr(compaction, "FULL", store.objects.listed()[0].weight * 3 // 2)
    compaction.compact(store.objects, eager=True)
    assert [segment.rows for segment in store.objects.listed()] == [2, 2]


def test_a_reader_whose_files_are_compacted_away_reads_again(store, tmp_path):
    for count in (2, 3):
        record(store, scored_rows(count))
    attempts = []

    def count_outputs(now):
        attempts.append(now)
        if len(attempts) == 1:
            compaction.compact(store_in(tmp_path).objects, eager=True)
        return now.fetch(f"SELECT count(*) FROM {now.scan(OUTPUTS)}")

    assert store.read(count_outputs) == [(5,)]
    assert len(attempts) == 2


def test_gc_frees_checkouts_unless_in_use_and_keeps_every_result(store):
    for count in (2, 3):
        record(store, scored_rows(count), created=1)
    expected, local = contents(store), store.objects.local
    leftovers = [
        local / name / "a" / "file" for name in ("checkouts", "trees", "tmp/upkeep", "views")
    ]
    for file in leftovers:
        file.parent.mkdir(parents=True)
        file.write_bytes(bytes(50_000))

    held = lease(local)
    assert "Checkouts were kept" in oryx(store, "gc").stdout
    assert [file.exists() for file in leftovers] == [True, True, False, False]
    held.release()
    assert "Freed 100 kB" in oryx(store, "gc").stdout
    assert not any(file.exists() for file in leftovers)
    assert contents(store) == expected
    assert len(segment_files(store, "outputs")) == 1


def test_gc_removes_only_locks_that_are_old_and_free(store):
    _, old, held = locks = [store.lock(digest(number)) for number in range(3)]
    with held:
        for lock in (old, held):
            os.utime(lock.lock_file, (0, 0))
        oryx(store, "gc")
        assert [os.path.exists(lock.lock_file) for lock in locks] == [True, False, True]


@pytest.fixture
def aged(store):
    """An old run of four rows, a new run that shares two of them, and two calls in no run."""
    rows = [row._replace(output=row.output._replace(created=1)) for row in scored_rows(4)]
    old = record(store, rows, created=JANUARY_2024, eval="old")
    new = record(store, rows[:2])
    with store.journal() as journal:
        for loose in (output(scope=digest(1), created=1), output(scope=digest(1))):
            journal.append(loose)
            journal.append(score(loose))
    return old, new


def test_a_rule_shows_what_would_go_and_removes_nothing_unconfirmed(store, aged):
    before = fingerprint_of(store.objects.folder)
    shown = oryx(store, "gc", "--before", "2025-01-01", "--dry-run").stdout
    assert f"run {aged[0].id[:8]}  2024-01-11  old" in shown
    assert "1 run, 3 paid outputs and 3 scores" in shown
    assert "--yes" in oryx(store, "gc", "--before", "2025-01-01", code=2).stderr
    assert "Nothing matches" in oryx(store, "gc", "--eval", "typo", "--dry-run").stdout
    assert fingerprint_of(store.objects.folder) == before


@pytest.mark.parametrize(("rule", "left"), [("--before=2025-01-01", 3), ("--eval=old", 4)])
def test_a_rule_spares_what_other_runs_use(store, aged, rule, left):
    kept = contents(store)[aged[1].id]
    oryx(store, "gc", rule, "--yes")
    assert contents(store) == {aged[1].id: kept}
    counts = "SELECT (SELECT count(*) FROM outputs) AS o, (SELECT count(*) FROM scores) AS s"
    assert query(store, counts) == [{"o": left, "s": left}]
    assert [plain_count(store.objects.folder, table) for table in ("cases", "sheets")] == [2, 2]
    oryx(store, "verify")


def test_a_cached_sweep_records_no_run_of_results_that_a_rule_just_removed(tmp_path):
    quiz = Quiz(tmp_path)
    quiz.oryx("sweep")
    removal = """
        from oryxeval.engine import run
        from oryxstore import garbage

        def record(plan, *rest, record=run.record):
            garbage.remove(plan.store, garbage.plan_removal(plan.store, eval="quiz"))
            return record(plan, *rest)

        run.record = record
    """
    quiz.edit("evals/quiz.py", "ev.sweep(", f"{dedent(removal)}\nev.sweep(")
    assert "`oryx gc` removed stored results" in quiz.oryx("sweep", code=5).stderr
    assert quiz.data("verify")["runs"] == 0


def test_a_rule_is_refused_beside_a_running_sweep_or_damage(store, aged):
    for running in (store.journal(), store.lock(SCOPE)):
        with running:
            assert "A sweep is using" in oryx(store, "gc", "--eval=old", "--yes", code=2).stderr
    assert len(store.runs()) == 2
    truncate(segment_files(store, "runs")[0])
    assert "damaged" in oryx(store, "gc", "--before=2025-01-01", "--yes", code=2).stderr
    assert plain_count(store.objects.folder, "outputs") == 6
