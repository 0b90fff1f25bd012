"""What one case or eval file sets is not seen by the next."""

import asyncio
from contextvars import ContextVar

import pytest

import oryxeval as ev

tone = ContextVar("tone", default="plain")
SWEEP = """import oryxeval as ev
print([name for name in os.environ if name.startswith("FROM_")])
ev.sweep(str, cases=[{"input": 1}])
"""


def plain(text):
    if text == "vip":
        tone.set("vip")
    return tone.get()


async def awaiting(text):
    plain(text)
    await asyncio.sleep(0)
    return tone.get()


async def scorer(ctx):
    return {"seen": tone.get(), "own": plain(ctx.inputs)}


@pytest.mark.parametrize("timeout", [None, 60])
@pytest.mark.parametrize("function", [plain, awaiting, lambda text: awaiting(text)])
def test_a_context_variable_lasts_for_one_call_or_score(function, timeout):
    cases = [{"input": text} for text in ("x", "vip", "y", "z")]
    table = ev.sweep(function, cases=cases, evaluators=[scorer], concurrency=1, timeout=timeout).df
    assert list(table["output"]) == list(table["own"]) == ["plain", "vip", "plain", "plain"]
    assert set(table["seen"]) == {"plain"}


def test_a_scorer_gets_its_own_copy_of_the_inputs():
    def grows(ctx):
        vars(ctx)["inputs"]["seen"].append(1)
        return len(ctx.inputs["seen"])

    cases = [{"input": {"seen": []}}]
    assert list(ev.sweep(len, cases=cases, evaluators=[grows], repeats=2).df["grows"]) == [1, 1]


def test_a_library_keeps_the_variables_that_it_set_for_the_next_eval_file(folder):
    folder.write("site-packages/keys.py", 'import os\nos.environ["FROM_LIBRARY"] = "kept"')
    folder.write("first.py", 'import os, keys\nos.environ["FROM_SCRIPT"] = "leaked"\n' + SWEEP)
    folder.write("second.py", "import os, keys\n" + SWEEP)
    env = {"PYTHONPATH": str(folder.root / "site-packages")}
    done = folder.oryx("sweep", "first.py", "second.py", env=env)
    assert [line for line in done.stdout.splitlines() if "FROM" in line][-1] == "['FROM_LIBRARY']"
