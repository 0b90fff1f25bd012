"""Kills, full disks, read-only stores and many processes at once: nothing paid for is lost."""

import itertools
import multiprocessing
import os
import resource
import shutil
import signal
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
from support.store_records import (
    SCOPE,
    contents,
    fingerprint_of,
    output,
    plain_count,
    record,
    run_of,
    scored_rows,
    store_in,
)

from oryxstore import compaction, garbage, sync
from oryxstore.errors import StoreError
from oryxstore.keys import digest
from oryxstore.project import Project
from oryxstore.query import as_data
from oryxstore.remote import Folder
from oryxstore.store import Store
from oryxstore.verify import verify

processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(["pytest", "oryxstore.segments", "oryxstore.sync"])


def in_a_process(function, *args):
    with ProcessPoolExecutor(1, processes) as pool:
        return pool.submit(function, *args).result()


def die_at(step):
    """SIGKILL this process just before its nth rename or removal of a file that matters."""
    steps = itertools.count()

    def watch(event, args):
        target = args[1] if event == "os.rename" else args[0] if event == "os.remove" else ""
        if str(target).endswith((".parquet", "manifest.json", ".journal")) and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(watch)


def killed_at_each_step(template, function, *args, stride=1):
    """Copies of a folder, in each of which `function` was killed one step later."""
    for step in itertools.count(0, stride):
        folder = shutil.copytree(template, template.with_name(f"step-{step}"))
        child = processes.Process(target=function, args=(folder, step, *args))
        child.start()
        child.join()
        if child.exitcode == 0:
            assert step > 3
            return
        assert child.exitcode == -signal.SIGKILL
        yield folder


def assert_whole(store, expected, outputs):
    assert contents(store) == expected
    assert plain_count(store.objects.folder, "outputs") == outputs
    assert plain_count(store.objects.folder, "runs") == len(expected)


def seal(folder, step, rows):
    die_at(step)
    record(store_in(folder), rows, created=1)


def test_a_kill_at_any_step_of_sealing_loses_and_repeats_nothing(tmp_path):
    store, rows = store_in(tmp_path / "template"), scored_rows(4)
    record(store, scored_rows(2))
    run = run_of(rows, created=1)
    expected = contents(store) | {run.id: (run, [rows])}
    for folder in killed_at_each_step(tmp_path / "template", seal, rows):
        assert_whole(store_in(folder), expected, outputs=6)


def merge(folder, step):
    die_at(step)
    compaction.compact(store_in(folder).objects, eager=True)


def test_a_kill_at_any_step_of_compaction_loses_and_repeats_nothing(tmp_path):
    store = store_in(tmp_path / "template")
    for count in (2, 3):
        record(store, scored_rows(count))
    expected = contents(store)
    # A merge takes four steps, so a stride of three stops at each of them in some table.
    for folder in killed_at_each_step(tmp_path / "template", merge, stride=3):
        assert_whole(store_in(folder), expected, outputs=5)


def collect(folder, step):
    store = store_in(folder)
    removal = garbage.plan_removal(store, eval="old")
    die_at(step)
    garbage.remove(store, removal)


def test_a_kill_during_a_removal_leaves_no_run_without_its_records(tmp_path):
    store = store_in(tmp_path / "template")
    record(store, scored_rows(2), eval="old")
    kept = record(store, scored_rows(1))
    for folder in killed_at_each_step(tmp_path / "template", collect):
        assert kept.id in contents(store_in(folder))


def push(folder, step):
    die_at(step)
    sync.push(store_in(folder / "mine"), Folder(folder / "remote"))


def test_a_killed_push_shows_no_partial_run_and_goes_on_where_it_stopped(tmp_path):
    mine = store_in(tmp_path / "template" / "mine")
    record(mine, scored_rows(3))
    expected = contents(mine)
    for folder in killed_at_each_step(tmp_path / "template", push, stride=3):
        remote, theirs = Folder(folder / "remote"), store_in(folder / "theirs")
        arrived = sync.pull(theirs, remote).files
        assert contents(theirs) in ({}, expected)
        assert sync.push(store_in(folder / "mine"), remote).files == 6 - arrived
        sync.pull(theirs, remote)
        assert_whole(theirs, expected, outputs=3)


def pull(folder, step, remote):
    die_at(step)
    sync.pull(store_in(folder), remote)


def test_a_killed_pull_shows_no_partial_run_and_goes_on(tmp_path):
    theirs, remote = store_in(tmp_path / "theirs"), Folder(tmp_path / "remote")
    record(theirs, scored_rows(3))
    sync.push(theirs, remote)
    expected = contents(theirs)
    (tmp_path / "template").mkdir()
    for folder in killed_at_each_step(tmp_path / "template", pull, remote, stride=4):
        mine = store_in(folder)
        assert contents(mine) in ({}, expected)
        sync.pull(mine, remote)
        assert_whole(mine, expected, outputs=3)


def append_and_die(folder, made):
    with store_in(folder).journal() as journal:
        for one in made:
            journal.append(one)
        os.kill(os.getpid(), signal.SIGKILL)


def orphan_journal(folder, made):
    child = processes.Process(target=append_and_die, args=(folder, made))
    child.start()
    child.join()
    (journal,) = folder.glob(".oryx/local/journals/*.journal")
    return journal


@pytest.mark.parametrize(
    ("tear", "kept"),
    [
        (lambda content: content[:-1], 2),
        (lambda content: content[: content.rindex(b"outputs") + 9], 2),
        (lambda content: content[:-30] + bytes(30), 2),
        (lambda content: content + b"outputs 99999999999 0\n", 3),
        (lambda content: content.replace(b"yes", b"yet", 1), 0),
    ],
    ids=["last byte", "in a header", "zeros", "absurd length", "altered"],
)
def test_a_torn_journal_gives_its_whole_records_and_says_so(tmp_path, caplog, tear, kept):
    made = [output(number) for number in range(3)]
    journal = orphan_journal(tmp_path, made)
    journal.write_bytes(tear(journal.read_bytes()))
    assert store_in(tmp_path).outputs([SCOPE]) == made[:kept]
    assert "journal was cut short" in caplog.text
    assert list(journal.parent.glob("[!.]*")) == []


def fill_the_disk(folder):
    store, stored = store_in(folder), []
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, resource.RLIM_INFINITY))
    with pytest.raises(StoreError, match="What it holds is intact"), store.journal() as journal:
        with pytest.raises(StoreError, match="Cannot write to the store"):
            for made in map(output, range(100)):
                journal.append(made)
                stored.append(made)
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, resource.RLIM_INFINITY))
        with pytest.raises(StoreError):  # it would follow a torn frame, where nobody could read it
            journal.append(output())
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, resource.RLIM_INFINITY))
    return stored


def test_a_full_disk_stops_appends_and_what_fitted_is_sealed_later(tmp_path):
    stored = in_a_process(fill_the_disk, tmp_path)
    assert len(stored) > 3
    assert store_in(tmp_path).outputs([SCOPE]) == stored
    assert verify(store_in(tmp_path)).ok


def use_without_writing(folder):
    absent = Store(Project(folder, folder / "absent"))
    as_data(absent, "SELECT 1", dict)  # imports, while they are allowed
    if os.getuid() == 0:  # root ignores permissions
        os.setuid(65534)
    store = store_in(folder)
    with pytest.raises(StoreError, match="Permission denied"), store.journal():
        pytest.fail("calls would be made that cannot be stored")
    with pytest.raises(StoreError, match="Permission denied"):
        store.lock(SCOPE)
    store.mark_latest("abc")
    counted = as_data(store, "SELECT count(output) FROM results", dict).rows
    return contents(store), counted, verify(store)


def test_a_read_only_store_is_read_and_refuses_writes_at_once():
    with tempfile.TemporaryDirectory() as name:  # pytest's folders are closed to other users
        folder = Path(name)
        record(store_in(folder), scored_rows(3))
        expected, before = contents(store_in(folder)), fingerprint_of(folder)
        for path in (folder, *folder.rglob("*")):
            path.chmod(0o555)
        found, counted, findings = in_a_process(use_without_writing, folder)
        assert (found, counted, findings.ok) == (expected, [[3]], True)
        assert fingerprint_of(folder) == before


def write_and_read(folder, worker):
    store = store_in(folder)
    for turn in range(3):
        scope = digest(worker, turn)
        rows = scored_rows(5, scope)
        run = record(store, rows, scope)
        assert store.rows(run.arms[0].sheet) == rows
        counts = (
            "SELECT DISTINCT count(*), count(output), count(case_name) FROM results GROUP BY run"
        )
        assert as_data(store, counts, dict).rows == [[5, 5, 5]]


def test_eight_processes_writing_and_querying_leave_the_store_whole(tmp_path):
    with ProcessPoolExecutor(8, processes) as pool:
        list(pool.map(write_and_read, [tmp_path] * 8, range(8)))
    store = store_in(tmp_path)
    findings = verify(store)
    assert (findings.ok, findings.runs) == (True, 24)
    assert findings.files < 60  # 121 were written
    counts = [plain_count(store.objects.folder, table) for table in ("outputs", "cases", "sheets")]
    assert counts == [120, 5, 120]
