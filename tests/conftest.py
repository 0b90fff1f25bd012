import json
import os
import sys
import textwrap
from pathlib import Path

import pytest
from hypothesis import settings
from support import processes
from support.processes import ORYX
from support.provider import Provider

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")

PUBLIC_DATA = Path(__file__).parents[2] / "shared" / "data"
# These test what a process has imported, how it builds its keys, or how it ends.
ON_FRESH_INTERPRETERS = (
    "identity/*",
    "test_adapters.py",
    "test_abandoned_calls.py",
    "test_exiting.py",
)


class Workspace:
    """A scratch folder, used as a user would use it: through files, git and real processes."""

    fresh = False
    """Whether each script gets a new interpreter, and not a fork with its libraries imported."""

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
        words = [str(word) for word in command]
        env = self.env | (env or {})
        done = processes.run(words, self.root / cwd, env, input, self.fresh)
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


def pytest_addoption(parser):
    parser.addoption("--fresh", action="store_true", help="run every script in a new interpreter")


def pytest_runtest_setup(item):
    named = any(item.path.match(pattern) for pattern in ON_FRESH_INTERPRETERS)
    Workspace.fresh = named or item.config.getoption("--fresh")


def pytest_collection_modifyitems(items):
    """The longest fixture goes first, so that no worker ends up waiting for it."""
    items.sort(key=lambda item: item.path.name != "test_reruns.py")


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
