"""A command ends quickly, but still closes whatever an eval file left open."""

import gzip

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
