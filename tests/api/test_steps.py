"""`@step`: upstream work kept in the store."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.chat import ask

import oryxeval as ev

WORDS = [{"name": word, "input": word} for word in ("oak", "elm", "fir", "yew")]


@pytest.fixture
def log():
    return []


@pytest.fixture
def trees(tmp_path):
    path = tmp_path / "trees.txt"
    path.write_text("oak elm")
    return path


def found(result):
    return result.df.groupby("arm").output.sum().to_dict()


def test_a_step_runs_once_for_the_parameters_that_it_uses(log, trees):
    class Search(ev.TaskEval):
        dataset = WORDS
        depth = ev.IntParameter()
        tone = ev.Parameter(default="dry")

        @ev.step
        def index(self):
            log.append("built")
            return set(trees.read_text().split()[: self.depth])

        def case(self, word):
            log.append(self.tone)
            return word in self.index()

    assert found(ev.sweep(Search, depth=[1, 3])) == {"1": 1, "3": 2}
    assert found(ev.sweep(Search, depth=[1, 3], tone="warm")) == {"1": 1, "3": 2}
    assert (log.count("built"), log.count("warm")) == (2, 8)
    # These arms were handed the stored index, and never opened the file themselves.
    trees.write_text("oak elm fir")
    assert found(ev.sweep(Search, depth=[1, 3], tone="warm")) == {"1": 1, "3": 3}
    assert log.count("built") == 4


def test_a_new_version_reruns_only_the_arms_that_use_the_step(log):
    def run(version):
        @ev.step(version=version)
        async def vectors(size):
            log.append("built")
            await asyncio.sleep(0)
            return np.ones(size)

        async def embed(word):
            log.append("called")
            return int((await vectors(3)).sum())

        return found(ev.sweep(embed, cases=WORDS))

    assert run("1") == run("1") == {"default": 12}
    assert (log.count("built"), log.count("called")) == (1, 4)
    run("2")
    assert (log.count("built"), log.count("called")) == (2, 8)


@pytest.mark.parametrize("threaded", [False, True])
def test_reads_pass_up_through_nested_steps(tmp_path, trees, threaded):
    @ev.step
    def text(stem):
        return (tmp_path / f"{stem}.txt").read_text()

    @ev.step
    def index():
        return text("trees").split()

    def search(word):
        if not threaded:
            return word in index()
        with ThreadPoolExecutor(1) as pool:
            return word in pool.submit(lambda: index()).result()

    assert index() == ["oak", "elm"]
    assert found(ev.sweep(search, cases=WORDS)) == {"default": 2}
    trees.write_text("yew")
    assert found(ev.sweep(search, cases=WORDS)) == {"default": 1}


def test_a_failure_is_not_kept_and_a_value_must_be_storable(log):
    @ev.step
    def flaky():
        log.append("try")
        raise OSError("disk")

    for _ in range(2):
        with pytest.raises(OSError, match="disk"):
            flaky()
    assert len(log) == 2
    with pytest.raises(ev.OryxError, match="result cannot be stored"):
        ev.step(lambda: iter([]))()


def test_a_bill_runs_no_step_and_another_process_finds_it(folder):
    folder.write("docs/a.md", "oak")
    folder.write(
        "search.py",
        """
        from pathlib import Path
        import oryxeval as ev

        @ev.step
        def index():
            print("built")
            return [page.read_text() for page in sorted(Path("docs").glob("*.md"))]

        def search(word):
            return word in index()

        rows = [{"input": word} for word in ("oak", "elm")]
        print("found", ev.sweep(search, cases=rows).df.output.sum())
        """,
    )
    assert folder.python("search.py").stdout.split() == ["built", "found", "1"]
    folder.edit("search.py", "return word in", "return word.lower() in")
    assert folder.python("search.py").stdout.split() == ["found", "1"]
    folder.write("docs/b.md", "elm")
    bill = folder.oryx("status", "search.py").stdout
    assert ("cached 0 · new 2" in bill, "built" in bill) == (True, False)


def test_a_value_that_cannot_be_stored_is_named_also_after_a_replay(provider):
    def summary(convert):
        @ev.step
        def summarise(url):
            return convert(ask(url, "the manual"))

        return summarise(provider.url)

    summary(str)
    with pytest.raises(ValueError, match="summarise's result"):
        summary(lambda text: object())
