import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from hypothesis import settings
from support.provider import Provider

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")

ORYX = str(Path(sys.executable).with_name("oryx"))
PUBLIC_DATA = Path(__file__).parents[2] / "shared" / "data"


class Workspace:
    """A scratch folder, used as a user would use it: through files, git and real processes."""

    def __init__(self, root):
        self.root = root
        root.mkdir(parents=True, exist_ok=True)
        self.env = {name: value for name, value in os.environ.items() if name != "ORYX_DIR"} | {
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_AUTHOR_NAME": "test",
            "GIT_AUTHOR_EMAIL": "test@example.com",
            "GIT_COMMITTER_NAME": "test",
            "GIT_COMMITTER_EMAIL": "test@example.com",
        }

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return path

    def edit(self, name, old, new):
        path = self.root / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def run(self, *command, code=0, cwd=".", env=None, input=""):
        """Run a program and check its exit code (None accepts any)."""
        done = subprocess.run(
            [str(word) for word in command],
            cwd=self.root / cwd,
            env=self.env | (env or {}),
            input=input,
            capture_output=True,
            text=True,
            timeout=240,
        )
        assert code in (None, done.returncode), f"{done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def oryx(self, *args, **options):
        return self.run(ORYX, *args, **options)

    def python(self, *args, **options):
        return self.run(sys.executable, *args, **options)

    def query(self, sql):
        return json.loads(self.oryx("query", sql, "--format", "json").stdout)

    def git(self, *args):
        return self.run("git", *args).stdout.strip()

    def commit(self, message="change"):
        self.git("add", "-A")
        self.git("commit", "--allow-empty", "-qm", message)
        return self.git("rev-parse", "HEAD")


@pytest.fixture
def folder(tmp_path):
    """A workspace without git."""
    return Workspace(tmp_path / "project")


@pytest.fixture
def repo(folder):
    """A workspace that is an empty git repository."""
    folder.git("init", "-q", "-b", "main")
    return folder


@pytest.fixture(autouse=True)
def scratch_store(tmp_path, monkeypatch):
    """Keep sweeps made inside the test process out of this repository's own store."""
    monkeypatch.setenv("ORYX_DIR", str(tmp_path / "store"))
    return tmp_path / "store"


@pytest.fixture
def public_data():
    if not PUBLIC_DATA.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return PUBLIC_DATA


@pytest.fixture
def provider():
    """A model provider on loopback, whose replies all differ."""
    with Provider() as server:
        yield server
