"""What must not cost a result or give a wrong one: decay, `git clean`, a notebook, bad settings."""

import json
import random
import subprocess

import pytest
from support.store_records import (
    SCOPE,
    contents,
    oryx,
    output,
    query,
    record,
    rot,
    scored_rows,
    segment_files,
    store_in,
    stored,
)

from oryxstore import checks
from oryxstore.errors import InputError
from oryxstore.query import as_data


@pytest.fixture
def store(tmp_path):
    return store_in(tmp_path / "project")


@pytest.mark.parametrize("size", [200, checks.SMALL // 12], ids=["whole", "by block"])
def test_a_bit_that_flips_unseen_is_never_read(store, caplog, size):
    dice = random.Random(size)
    (sound,) = stored(store, output())
    first = segment_files(store)
    values = (json.dumps(dice.randbytes(size).hex()) for _ in range(16))
    made = stored(store, *(output(value=value) for value in values))
    (file,) = set(segment_files(store)) - set(first)
    whole = file.read_bytes()
    assert (len(whole) > checks.SMALL) == (size > 200)

    def lookup():
        return [one.value for one in store_in(store.project.root).outputs([SCOPE], traces=True)]

    def sql():
        rows = as_data(store_in(store.project.root), "SELECT output FROM outputs", dict).rows
        return [json.dumps(value) for (value,) in rows]

    for at in (len(whole) // 2, len(whole) // 3, len(whole) - 200):  # the last is in the footer
        for read in (lookup, sql):
            file.write_bytes(whole)
            assert len(lookup()) == 1 + len(made)
            rot(store, file, at)
            caplog.clear()
            assert read() == [sound.value]
            assert file.name in caplog.text


def test_ctrl_c_while_a_query_reads_is_no_error(store, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    stored(store, output())
    monkeypatch.setattr(checks.Checks, "require_blocks", interrupted)
    with pytest.raises(KeyboardInterrupt):
        as_data(store, "FROM outputs", dict)


def test_damaged_block_sums_cost_no_result(store):
    made = stored(store, output(value=json.dumps(random.randbytes(checks.SMALL + 99).hex())))
    assert store.outputs([SCOPE]) == made
    (sums,) = (store.objects.local / "sums").iterdir()
    sums.write_bytes(bytes(sums.stat().st_size))
    assert store_in(store.project.root).outputs([SCOPE]) == made


@pytest.mark.parametrize("repository_first", [True, False])
def test_git_clean_spares_results_and_git_never_lists_them(store, repository_first):
    def git(*args):
        return subprocess.check_output(["git", *args], cwd=store.project.root, text=True)

    if repository_first:
        git("init", "-q")
    record(store, scored_rows(3))
    git("init", "-q")
    assert git("status", "--porcelain", "-uall") == ""
    expected = contents(store_in(store.project.root))
    store.project.config_path.write_text("")
    with store.journal() as journal:
        journal.append(output(7))
        unsealed = journal.path.read_bytes()
    journal.path.write_bytes(unsealed)

    git("add", "-A")
    git("clean", "-fdx")
    git("add", "-A")
    assert git("status", "--porcelain", "-uall") == "A  .oryx/config.toml\n"
    assert journal.path.read_bytes() == unsealed
    assert contents(store_in(store.project.root)) == expected
    assert query(store, "SELECT count(*) AS n FROM outputs") == [{"n": 4}]
    oryx(store, "verify")


def test_the_store_opens_in_a_jupyter_kernel_without_ipywidgets(tmp_path, monkeypatch):
    pytest.importorskip("ipykernel")
    from jupyter_client.manager import run_kernel

    monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(tmp_path))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    cell = """
import sys
sys.modules["ipywidgets"] = None
from oryxstore.project import Project
from oryxstore.query import as_data
from oryxstore.store import Store
answer = as_data(Store(Project.find()), "SELECT current_setting('enable_progress_bar')", dict)
assert answer.rows == [[False]]
"""
    with run_kernel(cwd=tmp_path) as kernel:
        reply = kernel.execute(cell, reply=True, timeout=120)["content"]
    assert reply["status"] == "ok", reply


BAD_SETTINGS = {
    "nested too deeply": "evals = " + "[" * 5000,
    "over 16,384": "a" + ".a" * 10**6 + " = 1",
    "not valid TOML.*line 2": 'remote = "a"\npolicy = b',
    "unknown key 'eval'. Use evals, remote, policy": 'eval = ["a.py"]',
    r'write evals = \["evals/router.py"\]': 'evals = "a.py"',
    "write evals =": 'evals = ["a.py", 2]',
    'write remote = "..."': "remote = 2026-01-01",
}


@pytest.mark.parametrize("message", BAD_SETTINGS)
def test_a_bad_configuration_is_refused_with_its_cure(store, message):
    store.project.store_dir.mkdir()
    store.project.config_path.write_text(BAD_SETTINGS[message])
    with pytest.raises(InputError, match=f"config.toml.*{message}"):
        store.project.config()
