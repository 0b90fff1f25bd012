"""`oryxeval.evaluators`, through oryx and through pydantic-evals."""

import datetime
import enum
import http.server
import json
import re
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, field_validator
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_evals import Case, Dataset
from support.tally import Tally

import oryxeval as ev
from oryxeval.evaluators import Contains, ExactMatch, JsonSchema, Regex, RubricJudge, evaluator


class Colour(enum.Enum):
    RED = "red"


class Parcel(BaseModel):
    colour: Colour
    kilos: int


def score(check, output, expected=None):
    result = check(SimpleNamespace(output=output, expected_output=expected))
    return getattr(result, "value", result)


def echo(value):
    return value


def rows(*inputs):
    return [{"id": f"r{n}", "input": value} for n, value in enumerate(inputs)]


PARCEL = Parcel(colour="red", kilos=2)
OBJECT = {"type": "object", "required": ["kilos"], "properties": {"kilos": {"type": "integer"}}}


@pytest.mark.parametrize(
    ("kind", "options", "output", "expected", "result"),
    [
        (ExactMatch, {}, "red\n", "red", True),
        (ExactMatch, {"strip": False}, "red\n", "red", False),
        (ExactMatch, {}, "Red", "red", False),
        (ExactMatch, {"casefold": True}, "STRASSE", "straße", True),
        (ExactMatch, {}, {"a": [True]}, {"a": [1]}, False),
        (ExactMatch, {}, PARCEL, {"kilos": 2.0, "colour": "red"}, True),
        (ExactMatch, {}, "red", None, {}),
        (ExactMatch, {"any_of": True, "casefold": True}, "NYC ", ["New York", "nyc"], True),
        (ExactMatch, {"any_of": True}, "York", ["New York", "NYC"], False),
        (ExactMatch, {"any_of": True}, "York", "New York", False),
        (ExactMatch, {"any_of": True}, "NYC", "NYC", True),
        (ExactMatch, {"any_of": True}, [1, 2], [[2, 1], [1, 2]], True),
        (ExactMatch, {"any_of": True}, True, [0, 1], False),
        (ExactMatch, {"any_of": True}, "red", [], {}),
        (ExactMatch, {}, "NYC", ["New York", "NYC"], False),
        (Contains, {"any_of": True}, "It is NYC.", ["New York", "NYC"], True),
        (Contains, {"any_of": True}, "None, in Rome.", ["NYC", "", " ", None], False),
        (Contains, {"any_of": True, "value": ["fig", "plum"]}, ["pear", "plum"], None, True),
        (Contains, {}, "It is NYC.", ["New York", "NYC"], False),
        (ExactMatch, {"field": "colour"}, PARCEL, "red", True),
        (ExactMatch, {"field": "colour"}, PARCEL, {"colour": "blue"}, False),
        (ExactMatch, {"field": "a"}, {}, {"a": None}, False),
        (ExactMatch, {"field": "title"}, "text has a title method", {"title": "x"}, False),
        (
            ExactMatch,
            {"field": "a.1.b", "expected_field": "c"},
            {"a": [0, {"b": 5}]},
            {"c": 5},
            True,
        ),
        (ExactMatch, {"field": "a.b"}, {"a.b": 1}, {"a": {"b": 1}}, True),
        (Contains, {}, "two red parcels", "red", True),
        (Contains, {}, "two red parcels", ["red", "three"], False),
        (Contains, {}, ["bored"], "red", False),
        (Contains, {}, "anything", "", {}),
        (Contains, {"value": 12}, "it weighs 12 kg", None, True),
        (
            Contains,
            {"value": "RED", "casefold": True, "field": "tags"},
            {"tags": ["Red"]},
            None,
            True,
        ),
        (Contains, {}, {"red": 1}, "red", False),
        (Regex, {"pattern": r"\d+ kg"}, "about 12 kg", None, True),
        (Regex, {"pattern": re.compile("KG", re.I)}, "12 kg", None, True),
        (Regex, {"pattern": "sorry", "pass_if": "no_match"}, "so sorry", None, False),
        (Regex, {"pattern": "sorry", "pass_if": "no_match"}, None, None, False),
        (Regex, {"pattern": "sorry", "pass_if": "no_match", "field": "x"}, {}, None, False),
        (JsonSchema, {"schema": OBJECT}, PARCEL, None, True),
        (JsonSchema, {"schema": OBJECT}, '{"kilos": 2}', None, True),
        (JsonSchema, {"schema": OBJECT}, '{"kilos": "2"}', None, False),
        (JsonSchema, {"schema": {"required": ["kilos"]}}, "Sure! Here it is", None, False),
        (JsonSchema, {"schema": {"type": "number"}}, "NaN", None, False),
        (JsonSchema, {"schema": {"enum": ["12", "x"]}, "field": "a"}, {"a": "12"}, None, True),
        (JsonSchema, {"schema": Parcel}, '{"colour": "green", "kilos": 1}', None, False),
    ],
)
def test_checks(kind, options, output, expected, result):
    found = score(kind(criterion="c", **options), output, expected)
    assert (found, type(found)) == (result, type(result))


JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 2) | st.text("ab", max_size=2),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text("ab", max_size=1), inner),
    max_leaves=4,
)


@given(JSON, JSON)
def test_an_exact_match_is_equal_json(one, other):
    check = ExactMatch(criterion="c", field="v")
    same = json.dumps(one, sort_keys=True) == json.dumps(other, sort_keys=True)
    assert score(check, {"v": one}, {"v": other}) is same
    assert score(check, {"v": one}, {"v": one}) is True


def test_a_field_that_the_expected_value_lacks_is_a_scoring_error():
    cases = [{"id": "a", "input": {"label": "x"}, "expected": {"label": "x"}}]
    result = ev.evaluate(echo, cases, [ExactMatch(criterion="same", field="lable")])
    assert "no field 'lable'" in result.df.score_error[0]
    assert result.metrics[0].estimate is None


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ExactMatch(criterion=""), "name of its column"),
        (lambda: ExactMatch(criterion="c", field=["a"]), "field= takes a name"),
        (lambda: Contains(criterion="c", value=""), "every output"),
        (lambda: Regex(criterion="c", pattern="("), "pattern is not valid"),
        (lambda: Regex(criterion="c", pattern="a", pass_if="never"), "no_match"),
        (lambda: JsonSchema(criterion="c", schema={"type": "obj"}), r"wrong at \$.type"),
        (lambda: JsonSchema(criterion="c", schema={"$ref": "#/$defs/x"}), "not within the schema"),
        (lambda: JsonSchema(criterion="c", schema="absent.json"), "cannot read"),
        (lambda: RubricJudge(criterion="c", model="test"), "either rubric="),
        (lambda: RubricJudge(criterion="c", model=None, rubric="r"), "name the judge"),
        (lambda: evaluator(criterion="c")(lambda output, expected: 1), r"\(case\).*case.output"),
        (lambda: evaluator(reads=("outputs",))(echo), "a case has id"),
        (lambda: evaluator(value_type="score")(echo), "needs score_range"),
        (lambda: evaluator(score_range=(0, 1))(echo), "goes with value_type"),
        (lambda: evaluator("polite"), "goes on a function"),
    ],
)
def test_bad_declarations_are_refused_at_once(make, message):
    with pytest.raises(ev.OryxError, match=message):
        make()


def test_a_remote_reference_is_refused_and_never_fetched():
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        try:
            with pytest.raises(ev.OryxError, match="nothing is ever fetched"):
                JsonSchema(criterion="c", schema={"items": {"$ref": f"{address}/part.json"}})
            # No keyword leads here, so only checking an output comes upon this one.
            hidden = {"$ref": "#/extra", "extra": {"$ref": f"{address}/part.json"}}
            result = ev.evaluate(echo, rows([1]), [JsonSchema(criterion="c", schema=hidden)])
        finally:
            server.shutdown()
    assert "Unresolvable" in result.df.score_error[0]
    assert asked == []


def test_scores_must_lie_in_their_range():
    @evaluator(value_type="score", score_range=(1, 5))
    async def stars(case):
        return {"low": 1, "numpy": np.float32(4), "high": 9, "flag": True, "none": None}[
            case.output
        ]

    result = ev.evaluate(echo, rows("low", "numpy", "high", "flag", "none"), [stars])
    errors = result.df.set_index("output").score_error.dropna()
    assert sorted(errors.index) == ["flag", "high"]
    assert "outside 1 to 5" in errors["high"]
    [metric] = result.metrics
    assert (metric.metric, metric.estimate, metric.n_observed) == ("stars", 2.5, 2)
    assert 1 <= metric.interval.lower < 2.5 < metric.interval.upper <= 5


def test_an_evaluator_is_given_the_conversation():
    def chat(text):
        return [{"role": "user", "content": text}, {"role": "assistant", "content": "hello"}]

    @evaluator(reads="conversation")
    def replied(case):
        return [turn.kind for turn in case.conversation] == ["user", "assistant"]

    assert ev.evaluate(chat, rows("hi"), [replied]).metrics[0].value == 1


def test_a_binary_evaluator_may_not_return_something_merely_truthy():
    result = ev.evaluate(echo, rows("no"), [evaluator(criterion="said")(lambda case: case.output)])
    assert "returned str, not True or False" in result.df.score_error[0]


def test_an_evaluator_is_keyed_by_what_it_reaches():
    allowed, seen = {"a"}, []

    @evaluator
    def known(case):
        seen.append(case.output)
        return case.output in allowed

    def run():
        return ev.evaluate(echo, rows("a", "b"), [known]).metrics[0].estimate

    assert (run(), run(), len(seen)) == (0.5, 0.5, 2)
    allowed.add("b")
    assert (run(), len(seen)) == (1.0, 4)


def test_a_changed_setting_scores_again():
    def run(**options):
        check = Regex(criterion="c", pattern="a", **options)
        return ev.evaluate(echo, rows("a"), [check]).metrics[0].estimate

    assert [run(), run(pass_if="no_match"), run()] == [1.0, 0.0, 1.0]


def judge_model(prompts):
    def reply(messages, info):
        prompts.append(str(messages[-1].parts[-1].content))
        verdict = {"pass": "Lisbon" in prompts[-1], "score": 1, "reason": "looked for a city"}
        return ModelResponse([ToolCallPart(info.output_tools[0].name, verdict)])

    return FunctionModel(reply)


def test_the_judge_sees_one_field_and_is_paid_once_for_a_rubric(tmp_path):
    prompts, rubric = Tally(), tmp_path / "rubric.md"
    model = judge_model(prompts)
    cases = rows({"reply": "Lisbon", "notes": "private"}, {"reply": "somewhere"})

    def run(text):
        rubric.write_text(text)
        options = {"field": "reply", "include_input": False, "rubric_file": rubric}
        return ev.evaluate(echo, cases, [RubricJudge(criterion="city", model=model, **options)])

    df = run("Names a city.").df
    assert list(df.city) == [True, False]
    assert set(df.city_reason) == {"looked for a city"}
    assert df.judge_input_tokens.min() > 0
    assert "private" not in "".join(prompts)
    run("Names a city.")
    assert len(prompts) == 2
    run("Names a capital.")
    assert len(prompts) == 4
    assert "capital" in prompts[-1]


def test_they_work_in_a_dataset_under_both_runners():
    dataset = Dataset(
        name="places",
        cases=[Case(name="a", inputs="Lisbon", expected_output="Lisbon")],
        evaluators=[
            ExactMatch(criterion="same"),
            Contains(criterion="has", value="Porto"),
            JsonSchema(criterion="json", schema=OBJECT),
            RubricJudge(criterion="city", model=judge_model([]), rubric="Names a city."),
            evaluator(criterion="own")(lambda case: case.input == case.expected),
        ],
    )
    wanted = {"same": True, "has": False, "json": False, "city": True, "own": True}
    [case] = dataset.evaluate_sync(echo, progress=False).cases
    assert {name: result.value for name, result in case.assertions.items()} == wanted
    row = ev.sweep(echo, dataset=dataset).df.iloc[0]
    assert {name: row[name] for name in wanted} == wanted
    assert row.json_reason.startswith("not JSON")


def test_checks_keep_the_keys_that_their_stored_scores_have():
    checks = [ExactMatch(criterion="e"), Contains(criterion="c")]
    assert ev.evaluate(echo, rows("x"), checks)._stored.run.scorers == {
        "e": "36ccd703f2b27decffb69b2ba732e75f",
        "c": "a58da9982f27e6348aaedb7e3de58f74",
    }
    either = [ExactMatch(criterion="e", any_of=True)]
    assert ev.evaluate(echo, rows("x"), either)._stored.run.scorers["e"][:8] != "36ccd703"


class Booking(BaseModel):
    day: datetime.date
    seats: int

    @field_validator("seats")
    @classmethod
    def some(cls, seats):
        assert seats > 0
        return seats


def test_an_output_fits_a_model_only_if_the_model_accepts_it():
    given = [("2026-01-01", 1), ("next Tuesday", 1), ("2026-01-01", 0)]
    cases = [{"input": json.dumps({"day": day, "seats": seats})} for day, seats in given]
    table = ev.sweep(
        echo, cases=cases, evaluators=[JsonSchema(criterion="fits", schema=Booking)]
    ).df
    assert list(table["fits"]) == [True, False, False]
    assert table["fits_reason"][1].startswith("$.day: ")
