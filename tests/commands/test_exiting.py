"""A command ends quickly, but still closes whatever an eval file left open."""

import gzip

import pytest

EVAL = """
    import gzip
    import oryxeval as ev

    class Notes:
        def __del__(self, open=open):
            with open("notes.txt", "w") as file:
                file.write("closed")

    LEFT_OPEN = {}

    def answer(inputs):
        return inputs

    ev.sweep(answer, cases=[{{"inputs": "a"}}])
"""


def test_the_last_collections_are_skipped_when_nothing_is_left_open(folder):
    folder.write("eval.py", EVAL.format("None"))
    report = (
        "import atexit, gc; atexit.register(lambda: print('frozen', gc.get_freeze_count() > 0))"
    )
    for _ in ("cold", "cached"):
        command = f"{report}; from oryxeval.commands.main import main; main()"
        assert "frozen True" in folder.python("-c", command, "sweep", "eval.py").stdout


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
    import gzip, threading
    import httpx
    import oryxeval as ev

    LOG, CLIENT = gzip.open("log.gz", "wt"), httpx.Client()

    def asks(text):
        body = {{"model": "gpt-4o", "messages": [{{"role": "user", "content": text}}]}}
        return CLIENT.post("{url}/v1/chat/completions", json=body).text

    def hangs(text):
        return threading.Event().wait() if text == "7" else text

    cases = [{{"input": str(n)}} for n in range(24)]
    ev.sweep({function}, cases=cases, timeout={timeout}, retries=0)
    LOG.write("kept")
"""


@pytest.mark.parametrize(("function", "timeout"), [("asks", None), ("hangs", 0.5)])
def test_no_thread_of_a_sweep_keeps_a_file_from_closing(folder, provider, function, timeout):
    script = LEAVING_A_THREAD.format(url=provider.url, function=function, timeout=timeout)
    folder.write("eval.py", script)
    folder.python("eval.py")
    assert gzip.decompress((folder.root / "log.gz").read_bytes()) == b"kept"
