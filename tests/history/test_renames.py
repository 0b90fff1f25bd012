"""Following an eval through renames, from the text of its files."""

import textwrap

import pytest

from oryxeval.history.declarations import declarations
from oryxeval.history.removed import removed_evals
from oryxeval.history.renames import EvalId, follow
from oryxeval.history.versions import Trees, WorkingTree
from oryxstore.project import Project
from oryxstore.store import Store

FORMS = {
    "ev.sweep(route, cases=c)\ndef route(x): ...": ["route"],
    "ev.sweep(f, name='a'); ev.evaluate(f, name='a')": ["a", "a #2"],
    "NAME = 'n'\nev.sweep(f, name=NAME)": ["n"],
    "from app import route as r\nev.asweep(r)": ["route"],
    "from oryxeval import sweep as go\ngo(model.answer)": ["answer"],
    "from oryxeval import *\nsweep(lambda x: x)": ["quiz"],
    "from app import f\ntask = functools.partial(f, a=1)\nev.sweep(task)": ["f"],
    "@ev.system(name='bot')\ndef f(x): ...\nev.evaluate(system=f)": ["bot"],
    "class Base(ev.TaskEval): ...\nclass A(Base): ...\nclass B(Base): name = 'b'": ["A", "b"],
    "class A(ev.TaskEval): ...\nev.sweep(A)": ["A"],
    "for n in 'ab': ev.sweep(f, name=n)": [None],
    "ev.sweep(make())": [None],
    "dataset.evaluate(f); sweep(f)": [],
    "ev.sweep(": [],
}


@pytest.mark.parametrize("source", FORMS)
def test_titles_are_read_from_the_text(source):
    found = declarations("evals/quiz.py", f"import oryxeval as ev\n{source}".encode())
    assert list(found) == FORMS[source]


def script(*functions, cases="cases.csv"):
    calls = """
        def {0}(ticket):
            return ask(ticket)

        ev.sweep({0}, cases=ev.load_cases({1!r}), evaluators=[correct], metric="correct")
    """
    return "import oryxeval as ev\nfrom app import ask, correct\n" + "".join(
        textwrap.dedent(calls).format(function, cases) for function in functions
    )


UNRELATED = "import oryxeval as ev\n\nclass Tone(ev.TaskEval):\n    dataset = 'tone.csv'\n"
EDITS = {
    "the file": ({"a.py": None, "new/b.py": script("route", "rank")}, "new/b.py", "route", []),
    "the function": ({"a.py": script("triage", "rank")}, "a.py", "triage", []),
    "both": ({"a.py": None, "b.py": script("triage", "rank")}, "b.py", "triage", []),
    "split off": ({"a.py": script("rank"), "b.py": script("route")}, "b.py", "route", []),
    "deleted": ({"a.py": script("rank")}, None, None, ["route (a.py)"]),
    "replaced": ({"a.py": None, "b.py": UNRELATED}, None, None, ["rank (a.py)", "route (a.py)"]),
    "unlisted": (
        {".oryx/config.toml": "evals = []"},
        "a.py",
        "route",
        ["rank (a.py)", "route (a.py)"],
    ),
}


@pytest.fixture
def two_evals(repo):
    repo.write(".oryx/config.toml", 'evals = ["**/*.py"]')
    repo.write("a.py", script("route", "rank"))
    repo.commit()
    return repo


def followed(repo, eval, ref, backwards=False):
    project = Project.find(repo.root)
    with Trees(project) as trees:
        ends = [trees.named(ref), WorkingTree(project)]
        return follow(eval, *(reversed(ends) if backwards else ends))


@pytest.mark.parametrize("edit", EDITS)
def test_an_eval_is_followed_both_ways_or_else_is_gone(two_evals, edit):
    files, file, title, gone = EDITS[edit]
    for name, text in files.items():
        two_evals.write(name, text) if text else (two_evals.root / name).unlink()
    then, now = EvalId("a.py", "route"), file and EvalId(file, title)
    assert followed(two_evals, then, "HEAD") == now
    assert not now or followed(two_evals, now, "HEAD", backwards=True) == then
    assert removed_evals(Store(Project.find(two_evals.root)), "HEAD") == gone


def test_a_deleted_eval_is_missed_without_a_configuration(repo):
    repo.write("a.py", script("route"))
    repo.commit()
    repo.git("rm", "-q", "a.py")
    assert removed_evals(Store(Project.find(repo.root)), "HEAD") == ["route (a.py)"]


def test_a_copy_is_new_while_the_original_stays(two_evals):
    two_evals.write("copy.py", script("route", "rank"))
    two_evals.write("a.py", script("route", "extra", "rank"))
    for new in (EvalId("copy.py", "route"), EvalId("a.py", "extra")):
        assert followed(two_evals, new, "HEAD", backwards=True) is None


def test_a_rename_and_a_rewrite_are_followed_commit_by_commit(two_evals):
    two_evals.git("mv", "a.py", "b.py")
    two_evals.write("b.py", script("triage", "rank"))
    two_evals.commit()
    two_evals.write("b.py", UNRELATED.replace("Tone", "triage"))
    two_evals.commit()
    now = EvalId("b.py", "triage")
    assert followed(two_evals, now, "HEAD~2", backwards=True) == EvalId("a.py", "route")
