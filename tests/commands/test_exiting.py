"""A command ends quickly, but still closes whatever an eval file left open."""

import gzip
import zipfile

import pytest

EVAL = """
    import gzip
    import oryxeval as ev

    class Notes:
        def __del__(self, open=open):
            with open("notes.txt", "w") as file:
                file.write("closed")

    class Client:
        is_closed = False

        def __del__(self):
            gzip.compress(b"")  # which fails once Python has emptied that module

    LEFT_OPEN = {}

    def answer(inputs):
        return inputs

    ev.sweep(answer, cases=[{{"inputs": "a"}}])
"""


def test_the_last_collections_are_skipped_when_nothing_is_left_open(folder):
    folder.write("eval.py", EVAL.format("None; gzip.os._client = Client(), gzip"))
    report = (
        "import atexit, gc; atexit.register(lambda: print('frozen', gc.get_freeze_count() > 0))"
    )
    for _ in ("cold", "cached"):
        command = f"{report}; from oryxeval.commands.main import main; main()"
        done = folder.python("-c", command, "sweep", "eval.py")
        assert "frozen True" in done.stdout
        assert "Exception" not in done.stderr


def test_what_an_eval_file_leaves_open_is_closed_at_exit(folder):
    for left_open in (
        "open('log.txt', 'w'); LEFT_OPEN.write('plain')",
        "gzip.open('log.gz', 'wb'); LEFT_OPEN.write(b'packed')",
        "Notes()",
    ):
        folder.write("eval.py", EVAL.format(left_open))
        folder.oryx("sweep", "eval.py")
    assert (folder.root / "log.txt").read_text() == "plain"
    assert gzip.decompress((folder.root / "log.gz").read_bytes()) == b"packed"
    assert (folder.root / "notes.txt").read_text() == "closed"


LEAVING_A_THREAD = """
    import atexit
    atexit.register(lambda: [log.write("end") for log in LOGS])

    import asyncio, gzip, os, threading, zipfile
    import httpx
    import oryxeval as ev

    LOGS, CLIENT = [open("log.txt", "w"), gzip.open("log.gz", "wt")], httpx.Client()
    ARCHIVE = zipfile.ZipFile("log.zip", "w")
    ARCHIVE.writestr("entry", "kept")
    FULL = open(os.pipe()[1], "wb")

    def hang():
        FULL.write(bytes(1 << 24))

    def asks(text):
        LOGS[0].write(".")
        body = {{"model": "gpt-4o", "messages": [{{"role": "user", "content": text}}]}}
        return CLIENT.post("{url}/v1/chat/completions", json=body).text

    def hangs(text):
        LOGS[0].write(".")
        return hang() if text == "7" else text

    async def leaves_a_task(text):
        LOGS[0].write(".")
        asyncio.create_task(waits())

    async def waits():
        await asyncio.sleep(3600)

    async def as_in_a_notebook():
        cases = [{{"input": str(n)}} for n in range(24)]
        ev.sweep({function}, cases=cases, timeout={timeout}, retries=0)

    asyncio.run(as_in_a_notebook())
"""


@pytest.mark.parametrize(
    ("function", "timeout"), [("asks", None), ("hangs", 0.5), ("leaves_a_task", None)]
)
def test_no_thread_of_a_sweep_keeps_a_file_from_closing(folder, provider, function, timeout):
    script = LEAVING_A_THREAD.format(url=provider.url, function=function, timeout=timeout)
    folder.write("eval.py", script)
    folder.python("eval.py")
    assert (folder.root / "log.txt").read_text() == "." * 24 + "end"
    assert gzip.decompress((folder.root / "log.gz").read_bytes()) == b"end"
    assert zipfile.Path(folder.root / "log.zip", "entry").read_text() == "kept"


def test_a_late_finalizer_may_use_files_and_variables(folder):
    script = """
        import os, sys
        import oryxeval as ev

        ev.sweep(lambda n: n, cases=[{"input": 1}])

        class Late:
            def __del__(self, open=open, variables=os.environ):
                with open("late.txt", "wb") as file:
                    file.write(variables["WORD"].encode())

        # Python empties the modules that are still held, the newest first.
        sys.held, os._late = list(sys.modules.values()), Late()
    """
    folder.write("late.py", script)
    assert "Exception" not in folder.python("late.py", env={"WORD": "kept"}).stderr
    assert (folder.root / "late.txt").read_text() == "kept"
