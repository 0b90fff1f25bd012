"""How often is a verdict wrong? Prints the tables of docs/statistics.md.

    python tests/benchmarks/simulate.py [--scale 0.2] [PART ...]

The parts are ties, power, missing, functions, judges, stopping, many_arms and bisect.
Each trial draws a per-case table with a known truth and judges it through the public API.
"""

import argparse
import contextlib
import io
import math
import os
import tempfile
import zlib
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import stats

import oryxeval as ev
from oryxeval.render.tables import markdown_table
from oryxeval.stats.gaps import gap_interval
from oryxeval.stats.intervals import Confidence, mean_interval
from oryxeval.verdict.judge import judge
from oryxeval.verdict.metric import Spec
from oryxeval.verdict.stopping import EarlyStop

SIZES = (5, 10, 22, 50, 200, 1000)
SCORE = ev.Metric("score", "y")
RELIABLE = ev.Metric("reliable", "y", repeats=ev.pass_all(3))
LATENCY = ev.Metric("latency", "y", higher_is_better=False)


def table(values, lost=None, **columns):
    """From an array of arms × cases × repeats."""
    arm, case, _ = np.indices(values.shape).reshape(3, -1)
    errors = {} if lost is None else {"error": lost.ravel()}
    rest = {name: column.ravel() for name, column in columns.items()}
    return {"arm": arm, "case_name": case, "y": values.ravel(), **errors, **rest}


def passes(random, rates, cases, repeats, correlation=0.3):
    """Independent arms. A case's repeats share a pass rate, which varies as `correlation` says."""
    rates, size = np.array(rates)[:, None, None], 1 / correlation - 1
    chance = random.beta(rates * size, (1 - rates) * size, (len(rates), cases, 1))
    return random.random((len(rates), cases, repeats)) < chance


class Tie(NamedTuple):
    name: str
    draw: object
    level: float | None
    """The first arm's true value, where its measured rows are a fair sample."""
    baseline: int | None = None
    metric: ev.Metric = SCORE
    fair: bool = True
    """Whether the measured gaps are a fair sample, so that their intervals can cover zero."""


def equal(rates, repeats, correlation=0.3, missing=0.0):
    def draw(random, cases):
        values = passes(random, rates, cases, repeats, correlation)
        return table(values, random.random(values.shape) < missing if missing else None)

    return draw


def losing(outcome):
    def draw(random, cases):
        values = passes(random, [0.7, 0.7], cases, 3)
        lost = (values == outcome) & (random.random(values.shape) < 0.3)
        lost[0] = False
        return table(values, lost)

    return draw


def losing_opposites(random, cases):
    """One arm loses failures, and the other as many passes."""
    values = passes(random, [0.5, 0.5], cases, 3)
    unwanted = values == np.array([False, True])[:, None, None]
    return table(values, unwanted & (random.random(values.shape) < 0.3))


def gamblers(random, cases):
    """Four arms gain a little on a steady fifth, and each collapses on cases of its own."""
    values = np.repeat(random.random((5, cases, 1)) < 0.8, 5, axis=2)
    values[0] = np.arange(5) < 4
    return table(values)


def lopsided(random, cases):
    """One arm gains ten points on 90% of cases, and collapses on the rest."""
    steady = random.random((cases, 10)) < 0.9
    gambler = np.broadcast_to(random.random((cases, 1)) < 0.9, steady.shape)
    return table(np.array([steady, gambler]))


def lopsided_scores(random, cases):
    steady = random.normal(4.5, 0.1, (cases, 3))
    gambler = random.normal(5, 0.1, (cases, 3)) * (random.random((cases, 1)) < 0.9)
    return table(np.array([steady, gambler]))


def latencies(random, cases):
    """Equal means, but one arm is usually quicker and has a longer tail."""
    shape = np.array([1.0, 0.25])[:, None, None]
    return table(random.lognormal(-(shape**2) / 2, shape, (2, cases, 1)))


TIES = [
    Tie("2 arms at 50%, 1 repeat", equal([0.5] * 2, 1), 0.5),
    Tie("2 arms at 70%, 3 repeats", equal([0.7] * 2, 3), 0.7),
    Tie("2 arms at 95%, 10 alike repeats", equal([0.95] * 2, 10, 0.9), 0.95),
    Tie("lopsided tie, 10 repeats", lopsided, 0.9),
    Tie("20% of calls fail at random", equal([0.7] * 2, 3, missing=0.2), 0.7),
    Tie("one arm loses 30% of its failures", losing(False), 0.7, fair=False),
    Tie("one arm loses 30% of its passes", losing(True), 0.7, fair=False),
    Tie("each loses as many, of opposite outcomes", losing_opposites, None, fair=False),
    Tie("pass^3 on 5 repeats", equal([0.7] * 2, 5), None, metric=RELIABLE),
    Tie("4 lopsided arms with a baseline", gamblers, 0.8, baseline=0),
    Tie("4 arms, two tied on top", equal([0.7, 0.7, 0.3, 0.3], 3), 0.7),
    Tie("8 arms", equal([0.7] * 8, 1), 0.7),
    Tie("4 arms with a baseline", equal([0.7] * 4, 3), 0.7, baseline=0),
    Tie("8 arms with a baseline", equal([0.7] * 8, 1), 0.7, baseline=0),
    Tie("lopsided scores, no range", lopsided_scores, 4.5),
    Tie("skewed latency, no range", latencies, 1.0, metric=LATENCY),
]


def seeded(*words):
    return np.random.default_rng(zlib.crc32(repr(words).encode()))


def covers(estimate, truth):
    return truth is None or estimate["low"] is None or estimate["low"] <= truth <= estimate["high"]


def claims(verdict, tied):
    """Whether a winner is named, or any tied arm is said to differ from another."""
    gaps = [x for x in verdict["primary"]["comparisons"] if {x["arm"], x["against"]} <= tied]
    return verdict["winner"] is not None or any(x["state"] in ("better", "worse") for x in gaps)


def percent(outcomes):
    return f"{100 * np.mean(outcomes):.1f}"


def show(title, header, rows):
    print(f"{title}\n\n{markdown_table(header, rows)}\n", flush=True)


def ties(scale):
    trials = int(1000 * scale)
    false_wins, coverage = [], []
    for tie in TIES:
        false_wins.append([tie.name])
        coverage.append([tie.name])
        for cases in SIZES:
            random, wrong, levels, gaps = seeded(tie.name, cases), [], [], []
            for _ in range(trials):
                result = ev.EvalResult(tie.draw(random, cases), tie.metric, baseline=tie.baseline)
                verdict = result.to_dict()
                tied = {"0", "1"} if "on top" in tie.name else set(verdict["arms"])
                wrong.append(claims(verdict, tied))
                levels.append(covers(verdict["primary"]["arms"][0], tie.level))
                shown = verdict["primary"]["comparisons"]
                gaps.append(all(covers(x, 0) for x in shown if {x["arm"], x["against"]} <= tied))
            false_wins[-1].append(percent(wrong))
            level = "–" if tie.level is None else percent(levels)
            coverage[-1].append(f"{level} / {percent(gaps) if tie.fair else '–'}")
    header = ["cases", *map(str, SIZES)]
    show(f"Ties called a win, % of {trials:,} trials a cell:", header, false_wins)
    show("Coverage, % (one arm's value / all gaps at once):", header, coverage)


def shared_difficulty(random, rates, cases, repeats):
    """As `passes`, but a case that is hard for one arm is hard for the others."""
    hardness = random.normal(0, 1, (1, cases, 1))
    luck = random.normal(0, 1, (len(rates), cases, repeats))
    return 0.5**0.5 * (hardness + luck) < stats.norm.ppf(rates)[:, None, None]


def power(scale):
    trials, rows = int(2000 * scale), []
    sizes = [(10, 3, 85, 45), (22, 1, 80, 60), (22, 3, 80, 60), (22, 10, 80, 60), (50, 3, 75, 60)]
    for cases, repeats, *rates in [*sizes, (100, 3, 70, 60), (150, 3, 68, 60)]:
        rows.append([f"{cases} × {repeats}, {rates[0]}% against {rates[1]}%"])
        for draw in (shared_difficulty, passes):
            random, found = seeded(draw.__name__, cases, repeats), []
            for _ in range(trials):
                values = draw(random, np.divide(rates, 100), cases, repeats)
                gaps = values[0].mean(axis=1) - values[1].mean(axis=1)
                error = gaps.std(ddof=1) / cases**0.5
                found.append(
                    (
                        ev.delta_ci(table(values), SCORE, 0, 1).state == "better",
                        mean_interval(gaps, (-1, 1), Confidence()).low > 0,
                        gaps.mean() > stats.t.ppf(0.975, cases - 1) * error,
                    )
                )
            rows[-1].append(" / ".join(map(percent, np.transpose(found))))
    title = f"Power, % of {trials:,} trials (oryx / padded interval alone / paired t-test):"
    show(title, ["cases × repeats", "arms share hard cases", "independent arms"], rows)


def missing(scale):
    trials, shares, row = int(1000 * scale), (0, 0.01, 0.02, 0.05, 0.1), ["gap found"]
    for share in shares:
        random, draw = seeded("missing", share), equal([0.8, 0.6], 3, missing=share)
        states = [ev.delta_ci(draw(random, 50), SCORE, 0, 1).state for _ in range(trials)]
        row.append(percent([state == "better" for state in states]))
    title = f"Power on 80% against 60% at 50 × 3 when calls fail at random, % of {trials:,} trials:"
    show(title, ["calls that fail", *(f"{share:.0%}" for share in shares)], [row])


def functions(scale):
    trials, random = int(150 * scale), seeded("functions")
    ratio = ev.Metric("ratio", lambda d: d["y"].to_numpy().sum() / d["items"].to_numpy().sum())
    median = ev.Metric("median", lambda d: np.median(d["y"].to_numpy()))

    def pooled(cases):
        items = np.tile(random.geometric(0.2, (1, cases, 1)), (2, 1, 1))
        chance = np.array([np.full((cases, 1), 0.9), random.random((cases, 1)) < 0.9])
        return table(random.binomial(items, chance), items=items)

    def skewed(cases):
        return table(random.lognormal(size=(2, cases, 1)))

    rows = []
    for name, metric, draw, truth in [
        ("pooled ratio, lopsided tie", ratio, pooled, 0.9),
        ("median latency", median, skewed, 1),
    ]:
        for cases in (22, 200):
            verdicts = [ev.EvalResult(draw(cases), metric).to_dict() for _ in range(trials)]
            wrong = [claims(verdict, {"0", "1"}) for verdict in verdicts]
            covered = [covers(verdict["primary"]["arms"][1], truth) for verdict in verdicts]
            rows.append([f"{name}, {cases} cases", percent(wrong), percent(covered)])
    show(f"Functions, % of {trials} trials:", ["", "false winner", "coverage"], rows)


def judges(scale):
    trials, rows = int(1000 * scale), []
    tpr, tnr = np.array([[0.95, 0.87], [0.70, 0.91]])[:, :, None, None]
    metric = ev.Metric("quality", "y", human="human")
    for labels in (0, 25, 100, 200):
        random, wrong, covered = seeded("judges", labels), [], []
        for _ in range(trials):
            truth = passes(random, [0.7, 0.7], 1000, 1)
            said = random.random(truth.shape) < np.where(truth, tpr, 1 - tnr)
            human = np.where(np.arange(1000)[:, None] < labels, truth, np.nan)
            verdict = ev.EvalResult(table(said, human=human), metric).to_dict()
            wrong.append(claims(verdict, {"0", "1"}))
            arm = verdict["primary"]["arms"][0]
            if corrected := arm["judge"] and arm["judge"]["corrected"]:
                covered.append(covers(corrected, 0.7))
        rows.append([labels, percent(wrong), percent(covered) if covered else "–"])
    title = f"A judge that favours one of two equal arms, 1,000 cases, % of {trials:,} trials:"
    show(title, ["labels an arm", "false winner", "corrected rate covered"], rows)


def stop_early(values, breaks, baseline):
    """The rule fed five cases at a time, as the engine feeds it. Cases come in random order."""
    arms, planned, _ = values.shape
    guardrail = ev.Metric("breaks", "breaks", higher_is_better=False, budget=0.05)
    guardrails = () if breaks is None else (guardrail,)
    spec = Spec("trial", SCORE, guardrails, baseline=baseline, planned_cases=planned)
    whole = table(values) if breaks is None else table(values, breaks=breaks)
    rule, case = EarlyStop(spec, list(map(str, range(arms))), planned), whole["case_name"]
    ran = np.zeros(len(case), bool)
    for end in range(5, planned + 1, 5):
        running = ~np.isin(whole["arm"], list(map(int, rule.dropped)))
        batch = (case >= end - 5) & (case < end) & running
        ran |= batch
        if rule.settled({name: column[batch] for name, column in whole.items()}):
            break
    return judge({name: column[ran] for name, column in whole.items()}, spec)


def saved(verdict):
    return verdict["stopping"]["calls_saved"] / (500 * len(verdict["arms"]) * verdict["repeats"])


def sweep_sorted(random, first, second):
    """A real sweep of a file whose two halves give the arms different pass rates."""
    chance = np.repeat(np.array([first, second]).T, 250, axis=1)
    marks = np.where(random.random(chance.shape) < chance, "1", "0")

    def recorded(inputs, side):
        return {"y": inputs["marks"][side] == "1"}

    file = random.random()  # the engine's order follows from the inputs, so vary them
    cases = [
        {"name": f"c{case}", "inputs": {"text": f"{file} {case}", "marks": "".join(marks[:, case])}}
        for case in range(500)
    ]
    with tempfile.TemporaryDirectory() as store, contextlib.redirect_stderr(io.StringIO()):
        os.environ["ORYX_DIR"] = store
        options = {"metric": SCORE, "early_stop": True, "confirm": False, "concurrency": 1}
        return ev.sweep(recorded, cases=cases, side=[0, 1], **options).to_dict()


def stopping(scale):
    def direct(rates, repeats=1, baseline=None, breaks=None):
        def trial(random):
            values = passes(random, rates, 500, repeats)
            broken = None if breaks is None else random.random(values.shape) < breaks
            return stop_early(values, broken, baseline)

        return trial

    def false(tied):
        return lambda verdict: claims(verdict, set(tied))

    def found(verdict):
        return verdict["winner"] == "0"

    def clean(verdict):
        return verdict["clean"]

    scenarios = [
        ("80% against 60%", 200, direct([0.8, 0.6]), "right winner", found),
        ("the same, 3 repeats", 100, direct([0.8, 0.6], 3), "right winner", found),
        ("the same, 4 arms", 100, direct([0.8, 0.6, 0.6, 0.6]), "right winner", found),
        ("the same, 0% on a 5% guardrail", 100, direct([0.8, 0.6], breaks=0), "clean", clean),
        ("the same, 5.1% on it", 150, direct([0.8, 0.6], breaks=0.051), "falsely clean", clean),
        ("tie", 400, direct([0.7, 0.7]), "false winner", false("01")),
        ("tie, 3 repeats", 150, direct([0.7, 0.7], 3), "false winner", false("01")),
        (
            "4 arms tied with a baseline",
            150,
            direct([0.7] * 4, 1, "0"),
            "false claim",
            false("0123"),
        ),
        (
            "sorted file, 80% against 60%",
            40,
            lambda random: sweep_sorted(random, [0.9, 0.7], [0.7, 0.5]),
            "right winner",
            found,
        ),
        (
            "sorted file, each arm wins a half",
            60,
            lambda random: sweep_sorted(random, [0.85, 0.55], [0.55, 0.85]),
            "false winner",
            false("01"),
        ),
    ]
    rows = []
    for name, trials, trial, outcome, happened in scenarios:
        random = seeded(name)
        verdicts = [trial(random) for _ in range(int(trials * scale))]
        savings, outcomes = (percent(list(map(each, verdicts))) for each in (saved, happened))
        rows.append([name, len(verdicts), savings, outcome, outcomes])
    show("Early stopping at 500 cases:", ["", "trials", "calls saved %", "outcome", "%"], rows)


def many_arms(scale):
    trials, rows = int(100 * scale), []
    for name, draw, rates in [
        ("two at 80%, six at 60%", passes, [0.8] * 2 + [0.6] * 6),
        ("the same, sharing hard cases", shared_difficulty, [0.8] * 2 + [0.6] * 6),
        ("80%, 70% and six at 60%", passes, [0.8, 0.7] + [0.6] * 6),
        ("all at 70%", passes, [0.7] * 8),
    ]:
        random = seeded(name)
        best = {str(arm) for arm, rate in enumerate(rates) if rate == max(rates)}
        results = []
        for _ in range(trials):
            verdict = stop_early(draw(random, rates, 500, 1), None, None)
            right = {verdict["winner"]} == best
            lost = best & set(verdict["stopping"].get("dropped", ()))
            results.append((saved(verdict), right, claims(verdict, best) and not right, bool(lost)))
        rows.append([name, *map(percent, np.transpose(results))])
    header = ["", "calls saved", "right winner", "false claim", "a best arm dropped"]
    show(f"Early stopping with 8 arms and 500 cases, % of {trials:,} trials:", header, rows)


def blamed(values):
    """The commits that a search ends between, or None. It follows `oryx bisect`, without git."""
    means, last = values.mean(axis=2), len(values) - 1

    def is_worse(before, after, claims):
        confidence = Confidence().shared_by(claims)
        return gap_interval(means[after] - means[before], 1, confidence, values.shape[2]).side < 0

    if not is_worse(0, last, 1):
        return None
    claims, fine, worse = math.ceil(math.log2(last)) + 1, [0], last
    while worse - fine[-1] > 1:
        at = (fine[-1] + worse + 1) // 2
        if is_worse(0, at, claims):
            worse = at
        else:
            fine.append(at)
    return next((start for start in fine[:0:-1] if is_worse(start, worse, claims)), 0), worse


def bisect(scale):
    trials, rows = int(1000 * scale), []
    for cases, repeats, drop in product((22, 100), (1, 3), (0, 0.15, 0.3)):
        random, results = seeded("bisect", cases, repeats, drop), []
        for culprit in random.integers(1, 33, trials):
            rates = np.where(np.arange(33) < culprit, 0.8, 0.8 - drop)
            span = blamed(shared_difficulty(random, rates, cases, repeats))
            right = bool(span and drop and span[0] < culprit <= span[1])
            exact = right and span[1] - span[0] == 1
            results.append((exact, right and not exact, not span, bool(span) and not right))
        rows.append([f"{cases} × {repeats}", f"{drop:.0%}", *map(percent, np.transpose(results))])
    header = ["cases × repeats", "drop", "its commit", "a range with it", "no drop found", "wrong"]
    show(
        f"Bisecting 32 commits, of which one drops from 80%, % of {trials:,} trials:", header, rows
    )


if __name__ == "__main__":
    every = (ties, power, missing, functions, judges, stopping, many_arms, bisect)
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of trials")
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](arguments.scale)
