"""Made-up tables of preferences between arms that are equally good, by a judge that is not fair."""

import numpy as np

from oryxeval.verdict.compare import Contest
from oryxeval.verdict.metric import Metric, Spec
from oryxeval.verdict.rows import Rows


def table(values, orders="agree", **more):
    """From each arm's values by case and repeat. The arm "baseline" is added."""
    arms, cases, repeats = np.shape(values)

    def column(cells, for_baseline):
        cells = np.broadcast_to(np.array(cells, object), (arms, cases, repeats))
        return [*cells.ravel(), *[for_baseline] * (cases * repeats)]

    return {
        "arm": column(np.array([f"arm{n}" for n in range(arms)])[:, None, None], "baseline"),
        "case_name": np.tile(np.repeat(np.arange(cases), repeats), arms + 1),
        "liked": column(values, 0.5),
        "liked.orders": column(orders, "baseline"),
        **{name: column(cells, None) for name, cells in more.items()},
    }


def leads(rng, arms, cases, repeats):
    """How much better each output truly is than the baseline's. A case's repeats are alike."""
    quality = rng.normal(size=(arms + 1, cases, 1)) + rng.normal(size=(arms + 1, cases, repeats))
    return quality[1:] - quality[0]


def in_both_orders(rng, lead, first):
    """The judge adds `first` to whichever output comes first. Gives both answers."""
    return [lead + sign * first + rng.normal(size=lead.shape) > 0 for sign in (1, -1)]


def comparisons(columns, human=None):
    metric = Metric("liked", "liked", human=human)
    contest = Contest(Rows(columns, Spec("made up", metric)), metric)
    return contest.around(0, contest.possible_claims)


def names_a_winner(columns, human=None):
    return any(gap["state"] in ("better", "worse") for gap in comparisons(columns, human))


def position_biased(rng, cases, repeats, arms, lead=0.0):
    """Whether a winner is named from both orders, and from the arm's output first alone."""
    as_first, as_second = in_both_orders(rng, lead + leads(rng, arms, cases, repeats), first=1.5)
    both = (as_first.astype(float) + as_second) / 2
    return names_a_winner(table(both)), names_a_winner(table(as_first.astype(float)))


def fooled(rng, cases, labels, equal):
    """Whether a winner is named with labels and without, if the judge favours the arm's style."""
    lead, same = leads(rng, 1, cases, 1), rng.random((1, cases, 1)) < equal
    judged = np.where(same, 0.5, np.mean(in_both_orders(rng, lead + 1, first=1.5), axis=0))
    people = np.select([lead > 0.5, lead < -0.5], ["win", "loss"], "tie").astype(object)
    people[same | (np.cumsum(~same, axis=1) > labels)] = None
    columns = table(judged, np.where(same, "not asked", "agree"), people=people)
    return names_a_winner(columns, "people"), names_a_winner(columns)
