"""Names, commits and the working tree's state, checked against the git program."""

import pytest
from conftest import Workspace

import oryxeval as ev
from oryxstore.git import Repository, head_state
from oryxstore.records import Source


def branched(path, *init):
    """main: one - two - merge - three, where the merge brings in the branch `side`."""
    repo = Workspace(path)
    repo.git("init", "-q", "-b", "main", *init)
    repo.write("prompts/a.md", "one")
    repo.commit("one")
    repo.git("tag", "light")
    repo.git("switch", "-qc", "side")
    repo.write("side.txt", "side")
    repo.commit("side")
    repo.git("switch", "-q", "main")
    repo.write("prompts/a.md", "two")
    repo.commit("two")
    repo.git("tag", "-am", "release", "v2")
    repo.git("tag", "-am", "a tag of a tag", "nested", "v2")
    repo.git("merge", "-q", "--no-edit", "side")
    repo.commit("three")
    repo.git("branch", "light", "side")
    repo.git("update-ref", "refs/remotes/origin/trunk", "HEAD~2")
    repo.git("symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/trunk")
    return repo


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    return branched(tmp_path_factory.mktemp("history"))


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("hashing", ["sha1", "sha256"])
def test_names_mean_what_git_says(tmp_path, hashing, packed):
    repo = branched(tmp_path, f"--object-format={hashing}")
    if packed:
        repo.git("gc", "-q")
    sha = repo.git("rev-parse", "HEAD")
    names = [
        *["HEAD", "@", "@~", "HEAD~2", "HEAD^^2", "HEAD~1^2~1", "HEAD^0", "HEAD~0", "main^^"],
        *["v2", "v2^{commit}", "v2^{}~1", "nested", "light", "heads/light", "refs/tags/v2"],
        *["origin/trunk", "origin", sha, sha[:7], sha[:9].upper() + "~2", sha[:40]],
        repo.git("rev-parse", "--short", "v2"),
    ]
    expected = repo.git("rev-parse", *(f"{name}^{{commit}}" for name in names)).split()
    assert [ev.git_sha(name, repo.root / "prompts") for name in names] == expected
    with Repository(repo.root) as git:
        base = git.merge_base(git.resolve("v2"), git.resolve("side"))
        line = [commit.sha for commit in git.first_parents(git.resolve("HEAD"))]
    assert base.sha == repo.git("merge-base", "v2", "side")
    assert line == repo.git("rev-list", "--first-parent", "HEAD").split()


@pytest.mark.parametrize(
    ("name", "cure"),
    [
        ("nope", "git fetch"),
        ("trunk", "Did you mean origin/trunk"),
        ("HEAD~99", "goes past"),
        ("HEAD^2", "goes past"),
        ("main@{1}", "git rev-parse"),
        ("HEAD:prompts", "git rev-parse"),
        ("", "git rev-parse"),
        ("config", "No branch"),
        ("../config", "No branch"),
        ("0" * 40, "No branch"),
    ],
)
def test_bad_names_give_the_cure(history, name, cure):
    with pytest.raises(ev.OryxError, match=cure):
        ev.git_sha(name, history.root)


def test_a_tree_is_not_a_commit(history):
    with pytest.raises(ev.OryxError, match="No branch, tag or commit"):
        ev.git_sha(history.git("rev-parse", "HEAD^{tree}"), history.root)


def test_no_repository_and_no_commit(folder):
    assert head_state(folder.root, []) == (None, None, False)
    with pytest.raises(ev.OryxError, match="git init"):
        ev.git_sha("HEAD", folder.root)
    folder.git("init", "-q", "-b", "main")
    assert head_state(folder.root, []) == (None, "main", True)
    with pytest.raises(ev.OryxError, match="no commit yet"):
        ev.git_sha("HEAD", folder.root)


def test_a_linked_worktree_has_its_own_detached_head(tmp_path):
    repo = branched(tmp_path / "main")
    repo.git("worktree", "add", "-q", "--detach", tmp_path / "linked", "v2")
    sha = repo.git("rev-parse", "v2^{commit}")
    assert ev.git_sha("HEAD", tmp_path / "linked") == sha
    assert head_state(tmp_path / "linked", []) == (sha, None, False)


def test_a_reftable_is_refused_but_full_shas_work(tmp_path):
    repo = branched(tmp_path)
    sha = repo.git("rev-parse", "HEAD")
    repo.git("config", "core.repositoryformatversion", "1")
    repo.git("config", "extensions.refstorage", "reftable")
    repo.write(".git/reftable/tables.list", "")
    with pytest.raises(ev.OryxError, match="git refs migrate"):
        ev.git_sha("main", repo.root)
    assert ev.git_sha(sha + "~0", repo.root) == sha
    assert head_state(repo.root, []) == (None, None, False)


CHANGES = {
    "nothing": (lambda repo: None, False),
    "touched": (lambda repo: (repo.root / "notes.txt").touch(), False),
    "unrelated new file": (lambda repo: repo.write("scratch.txt", "x"), False),
    "ignored source": (lambda repo: repo.write("local.env", "x"), False),
    "ignored file in a listed folder": (lambda repo: repo.write("prompts/b.env", "x"), False),
    "same size": (lambda repo: repo.write("notes.txt", "b\n"), True),
    "line endings": (lambda repo: (repo.root / "notes.txt").write_bytes(b"a\r\n"), True),
    "deleted": (lambda repo: (repo.root / "notes.txt").unlink(), True),
    "staged": (lambda repo: repo.git("add", repo.write("new.txt", "x")), True),
    "untracked source": (lambda repo: repo.write("extra.md", "x"), True),
    "new file in a listed folder": (lambda repo: repo.write("prompts/b.md", "x"), True),
}


@pytest.mark.parametrize("name", CHANGES)
def test_dirty(repo, name):
    change, dirty = CHANGES[name]
    repo.write(".gitignore", "*.env")
    repo.write("notes.txt", "a\n")
    repo.write("prompts/a.md", "a")
    sha = repo.commit()
    change(repo)
    read = ["prompts", "prompts/a.md", "extra.md", "local.env", "/etc/passwd"]
    sources = [Source("prompt", "file", path, "") for path in read]
    assert head_state(repo.root, sources) == (sha, "main", dirty)


def test_converted_line_endings_are_not_an_edit(repo):
    repo.git("config", "core.autocrlf", "true")
    (repo.root / "a.md").write_bytes(b"one\r\ntwo\r\n")
    sha = repo.commit()
    assert head_state(repo.root, [Source("prompt", "file", "a.md", "")]) == (sha, "main", False)


@pytest.mark.parametrize(
    "command",
    [
        "update-index --split-index",
        "update-index --index-version 4",
        "sparse-checkout set prompts",
        "sparse-checkout set --sparse-index prompts",
    ],
)
def test_every_form_of_index_can_be_read(repo, command):
    for name in ("prompts/a.md", "other/b.md"):
        repo.write(name, "text")
    sha = repo.commit()
    repo.git(*command.split())
    sources = [Source("prompt", "file", "prompts/a.md", "")]
    assert head_state(repo.root, sources) == (sha, "main", False)
    repo.write("prompts/a.md", "edited")
    assert head_state(repo.root, sources) == (sha, "main", True)
