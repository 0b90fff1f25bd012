"""git_tree, PromptArm and Variant."""

import hashlib
import os

import pytest
from conftest import Workspace
from hypothesis import given
from hypothesis import strategies as st

import oryxeval as ev
from oryxstore.git.snapshot import File, tree_id

OLD = {
    "prompts/system.md": b"old\r\nmixed\n",
    "prompts/deep/règles.md": b"deleted later",
    "prompts/blob.bin": bytes(range(256)),
}


def files_in(folder):
    paths = [path for path in folder.rglob("*") if path.is_file()]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


@pytest.fixture
def project(repo, monkeypatch):
    for name, content in OLD.items():
        repo.write(name, "").write_bytes(content)
    repo.write("settings.toml", "old")
    repo.commit()
    repo.git("tag", "v1")
    repo.git("rm", "-rq", "prompts")
    repo.write("prompts/system.md", "new")
    repo.commit()
    monkeypatch.chdir(repo.root)
    return repo


def test_old_files_come_back_exactly_and_the_repository_is_untouched(project, monkeypatch):
    monkeypatch.delenv("ORYX_DIR")
    before = files_in(project.root / ".git")
    folder = ev.git_tree("v1", "prompts/")
    assert files_in(folder) == OLD
    assert files_in(project.root / ".git") == before
    assert folder.name == project.git("rev-parse", "v1")
    assert project.git("status", "--porcelain") == ""


def test_files_are_written_once_and_repaired(project):
    path = ev.git_tree("v1", "prompts", dest="base") / "prompts/system.md"
    inode = path.stat().st_ino
    ev.git_tree("v1", "prompts", dest="base")
    assert path.stat().st_ino == inode
    path.write_text("damaged")
    (path.parent / "blob.bin").unlink()
    assert files_in(ev.git_tree("v1", "prompts", dest="base")) == OLD


def test_a_dest_never_keeps_another_refs_files(project):
    ev.git_tree("v1", "prompts", dest="base")
    both = ev.git_tree("v1", "settings.toml", dest="base")
    assert files_in(both) == OLD | {"settings.toml": b"old"}
    assert files_in(ev.git_tree("HEAD", "prompts", dest="base")) == {"prompts/system.md": b"new"}


def test_the_users_own_files_are_never_replaced(project):
    project.write("mine/prompts/system.md", "a draft")
    with pytest.raises(ev.OryxError, match="oryx did not write it"):
        ev.git_tree("v1", "prompts", dest="mine")
    with pytest.raises(ev.OryxError, match="today's files"):
        ev.git_tree("v1", "prompts", dest=".")
    assert files_in(project.root / "mine") == {"prompts/system.md": b"a draft"}
    assert files_in(project.root / "prompts") == {"system.md": b"new"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"paths": "promts"}, "would be empty"),
        ({"paths": ["prompts", "gone"]}, "has no gone"),
        ({"paths": []}, "at least one"),
        ({"paths": "../elsewhere"}, "outside"),
        ({"paths": "prompts", "expect_absent": ["prompts/blob.bin"]}, "expect_absent names it"),
    ],
)
def test_a_refusal_leaves_no_folder(project, arguments, message):
    with pytest.raises(ev.OryxError, match=message):
        ev.git_tree("v1", dest="base", **arguments)
    assert not (project.root / "base").exists()


def test_a_failed_write_leaves_no_folder(project, monkeypatch):
    written = []

    def fill_the_disk(path, content):
        written.append(path)
        if len(written) == 2:
            raise OSError("no space left")

    monkeypatch.setattr("pathlib.Path.write_bytes", fill_the_disk)
    with pytest.raises(OSError, match="no space"):
        ev.git_tree("v1", "prompts", dest="out/base")
    assert os.listdir(project.root / "out") == []


def test_paths_start_from_the_subfolder_or_else_the_top(project, monkeypatch):
    project.write("evals/own/a.md", "a")
    project.commit()
    monkeypatch.chdir("evals")
    assert files_in(ev.git_tree("HEAD", "own", dest="x")) == {"own/a.md": b"a"}
    assert files_in(ev.git_tree("v1", "prompts", dest="y")) == OLD
    project.write("evals/prompts/new.md", "a folder that v1 lacks, named like one that it has")
    with pytest.raises(ev.OryxError, match="has no evals/prompts"):
        ev.git_tree("v1", "prompts")


def test_links_give_the_commits_content_or_a_refusal(project, tmp_path):
    (project.root / "prompts/settings").symlink_to("../settings.toml")
    (project.root / "absolute").symlink_to(project.root / "settings.toml")
    (project.root / "outside").symlink_to(tmp_path / "elsewhere")
    (project.root / "loop").symlink_to("loop")
    project.commit()
    project.write("settings.toml", "edited today")
    assert files_in(ev.git_tree("HEAD", ["prompts/settings", "absolute"])) == {
        "prompts/settings": b"old",
        "absolute": b"old",
    }
    with pytest.raises(ev.OryxError, match="outside the repository"):
        ev.git_tree("HEAD", "outside")
    with pytest.raises(ev.OryxError, match="loop of links"):
        ev.git_tree("HEAD", "loop")


def test_lfs_content_is_restored_or_asked_for(project):
    content = b"a large prompt"
    oid = hashlib.sha256(content).hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize 14\n"
    project.write("big.md", pointer)
    project.commit()
    with pytest.raises(ev.OryxError, match="git lfs fetch"):
        ev.git_tree("HEAD", "big.md")
    project.write(f".git/lfs/objects/{oid[:2]}/{oid[2:4]}/{oid}", content.decode())
    assert files_in(ev.git_tree("HEAD", "big.md")) == {"big.md": content}


def test_a_filter_program_is_never_run(project):
    project.write(".gitattributes", "*.secret filter=shout")
    project.git("config", "filter.shout.clean", "tr a-z A-Z")
    project.write("a.secret", "one")
    project.commit()
    project.write("a.secret", "two")
    for side in ("clean", "smudge"):
        project.git("config", f"filter.shout.{side}", "touch ran; cat")
    with pytest.raises(ev.OryxError, match="filter 'shout'"):
        ev.git_tree("HEAD", "a.secret")
    assert not (project.root / "ran").exists()


def test_a_submodule_gives_its_pinned_commit_or_the_cure(project, tmp_path):
    library = Workspace(tmp_path / "library")
    library.git("init", "-q")
    library.write("tone.md", "pinned")
    library.commit()
    project.git("-c", "protocol.file.allow=always", "submodule", "add", library.root, "shared")
    project.commit()
    project.write("shared/tone.md", "moved on")
    project.git("-C", "shared", "commit", "-qam", "later")
    assert files_in(ev.git_tree("HEAD", "shared")) == {"shared/tone.md": b"pinned"}
    project.git("submodule", "deinit", "-f", "shared")
    with pytest.raises(ev.OryxError, match="git submodule update --init shared"):
        ev.git_tree("HEAD", "shared/tone.md")


def test_a_partial_clone_says_how_to_fetch_the_rest(project, tmp_path):
    project.git("config", "uploadpack.allowFilter", "true")
    project.git("clone", "-q", "--filter=blob:none", project.root.as_uri(), tmp_path / "partial")
    with pytest.raises(ev.OryxError, match="--refetch"):
        ev.git_tree("v1", "prompts", repo=tmp_path / "partial")


def test_prompt_arms_share_a_layout(project):
    live = ev.PromptArm(globs=["prompts/*.md"], subdir="prompts")
    old = ev.PromptArm(ref="v1", paths=["prompts/"], subdir="prompts")
    assert (live.dir() / "system.md").read_bytes() == b"new"
    assert (old.dir() / "system.md").read_bytes() == OLD["prompts/system.md"]
    assert (str(live), str(old)) == ("prompts", "prompts@v1")
    assert old.code_version() == project.git("rev-parse", "v1")
    project.git("rm", "-q", "settings.toml")
    assert live.code_version() == project.git("write-tree")
    project.write("prompts/system.md", "NEW")
    assert live.code_version() != project.git("write-tree")


@pytest.mark.parametrize(
    "arguments",
    [{}, {"ref": "v1"}, {"paths": ["prompts"]}, {"ref": "v1", "paths": "a", "globs": "b"}],
)
def test_a_prompt_arm_is_either_todays_or_a_commits(arguments):
    with pytest.raises(ev.OryxError, match="Write PromptArm"):
        ev.PromptArm(**arguments)


def test_a_glob_must_match(project):
    with pytest.raises(ev.OryxError, match="No file"):
        ev.PromptArm(globs="prompts/*.txt").code_version()


def test_tree_ids_are_gits(repo):
    names = st.sampled_from(["a.b", "a-b", "a0", "a/b", "a/c/d", "é", "B"])

    @given(st.dictionaries(names, st.sampled_from([b"", b"x"]), min_size=1))
    def check(files):
        repo.git("read-tree", "--empty")
        for name, content in files.items():
            repo.write(name, content.decode())
        repo.git("add", *files)
        assert tree_id({name: File(text) for name, text in files.items()}) == repo.git("write-tree")

    check()


def test_a_variant_replaces_or_raises():
    variant = ev.Variant(old="long", new="short")
    assert variant.apply("long, long") == "short, short"
    with pytest.raises(ev.OryxError, match="does not contain 'long'"):
        variant.apply("brief")
    with pytest.raises(ev.OryxError, match="different text"):
        ev.Variant(old="same", new="same")
    assert str(ev.Variant("a", "x" * 50 + "1")) != str(ev.Variant("a", "x" * 50 + "2"))
