"""`oryx sweep --adopt` carries outputs over when an upgrade has changed their keys."""

import shutil
from pathlib import Path

FIXTURE = Path(__file__).parent / "format1"


def test_a_format_1_stores_outputs_are_adopted_and_then_go_stale_as_usual(repo):
    shutil.copytree(FIXTURE / "project", repo.root, dirs_exist_ok=True)
    shutil.copytree(FIXTURE / "objects", repo.root / ".oryx" / "objects")
    assert "MODEL_KEY changed" in repo.oryx("status", "eval.py").stdout

    adopted = repo.oryx("sweep", "eval.py", "--adopt")
    assert "cached 4 · new 0" in adopted.stderr
    assert "called" not in adopted.stdout and "scored" not in adopted.stdout
    assert "cached 4 · new 0" in repo.oryx("status", "eval.py").stdout

    repo.write("prompt.txt", "two")
    assert "prompt.txt changed" in repo.oryx("status", "eval.py").stdout
