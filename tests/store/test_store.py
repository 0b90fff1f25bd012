"""What goes into the store comes out of it."""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.store_records import (
    SCOPE,
    case,
    contents,
    fingerprint_of,
    oryx,
    output,
    plain_count,
    query,
    record,
    score,
    scored_rows,
    segment_files,
    store_in,
)

from oryxstore import segments
from oryxstore.errors import IncompleteError, InputError, StoreError
from oryxstore.keys import digest
from oryxstore.records import Label, Read, Row

awkward_text = st.text(st.sampled_from("\ud800\udfff\uffff\0\n'\"\\d8é😀") | st.characters())


@pytest.fixture
def store(tmp_path):
    return store_in(tmp_path)


def test_reading_an_empty_store_creates_nothing(store, tmp_path):
    assert store.outputs([SCOPE]) == store.scores([]) == store.runs() == store.labels() == []
    assert (store.reads([1]), store.latest(), store.has_run("ab")) == ({}, None, False)
    for command in (["query", "FROM results"], ["verify"], ["gc"]):
        oryx(store, *command)
    assert list(tmp_path.iterdir()) == []


@settings(max_examples=15)
@given(text=awkward_text, number=st.integers(0, 2**63 - 1), seconds=st.floats(allow_nan=False))
def test_records_come_back_equal(tmp_path_factory, text, number, seconds):
    store = store_in(tmp_path_factory.mktemp("store"))
    made = output(value=None, error=text, named=text, reads=number, duration=seconds, trace="[]")
    scores = (score(made, label=text), score(made, None, error=text))[::-1]
    rows = [Row(case(1)._replace(name=text), 2, made, scores), *scored_rows(2)]
    run = record(store, rows, eval=text, branch=text, file=None, notes={text: [text]})
    read, label = Read(number, "file", text, text), Label(digest(1), digest(2), text, "true", 5)
    with store.journal() as journal:
        journal.append(read)
        journal.append(label)

    assert store.runs(eval=text) == [run]
    assert store.rows(run.arms[0].sheet, traces=True) == rows
    assert store.reads([number]) == {number: [read]}
    assert store.labels() == [label]


def test_lookups_are_by_scope_oldest_first_and_leave_traces_out(store):
    late, early = output(created=9, trace='[{"name": "x"}]'), output(created=1)
    for made in (late, output(scope=digest("other")), early):
        with store.journal() as journal:
            journal.append(made)
            journal.append(score(made, created=made.created))

    assert store.outputs([SCOPE]) == [early, late._replace(trace="")]
    assert store.outputs([SCOPE], traces=True) == [early, late]
    assert [found.output for found in store.scores([SCOPE])] == [early.id, late.id]


def test_released_reads_are_gone_but_their_group_is_known(store):
    kept, suspect, only = (
        Read(1, "file", "a", "1"),
        Read(1, "file", "b", "2"),
        Read(2, "env", "X", ""),
    )
    with store.journal() as journal:
        for read in (kept, kept, suspect, only):
            journal.append(read)
        for read in (suspect, only):
            journal.append(read._replace(released=True))
    assert store.reads([1, 2, 3]) == {1: [kept], 2: []}


def test_runs_are_found_by_eval_prefix_and_the_local_pointer(store):
    rows = scored_rows(1)
    old = record(store, rows, id="abc1", created=1)
    new = record(store, rows, id="abd2", created=2, eval="other")

    assert (store.runs(), store.runs(limit=1), store.runs("router")) == ([new, old], [new], [old])
    assert store.run("ABC") == old
    with pytest.raises(InputError, match="abd2, abc1"):
        store.run("ab")
    with pytest.raises(InputError, match="No run starts with"):
        store.run("' OR true --")
    assert store.latest() == new
    store.mark_latest(old.id)
    assert store.latest() == old
    store.mark_latest("gone")
    assert store.latest() == new
    with pytest.raises(IncompleteError):
        store.rows(digest("no such sheet"))


def test_the_same_rows_at_another_commit_add_only_a_run(store):
    rows = scored_rows(5)
    run = record(store, rows)
    before, revision = fingerprint_of(store.objects.folder), store.revision()

    def add(run):
        with store.journal() as journal:
            journal.add_sheet(run.arms[0].sheet, rows)
            journal.add_run(run)

    add(run)
    assert (fingerprint_of(store.objects.folder), store.revision()) == (before, revision)
    add(run._replace(id="f" * 32, commit="d" * 40))
    assert [path.parent.name for path in segment_files(store) if path not in before] == ["runs"]
    assert store.revision() != revision


def test_case_sets_ignore_order_repeats_and_outputs(store):
    first, second = scored_rows(3), scored_rows(3)
    again = [*second[::-1], second[0]._replace(rep=1)]
    sheets = [record(store, rows).arms[0].sheet for rows in (first, again, first[:2])]
    a, b, c = map(store.case_sets([*sheets, digest("absent")]).get, sheets)
    assert a == b != c


def test_a_journal_that_cannot_be_sealed_is_kept_aside_and_blocks_nothing(store, monkeypatch):
    def out_of_memory(*args):
        raise MemoryError

    made = output()
    with monkeypatch.context() as patch:
        patch.setattr(segments.Writer, "add_lines", out_of_memory)
        with pytest.raises(StoreError, match="rename that"), store.journal() as journal:
            journal.append(made)
        with store.journal():
            assert store.outputs([SCOPE]) == []
    journal.path.with_suffix(".unsealed").rename(journal.path)
    assert store.outputs([SCOPE]) == [made]


def test_two_writers_of_one_run_store_it_once(store, tmp_path):
    rows = scored_rows(3)
    other = store_in(tmp_path)
    run = record(store_in(tmp_path / "elsewhere"), rows)
    with store.journal() as first, other.journal() as second:
        for journal in (first, second):
            journal.add_sheet(run.arms[0].sheet, rows)
            journal.add_run(run)
        assert store.runs() == []
    counts = [plain_count(store.objects.folder, table) for table in ("runs", "sheets", "cases")]
    assert counts == [1, 3, 3]


def test_a_block_that_fails_keeps_what_its_threads_appended(store, monkeypatch):
    monkeypatch.setattr(segments, "GROUP_BYTES", 4096)
    made = [output(number, digest(number % 3), created=number) for number in range(500)]
    with pytest.raises(KeyboardInterrupt), store.journal() as journal:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(journal.append, made))
        raise KeyboardInterrupt
    assert store.outputs(map(digest, range(3))) == made
    with pytest.raises(StoreError, match="closed"):
        journal.append(output())


def test_outputs_of_ten_megabytes_are_whole(store):
    rows = [Row(case(n), 0, output(n, value=f'"{str(n) * 10_000_000}"')) for n in range(3)]
    run = record(store, rows)
    assert store.rows(run.arms[0].sheet) == rows
    assert query(store, "SELECT sum(length(output)) AS n FROM results") == [{"n": 30_000_000}]


def test_a_folder_name_is_not_taken_for_sql_a_pattern_or_a_column(tmp_path):
    store = store_in(tmp_path / "it's [a]*" / "id=7")
    rows = scored_rows(2)
    run = record(store, rows)
    record(store, rows, notes={"again": True})
    assert contents(store)[run.id] == (run, [rows])
    assert query(store, "SELECT count(output) AS n FROM results") == [{"n": 4}]


def test_git_sees_nothing_of_the_store(repo):
    store = store_in(repo.root)
    store.mark_latest(record(store, scored_rows(2)).id)
    assert repo.git("status", "--porcelain") == ""


def test_lookups_import_no_dataframe_library_and_writes_no_pandas(folder):
    record(store_in(folder.root), scored_rows(2))
    script = """
        import sys
        from oryxstore.project import Project
        from oryxstore.store import Store

        def loaded():
            return sorted({"numpy", "pandas", "pyarrow"} & set(sys.modules))

        store = Store(Project.find())
        run = store.latest()
        store.outputs([run.arms[0].scope])
        rows = store.rows(run.arms[0].sheet)
        print(loaded())
        for number in range(9):
            with store.journal() as journal:
                journal.add_sheet(bytes([number]) * 16, rows)
        print("pandas" in loaded())
    """
    assert folder.run(sys.executable, folder.write("s.py", script)).stdout == "[]\nFalse\n"
