"""Each way of writing an eval that oryx promises to take, written as its user would write it."""

import json
import textwrap

import pytest
from pydantic import BaseModel
from pydantic_ai.models.test import TestModel
from pydantic_evals import increment_eval_metric
from pydantic_evals.evaluators import EqualsExpected, LLMJudge

import oryxeval as ev
from oryxeval import current_case, evaluate, system
from oryxeval.evaluators import Contains, ExactMatch, JsonSchema, Regex, RubricJudge, evaluator


class Order(BaseModel):
    dish: str
    size: str = "small"


class Recipe(BaseModel):
    steps: str
    tasty: bool


@pytest.fixture
def cases(tmp_path):
    """Twelve orders: the even ones are soup, and the first eight are small."""
    lines = [
        f"o{n},{'pie' if n % 2 else 'soup'} {n},{'small' if n < 8 else 'large'},"
        f"{'pie' if n % 2 else 'soup'},{str(n < 9).lower()}"
        for n in range(12)
    ]
    path = tmp_path / "orders.csv"
    path.write_text("\n".join(["name,dish,size,expected,cook_says", *lines]))
    return ev.load_cases(path, inputs=Order)


def value(result, metric):
    return ev.rate_ci(result.df, metric).value


def test_the_quick_eval_and_what_its_result_does(cases, tmp_path, capsys):
    async def cook(inputs, recipe_book):
        bold = recipe_book == "new"
        return {"served": bold or (inputs.size == "small" and "soup" in inputs.dish), "burnt": bold}

    def run():
        return ev.sweep(
            cook,
            cases=cases,
            recipe_book=["old", "new"],
            repeats=3,
            metric=ev.Metric("orders served", "served"),
            guardrail=ev.Metric("burnt dishes", "burnt", higher_is_better=False, budget=0.05),
            slices=("size",),
        )

    r = run()
    r.verdict()
    printed = capsys.readouterr()
    assert "cached 0 · new 72" in printed.err
    for words in ("(12/36)", "(36/36)", "over budget", "Not a clean win", "size=large"):
        assert words in printed.out
    arm, rate, interval, clean = r.best()
    assert (arm, rate, interval[1], clean) == ("new", 1, 1, False)
    assert set(r.df.arm) == {"old", "new"}
    assert "orders served" in r.report(tmp_path / "report.md").read_text()
    run()
    assert "cached 72 · new 0" in capsys.readouterr().err


def test_case_files_with_flags_and_documents(tmp_path):
    (tmp_path / "menus").mkdir()
    (tmp_path / "menus/winter.md").write_text("Leek soup")
    (tmp_path / "orders.csv").write_text(
        "name,dish,size,table,synthetic,holdout\n"
        "a,@menus/winter.md,large,4,false,false\n"
        "b,plum pie,small,2,true,false\n"
        "c,flatbread,small,2,false,true\n"
    )
    cases = ev.load_cases(tmp_path / "orders.csv", inputs=Order)
    assert (cases[0].inputs, cases[0].metadata["table"]) == (
        Order(dish="Leek soup", size="large"),
        "4",
    )
    r = ev.sweep(
        lambda order: "soup" in order.dish, cases=cases, metric=ev.Metric("soup", "output")
    )
    verdict = r.to_dict()
    assert (verdict["holdout_cases"], verdict["synthetic_cases"], r.best()[1]) == (1, 1, 1)


def test_scoring_against_the_expected_column_with_a_baseline(cases, capsys):
    async def sort_dish(inputs, menu):
        return inputs.dish.split()[0] if menu == "live" else "soup"

    r = ev.sweep(
        sort_dish,
        cases=cases,
        evaluators=(EqualsExpected(),),
        metric=ev.Metric("sorted right", "EqualsExpected"),
        menu=["baseline", "live"],
    )
    assert "live − baseline  = +50pp" in str(r)


def test_filters_and_coverage(cases):
    async def taste(inputs):
        return {"tasted": inputs.size == "small", "fine": inputs.dish != "pie 11"}

    tasted = ev.Metric("tasted", "tasted")
    r = ev.sweep(
        taste, cases=cases, metric=ev.Metric("fine", "fine", where="tasted", coverage=tasted)
    )
    assert str(r).index("(8/12)") < str(r).index("(8/8)")
    assert value(r, ev.Metric("fine untasted", "fine", where="~tasted")) == 0.75


def test_counts_inside_an_output_by_case_or_pooled(cases):
    async def shop(inputs, arm):
        wanted = 9 if inputs.size == "large" else 2
        got = 2
        return {
            "n_wanted": wanted,
            "n_got": got,
            "n_spoilt": 0,
            "got_rate": got / wanted,
            "got_all": got == wanted,
            "too_few": got * 2 < wanted,
        }

    pooled = ev.Metric("items bought", lambda d: d["n_got"].sum() / d["n_wanted"].sum())
    spoilt = ev.Metric(
        "spoilt items",
        lambda d: d["n_spoilt"].sum() / d["n_got"].sum(),
        higher_is_better=False,
        budget=0.05,
    )
    short = ev.Metric("short baskets", "too_few", higher_is_better=False, budget=0.20)
    r = ev.sweep(shop, cases=cases, arm=["market"], metric=pooled, guardrail=[spoilt, short])
    assert r.best()[1] == pytest.approx(24 / 52)
    budgets = [rail["arms"][0]["budget"] for rail in r.to_dict()["guardrails"]]
    assert budgets[0] != "over" == budgets[1]
    assert value(r, ev.Metric("whole baskets", "got_all")) == pytest.approx(8 / 12)
    mean = pytest.approx((8 + 4 * 2 / 9) / 12)
    assert value(r, ev.Metric("share bought", "got_rate")) == mean
    assert value(r, ev.Metric("share bought", lambda d: d["got_rate"].mean())) == mean


def test_presentation_order_as_an_axis_shows_position_bias(cases):
    async def pick_one(first, second):
        return "first"

    async def face_off(inputs, order):
        old, new = inputs.dish, inputs.dish.title()
        winner = await pick_one(*((old, new) if order == "ab" else (new, old)))
        return {"new_wins": winner == ("second" if order == "ab" else "first")}

    r = ev.sweep(face_off, cases=cases, order=["ab", "ba"], metric=ev.Metric("new", "new_wins"))
    assert "ba − ab  = +100pp" in str(r)


def test_recorded_usage_and_long_text(cases):
    async def write_up(inputs, arm):
        increment_eval_metric("input_tokens", 100)
        increment_eval_metric("output_tokens", 5)
        return Recipe(steps="stir " * 500, tasty=True)

    r = ev.sweep(write_up, cases=cases, arm=["long"], metric=ev.Metric("tasty", "tasty"))
    assert "input tokens 1,200, output tokens 60" in str(r)
    assert len(r.df.steps_preview[0]) < len(r.df.steps[0]) == 2500


def test_a_judge_and_its_check_against_labels(cases):
    async def describe(inputs, style):
        return f"{style} {inputs.dish}"

    model = TestModel(custom_output_args={"pass": True, "score": 1, "reason": "it does"})
    r = ev.sweep(
        describe,
        cases=cases,
        evaluators=(LLMJudge(rubric="It mentions a dish.", model=model, include_input=True),),
        metric=ev.Metric("mentions a dish", "LLMJudge", human="cook_says"),
        style=["plain", "fancy"],
    )
    assert r.df.LLMJudge.all()
    assert "kappa" in str(r)
    assert not ev.judge_alignment(r.df, "LLMJudge", "cook_says").informative


def test_prompts_from_git_and_watched_files(repo):
    repo.write("prompts/chef.md", "Add salt.")
    repo.write("prompts/chef.jinja2", "old")
    repo.write("kitchen.py", "def mentions(word, text):\n    return word in text.casefold()\n")
    repo.commit()
    repo.git("tag", "v0.3")
    repo.write("prompts/chef.md", "Add pepper.")
    repo.write("prompts/chef.jinja2", "new")
    repo.write(
        "check.py",
        """
        import pathlib
        from pathlib import Path
        import oryxeval as ev
        from kitchen import mentions

        HERE = ROOT = pathlib.Path(__file__).parent
        cases = ev.load_cases([{"input": "salt"}])
        ARMS = {
            'live': ev.PromptArm(globs=['prompts/*.jinja2'], root=ROOT, subdir='prompts'),
            'baseline': ev.PromptArm(ref='v0.3', paths=['prompts/'], root=ROOT, subdir='prompts'),
        }
        assert [(arm.dir() / 'chef.jinja2').read_text() for arm in ARMS.values()] == ['new', 'old']
        assert ARMS['live'].code_version() != ARMS['baseline'].code_version()
        milder = ev.Variant(old='pepper', new='herbs')
        assert milder.apply('Add pepper.') == 'Add herbs.'
        ev.git_tree('v0.3', 'prompts', dest='baseline/v0.3')

        async def season(inputs, prompt_dir):
            return {'there': mentions(inputs, (Path(prompt_dir) / 'chef.md').read_text())}

        metric = ev.Metric('seasoned', 'there')
        folders = ['baseline/v0.3/prompts', 'prompts']
        r = ev.sweep(season, cases=cases, prompt_dir=folders, metric=metric)
        assert list(r.df.there) == [True, False]
        assert r.report().parent == r.side_by_side().parent == HERE / 'results'

        calls = []

        async def remote(inputs):
            calls.append(inputs)
            return {'there': True}

        for watch in (
            'notes/*.txt',
            lambda: ev.hash_files('notes/*.txt', root=HERE),
            lambda: ev.hash_files('notes/*.txt', 'kitchen.py', root=HERE),
        ):
            for note in ('1', '1', '2'):
                (HERE / 'notes/a.txt').write_text(f'{len(calls) // 2} {note}')
                ev.sweep(remote, cases=cases, watch=watch, metric=metric)
        assert len(calls) == 6, calls
        """,
    )
    repo.write("notes/a.txt", "")
    repo.python("check.py")
    [page] = (repo.root / "results").glob("*-season-side-by-side.md")
    assert "salt" in page.read_text()


def test_the_class_form_and_its_command_line(repo):
    repo.write("orders.csv", "name,dish,size,expected\na,soup,small,SOUP\nb,pie,large,PIE\n")
    repo.write("prompts/chef.md", "Shout.")
    repo.write(
        "order_eval.py",
        """
        from dataclasses import dataclass
        import oryxeval as ev
        from pydantic import BaseModel
        from pydantic_evals import Dataset
        from pydantic_evals.evaluators import Evaluator

        class Order(BaseModel):
            dish: str
            size: str = 'small'

        @dataclass
        class CalledOut(Evaluator):
            def evaluate(self, ctx):
                return ctx.output['call'] == ctx.expected_output

        class OrderEval(ev.TaskEval):
            '''Is the order called out to the kitchen?'''

            dataset = Dataset(name='orders', cases=list(ev.load_cases('orders.csv', inputs=Order)),
                              evaluators=[CalledOut()])
            metric = ev.Metric('called out', 'CalledOut')
            guardrail = ev.Metric('mix-ups', 'mixed_up', higher_is_better=False, budget=0.05)
            slices = ('size',)

            prompt_version = ev.Parameter(default='quiet')
            model_id = ev.Parameter(default='tiny')

            def code_version(self):
                return ev.hash_files('prompts/*.md')

            async def case(self, inputs):
                loud = self.prompt_version == 'loud'
                return {'call': inputs.dish.upper() if loud else self.model_id, 'mixed_up': False}

        if __name__ == '__main__':
            ev.cli(OrderEval)
        """,
    )
    flags = "--prompt-version quiet --prompt-version loud --repeats 3 --concurrency 2 --yes"
    done = repo.python("order_eval.py", *flags.split(), "--csv", "--side-by-side")
    assert "(6/6)" in done.stdout
    assert sorted(path.suffix for path in (repo.root / "results").iterdir()) == [".csv", ".md"]
    counted = repo.query("SELECT eval, arm, count(*) AS n FROM results GROUP BY ALL ORDER BY arm")
    assert [tuple(row.values()) for row in counted] == [
        ("OrderEval", "loud", 6),
        ("OrderEval", "quiet", 6),
    ]


@pytest.fixture
def dataset(tmp_path):
    rows = (
        {"id": f"soup_{n:02}", "input": {"order": f"Soup, table {n}"}, "expected": {"kind": "soup"}}
        for n in range(30)
    )
    (tmp_path / "orders.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return str(tmp_path / "orders.jsonl")


@system(name="waiter", version="1")
def waiter(case):
    return {"kind": "soup" if "soup" in case["order"].lower() else "pie"}


def lines(result):
    return [
        " ".join(map(str, (m.metric, m.estimate, m.interval, m.n_observed, m.n_missing)))
        for m in result.metrics
    ]


ALL_RIGHT = "1.0 lower=0.8842966917779722 upper=1.0 30 0"


def test_evaluate_a_system(dataset):
    evaluators = [ExactMatch(criterion="right_kind", field="kind")]
    result = evaluate(system=waiter, dataset=dataset, evaluators=evaluators)
    assert (lines(result), result.gate) == ([f"right_kind {ALL_RIGHT}"], None)

    def peeking(case):
        return case["expected"]

    result = evaluate(system=peeking, dataset=dataset, evaluators=evaluators)
    assert lines(result) == ["right_kind None lower=0.0 upper=1.0 0 30"]


def test_evaluate_an_object_with_every_ready_made_evaluator(dataset):
    class Kitchen:
        def take(self, case):
            return {"kind": current_case().id[:4]}

        __call__ = take

    model = TestModel(custom_output_args={"pass": True, "score": 1, "reason": "it is"})
    evaluators = [
        Contains(criterion="holds", field="kind"),
        Regex(criterion="word", field="kind", pattern="^[a-z]+$"),
        JsonSchema(criterion="shape", schema={"required": ["kind"]}),
        RubricJudge(criterion="food", rubric="It is food.", model=model),
    ]
    kitchen = Kitchen()
    result = evaluate(
        system=system(kitchen.take, version="v2"), dataset=dataset, evaluators=evaluators
    )
    assert lines(result) == [f"{name} {ALL_RIGHT}" for name in ("holds", "word", "shape", "food")]
    result = evaluate(
        system=system(kitchen, version="v2"), dataset=dataset, evaluators=evaluators[:1]
    )
    assert lines(result) == [f"holds {ALL_RIGHT}"]


def test_evaluate_with_an_evaluator_of_ones_own(dataset):
    @evaluator(criterion="on_menu", reads=("output",))
    def on_menu(case):
        return case.output["kind"] in {"soup", "pie"}

    result = evaluate(system=waiter, dataset=dataset, evaluators=[on_menu])
    assert lines(result) == [f"on_menu {ALL_RIGHT}"]


def test_evaluate_under_a_policy(dataset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rules = """
        version: 1
        confidence_level: 0.95
        block_on: [FAIL, INSUFFICIENT_EVIDENCE, MANUAL_REVIEW]
        rules:
          - {id: floor, metric: right_kind, min: 0.80}
          - {id: high-bar, metric: right_kind, min: 0.95}
    """
    (tmp_path / "release.yaml").write_text(textwrap.dedent(rules))
    result = evaluate(
        system=waiter,
        dataset=dataset,
        evaluators=[ExactMatch(criterion="right_kind", field="kind")],
        policy="release.yaml",
    )
    states = [(decision.rule_id, decision.state) for decision in result.gate.decisions]
    assert states == [("floor", "PASS"), ("high-bar", "INSUFFICIENT_EVIDENCE")]
    assert result.gate.exit_code == 3
    assert "high-bar" in str(result.gate)
