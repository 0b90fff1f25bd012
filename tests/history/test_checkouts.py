"""A commit's files written to disk, checked against what git itself writes."""

import os
import re
import shlex
from pathlib import Path
from random import Random

import pytest
from conftest import Workspace

import oryxeval as ev
from oryxstore.git import Repository, checkouts, ignored
from oryxstore.git.checkouts import checkout
from oryxstore.project import Project


def list_at_once(folders):
    listed = checkouts.listings(folders)
    return lambda: listed


@pytest.fixture
def checked_out(repo):
    def enter(root=repo.root):
        git = Repository(root)
        return checkout(Project.find(root), git, git.resolve("HEAD").sha, list_at_once)

    return enter


def test_encodings_and_ident_are_as_git_writes_them(repo, checked_out):
    encodings = {"a.md": "UTF-16", "b.md": "UTF-16LE-BOM", "c.md": "ISO-8859-1"}
    rules = [f"{name} working-tree-encoding={each}" for name, each in encodings.items()]
    repo.write(".gitattributes", "\n".join([*rules, "a.md eol=crlf", "d.md ident"]))
    for name, codec in zip(
        [*encodings, "d.md"], ["utf-16", "utf-16", "latin-1", "utf-8"], strict=True
    ):
        repo.write(name, "").write_bytes("règle $Id$\n".encode(codec))
    repo.commit()
    for path in repo.root.glob("*.md"):
        path.unlink()
    with checked_out() as tree:
        repo.git("checkout", ".")
        ours, gits = (
            {p.name: p.read_bytes() for p in at.glob("*.md")} for at in (tree.root, repo.root)
        )
    assert ours == gits
    assert b"$Id: " in ours["d.md"]


def test_another_program_writes_to_copies_of_ignored_files(repo, checked_out):
    repo.write(".gitignore", "data/\n*.db\n.venv/\n")
    repo.commit()
    mine = [repo.write(name, "mine") for name in ("index.db", "data/deep/a.txt", "data/b.txt")]
    (repo.root / "link.db").symlink_to(repo.root / "index.db")
    repo.write(".venv/pyvenv.cfg", "")
    with checked_out() as tree:
        commands = "cat data/b.txt >> link.db; echo old > data/deep/a.txt; rm data/b.txt"
        repo.run("sh", "-c", commands, cwd=tree.root)
        assert (tree.root / "index.db").read_text() == "minemine"
        assert (tree.root / ".venv").is_symlink()
    assert [path.read_text() for path in mine] == ["mine"] * 3


def test_ignored_data_too_large_to_copy_is_a_gap(repo, checked_out):
    repo.write(".gitignore", "*.db\n")
    repo.commit()
    repo.write("small.db", "small")
    os.truncate(repo.write("huge.db", ""), ignored.MOST_BYTES)
    with checked_out() as tree:
        assert (list(tree.gaps), (tree.root / "small.db").read_text()) == (["huge.db"], "small")
        assert (tree.root / "huge.db").is_dir()


def test_links_become_copies_without_the_right_to_make_them(repo, checked_out, monkeypatch):
    repo.write("prompts/a.md", "text")
    (repo.root / "file").symlink_to("prompts/a.md")
    (repo.root / "folder").symlink_to("prompts")
    repo.commit()

    def refuse(*_):
        raise OSError("A required privilege is not held by the client")

    monkeypatch.setattr(Path, "symlink_to", refuse)
    with checked_out() as tree:
        assert [(tree.root / name).read_text() for name in ("file", "folder/a.md")] == ["text"] * 2


def test_a_sparse_clone_lacks_only_the_files_that_it_left_out(repo, checked_out, tmp_path):
    repo.write("evals/a.md", "wanted")
    repo.write("other/b.md", "elsewhere")
    repo.commit()
    repo.git("config", "uploadpack.allowFilter", "true")
    clone = Workspace(tmp_path / "clone")
    clone.git("clone", "-q", "--sparse", "--filter=blob:none", repo.root.as_uri(), ".")
    clone.git("sparse-checkout", "set", "evals")
    with checked_out(clone.root) as tree:
        assert (tree.root / "evals/a.md").read_text() == "wanted"
        (reason,) = tree.gaps.values()
    clone.run(*shlex.split(re.search("`(.*?)`", reason)[1]))
    with checked_out(clone.root) as tree:
        assert (tree.root / "other/b.md").read_text() == "elsewhere"


def test_a_shallow_clone_is_told_the_least_fetch(repo, tmp_path):
    shas = [repo.commit(str(number)) for number in range(9)]
    repo.git("branch", "release", shas[4])
    repo.git("tag", "-am", "one", "v1", shas[1])
    clone = Workspace(tmp_path / "clone")
    clone.git("clone", "-q", "--depth=1", repo.root.as_uri(), ".")
    for name, at in {"HEAD~2": 6, "origin/release^": 3, "v1": 1}.items():
        with pytest.raises(ev.OryxError) as refusal:
            ev.git_sha(name, clone.root)
        clone.run(*shlex.split(re.search("`(.*?)`", str(refusal.value))[1]))
        then = "FETCH_HEAD" if "FETCH_HEAD" in str(refusal.value) else name
        assert ev.git_sha(then, clone.root) == shas[at]
    assert shas[0] not in clone.git("cat-file", "--batch-all-objects", "--batch-check")


def test_a_tree_that_is_used_again_holds_only_the_commits_files(repo, checked_out, monkeypatch):
    def files(root):
        paths = (path for path in root.rglob("*") if ".git" not in path.relative_to(root).parts)
        return {str(path.relative_to(root)): path.is_dir() or path.read_text() for path in paths}

    monkeypatch.setattr(checkouts, "WORTH_KEEPING", 1)
    for name in ("same", "spoilt", "deleted", "edited", "dropped/file"):
        repo.write(name, "one")
    repo.write(".gitignore", ".env")
    repo.commit()
    repo.write(".env", "KEY=secret")
    with checked_out() as first, checked_out() as meanwhile:
        assert first.root != meanwhile.root
        written = (first.root / "same").stat().st_ctime_ns
        commands = "echo two > spoilt; rm deleted; mkdir -p stray/empty; touch stray/file"
        repo.run("sh", "-c", commands, cwd=first.root)
    assert not (first.root / ".env").exists()
    repo.write("edited", "two")
    repo.git("rm", "-rq", "dropped")
    repo.commit()
    with checked_out() as second:
        assert files(second.root) == files(repo.root)
        assert (second.root / "same").stat().st_ctime_ns == written


def test_a_kept_tree_equals_gits_own_after_any_edits(repo, checked_out, monkeypatch):
    """Commits change files, folders, links and attributes, and the old code spoils its checkout."""

    def files(root):
        paths = (path for path in root.rglob("*") if ".git" not in path.relative_to(root).parts)
        return {
            str(path.relative_to(root)): (path.is_symlink(), path.is_file() and path.read_bytes())
            for path in paths
        }

    def disturb(root):
        path = root.joinpath(*random.choices("ab", k=random.randint(1, 3)))
        for place in reversed(path.relative_to(root).parents[:-1]):
            if (root / place).is_symlink() or (root / place).is_file():
                (root / place).unlink()
        path.parent.mkdir(parents=True, exist_ok=True)
        checkouts._remove(path)
        match random.randrange(6):
            case 0:
                path.with_name(".gitattributes").write_text(f"? {random.choice('-  ')}ident")
            case 1:
                path.symlink_to("nowhere")
            case 2 | 3 | 4:
                path.write_text(f"$Id$ {random.randrange(3)}")

    random = Random(0)
    monkeypatch.setattr(checkouts, "WORTH_KEEPING", 0)
    for _ in range(30):
        for _ in range(random.randrange(3)):
            disturb(repo.root)
        repo.commit()
        for path in set(repo.root.iterdir()) - {repo.root / ".git", repo.root / ".oryx"}:
            checkouts._remove(path)
        repo.git("reset", "-q", "--hard")
        with checked_out() as tree:
            gits = {name: file for name, file in files(repo.root).items() if ".oryx" not in name}
            assert files(tree.root) == gits
            disturb(tree.root)
