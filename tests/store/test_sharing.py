"""`oryx push` and `oryx pull`, with a folder and with a real S3 server on loopback."""

import json
import os
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from support.store_records import (
    alter,
    contents,
    oryx,
    plain_count,
    query,
    record,
    scored_rows,
    segment_files,
    store_in,
    truncate,
)

from oryxstore import sync
from oryxstore.files import content_name
from oryxstore.remote import find_remote

EVAL = """
    from pathlib import Path
    import oryxeval as ev

    HERE = Path(__file__).parent

    def answer(inputs, style):
        with open(HERE / "calls.log", "a") as log:
            log.write("call\\n")
        return (HERE / "prompt.md").read_text() + inputs["text"] + style

    ev.sweep(answer, cases=[{"text": "a"}, {"text": "b"}], style=["x", "y"])
"""


def free_ports(count):
    with ExitStack() as stack:
        bound = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in bound]


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """The environment that reaches a running server, which has a bucket named `team`."""
    weed = shutil.which("weed")
    if not weed:
        pytest.skip("seaweedfs is not installed: `weed` is not on PATH (see .ci/run)")
    from obstore.exceptions import BaseError
    from obstore.store import S3Store

    home = tmp_path_factory.mktemp("seaweedfs")
    credentials = {"accessKey": "test-key", "secretKey": "test-secret"}
    user = {"name": "test", "credentials": [credentials], "actions": ["Admin"]}
    (home / "s3.json").write_text(json.dumps({"identities": [user]}))
    names = [
        f"{s}.port{kind}" for s in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    flags = "-ip=127.0.0.1 -master.telemetry=false -master.peers=none -volume.max=100 -s3"
    flags += " -s3.port.iceberg=0 -s3.config=s3.json -dir=. -master.volumeSizeLimitMB=16"
    command = [weed, "server", *flags.split(), *(f"-{name}={n}" for name, n in ports.items())]
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": credentials["accessKey"],
        "AWS_SECRET_ACCESS_KEY": credentials["secretKey"],
        "AWS_REGION": "us-east-1",
        "AWS_ALLOW_HTTP": "true",
    }
    with (home / "log").open("w") as log:
        server = subprocess.Popen(command, cwd=home, env={}, stdout=log, stderr=log)
    try:
        config = {name.lower(): value for name, value in environment.items()}
        bucket = S3Store("team", config=config, retry_config={"max_retries": 0})
        deadline = time.monotonic() + 90
        while server.poll() is None and time.monotonic() < deadline:
            with suppress(BaseError, FileNotFoundError):
                bucket.put("ready", b"yes")  # an administrator's first write makes the bucket
                break
            time.sleep(0.2)
        else:
            pytest.fail(f"seaweedfs did not start:\n{(home / 'log').read_text()}")
        yield environment
    finally:
        server.kill()
        server.wait()


@pytest.fixture
def bucket(s3_server, monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.upper().startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in (s3_server | {"NO_PROXY": "127.0.0.1"}).items():
        monkeypatch.setenv(name, value)
    return f"s3://team/{tmp_path.name}"


@pytest.fixture
def shared(tmp_path):
    return tmp_path / "shared"


@pytest.fixture(params=["shared", "bucket"])
def remote(request):
    return str(request.getfixturevalue(request.param))


@pytest.fixture
def mine(tmp_path):
    return store_in(tmp_path / "mine")


@pytest.fixture
def theirs(tmp_path):
    return store_in(tmp_path / "theirs")


def moved(store, command, remote, code=0):
    return json.loads(oryx(store, command, remote, "--format", "json", code=code).stdout)


def test_sync_is_a_union_that_moves_nothing_twice_across_compaction(mine, theirs, remote):
    for store in (mine, mine, theirs):  # the same calls, each paid for again
        record(store, scored_rows(3))
    expected = contents(mine) | contents(theirs)
    assert moved(mine, "push", remote)["runs"] == 2
    assert moved(theirs, "pull", remote)["runs"] == 2

    rows = scored_rows(4)
    late = record(mine, rows)
    expected[late.id] = (late, [rows])
    for store in (mine, theirs):
        oryx(store, "gc")
        assert moved(store, "push", remote)["runs"] == 1
    for store in (mine, theirs):
        assert moved(store, "pull", remote)["runs"] == 1
        oryx(store, "gc")
        assert moved(store, "push", remote)["files"] == moved(store, "pull", remote)["files"] == 0
        assert contents(store) == expected
        counts = [plain_count(store.objects.folder, t) for t in ("outputs", "cases", "runs")]
        assert counts == [13, 4, 4]


def test_two_people_can_push_at_once(mine, theirs, remote, tmp_path):
    for store in (mine, theirs):
        record(store, scored_rows(3))
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda s: sync.push(s, find_remote(s.project, remote)), (mine, theirs)))
    third = store_in(tmp_path / "third")
    oryx(third, "pull", remote)
    assert contents(third) == contents(mine) | contents(theirs)


@pytest.mark.parametrize("table", ["outputs", "runs"])
def test_pull_repairs_a_file_that_was_compacted_after_it_was_pushed(mine, remote, table):
    for count in (2, 3):
        record(mine, scored_rows(count))
    expected = contents(mine)
    oryx(mine, "push", remote)
    oryx(mine, "gc")
    (file,) = segment_files(mine, table)
    alter(file)
    oryx(mine, "verify", code=1)
    assert f"Restored objects/{table}/{file.name}" in oryx(mine, "pull", remote).stdout
    oryx(mine, "verify")
    assert contents(mine) == expected


@pytest.mark.parametrize(
    "lose",
    [
        lambda store: segment_files(store, "scores")[0].unlink(),
        lambda store: shutil.rmtree(store.objects.folder),
        lambda store: oryx(store, "gc", "--eval", "router", "--yes"),
    ],
    ids=["a file", "every object", "by a rule"],
)
def test_pull_brings_back_whatever_was_lost(mine, shared, lose):
    record(mine, scored_rows(3))
    expected = contents(mine)
    oryx(mine, "push", shared)
    lose(mine)
    oryx(mine, "pull", shared)
    oryx(mine, "verify")
    assert contents(mine) == expected


def test_damage_that_was_never_pushed_is_not_sent_and_not_called_repaired(mine, theirs, shared):
    record(theirs, scored_rows(2))
    oryx(theirs, "push", shared)
    record(mine, scored_rows(3))
    (file,) = segment_files(mine, "outputs")
    truncate(file)
    assert list(moved(mine, "push", shared, code=1)["skipped"]) == [f"outputs/{file.name}"]
    assert moved(mine, "pull", shared)["repaired"] == []
    assert file.name in oryx(mine, "verify", code=1).stdout


def test_a_damaged_remote_file_is_refused_until_a_push_replaces_it(mine, theirs, shared):
    record(theirs, scored_rows(3))
    oryx(theirs, "push", shared)
    (file,) = shared.glob("objects/outputs/*")
    alter(file)
    assert f"{file.name}: truncated or altered" in oryx(mine, "pull", shared, code=1).stdout
    assert query(mine, "FROM outputs") == []

    file.unlink()
    assert moved(theirs, "push", shared)["files"] == moved(mine, "pull", shared)["files"] == 1
    assert contents(mine) == contents(theirs)


def test_a_remote_that_is_itself_a_store_may_compact(mine, theirs, tmp_path):
    for count in (2, 3):
        record(mine, scored_rows(count))
    hub = store_in(tmp_path / "hub")
    remote = hub.project.store_dir
    for _ in range(2):
        oryx(mine, "push", remote)
        oryx(theirs, "pull", remote)
        oryx(hub, "gc")
    for store in (hub, theirs):
        assert contents(store) == contents(mine)
        assert plain_count(store.objects.folder, "outputs") == 5


def test_only_sound_segments_are_taken_from_a_remote(mine, theirs, shared, tmp_path):
    record(theirs, scored_rows(1), id="../../outside")
    oryx(theirs, "push", shared)
    runs = shared / "objects" / "runs"
    (runs / "setup.py").write_text("raise SystemExit")
    (tmp_path / "private").write_text("private")
    (runs / content_name(tmp_path / "private")).symlink_to(tmp_path / "private")
    (junk := tmp_path / "junk").write_text("not Parquet")
    junk.rename(runs / content_name(junk))

    skipped = moved(mine, "pull", shared, code=1)["skipped"]
    assert list(skipped.values()) == ["not a segment of this store's format"] * 2
    assert mine.runs() == []
    assert not [*mine.project.root.rglob("runs/*")]


def test_a_remote_of_a_newer_format_is_refused(mine, shared):
    record(mine, scored_rows(1))
    (shared / "objects").mkdir(parents=True)
    (shared / "objects" / "FORMAT").write_text("3\n")
    for command in ("push", "pull"):
        assert "has format 3" in oryx(mine, command, shared, code=2).stderr
    assert [path.name for path in shared.rglob("*")] == ["objects", "FORMAT"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["push"], "config.toml"),
        (["pull", "absent"], "There is no folder"),
        (["push", "unmounted/share"], "Cannot sync with"),
        (["push", ".oryx"], "own store"),
        (["push", "ftp://127.0.0.1/results"], "s3://bucket/path"),
        (["push", "s3://key:hunter2@team/results"], "Leave credentials out"),
    ],
)
def test_a_bad_remote_gets_a_clear_message(mine, args, message):
    printed = oryx(mine, *args, code=2).stderr
    assert message in printed and "hunter2" not in printed


def test_wrong_credentials_get_a_clear_message(mine, bucket, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    printed = oryx(mine, "push", bucket, code=2).stderr
    assert f"Cannot sync with {bucket}" in printed and "403" in printed
    assert "hunter2" not in printed


def test_a_fresh_clone_at_another_path_pays_nothing_after_a_pull(repo, tmp_path):
    repo.write("eval.py", EVAL)
    repo.write("prompt.md", "Be brief.")
    repo.write(".gitignore", "calls.log")
    repo.write(".oryx/config.toml", 'evals = ["eval.py"]\nremote = "../shared"')
    repo.commit()
    repo.oryx("sweep", "--yes")
    repo.oryx("push")
    assert (repo.root / "calls.log").read_text() == "call\n" * 4

    clone = Path(tmp_path, "clone")
    repo.git("clone", "-q", ".", clone)
    assert "Pulled 1 run" in repo.oryx("pull", cwd=clone / ".oryx").stdout
    repo.oryx("sweep", "--yes", cwd=clone)
    assert not (clone / "calls.log").exists()
    assert len(store_in(clone).runs()) == 1
