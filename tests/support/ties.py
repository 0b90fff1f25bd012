"""A search for the tie that is most often called a gap, by exact sums over every outcome."""

import math
from itertools import combinations

import numpy as np
from scipy.optimize import minimize
from scipy.special import gammaln

from oryxeval.stats.gaps import outcomes, outside_noise


def worst_tie(cases, steps, alpha, *, room=60_000, supports=12, starts=8, on_grid=True):
    """The highest error rate found, and the chance of each gap in the tie that has it.

    Where all outcomes on the grid fit in `room`, the search is over all ties. Otherwise it is over
    ties on a few values at a time, and over ties in which few cases differ between the arms.
    """
    random = np.random.default_rng([cases, steps])
    found = [
        climb(values / steps, counts, steps if on_grid else None, alpha, random, starts)
        for values, counts in families(cases, steps, room, supports, random)
    ]
    return max(found, key=lambda pair: pair[0])


def families(cases, steps, room, supports, random):
    moves = np.array([step for step in range(-steps, steps + 1) if step])
    kinds = max(k for k in range(3, 2 * steps + 2) if math.comb(cases + k - 1, k - 1) <= room)
    counts = outcomes(cases, kinds)
    if kinds > len(moves):
        yield np.append(moves, 0), counts
        return
    # Every hard tie seen so far has a full collapse in it, so each sample of values has one.
    others = np.append(moves[1:], 0)
    if math.comb(len(others), kinds - 1) <= supports:
        chosen = list(combinations(others, kinds - 1))
    else:
        chosen = [random.choice(others, kinds - 1, replace=False) for _ in range(supports)]
        chosen += [np.arange(low, low + kinds - 1) for low in range(min(4, steps + 3 - kinds))]
    for values in chosen:
        if max(values) > 0:
            yield np.array([-steps, *values]), counts
    for small in {1, steps // 2, steps - 1} - {0}:
        yield np.array([-steps, -small, small, steps, 0]), outcomes(cases, 5, 28)


def climb(values, counts, steps, alpha, random, starts):
    called = counts[outside_noise(values, counts, steps, alpha)]
    cases = counts[0].sum()
    ways = gammaln(cases + 1) - gammaln(called + 1).sum(axis=1)

    def loss(chances):
        each = np.exp(ways + called @ np.log(chances / chances.sum())) / alpha
        return -each.sum(), cases * each.sum() / chances.sum() - each @ called / chances

    def tied(chances):
        up, down = chances @ np.maximum(values, 0), chances @ np.maximum(-values, 0)
        chances = np.where(values < 0, chances * up / down, chances)
        return chances / chances.sum()

    # The error rate has many peaks, so the climbs start from the best of many random ties.
    draws = random.dirichlet(np.full(len(values), 0.4), 10 * starts) + 1e-4
    draws[::2, values == 0] += cases / 8
    tops = sorted(map(tied, draws), key=lambda chances: loss(chances)[0])[: 2 * starts : 2]
    rules = {"type": "eq", "fun": lambda chances: [chances.sum() - 1, chances @ values]}
    options = {"jac": True, "method": "SLSQP", "bounds": [(1e-8, 1)] * len(values), "tol": 1e-4}
    tops += [tied(minimize(loss, top, constraints=rules, **options).x) for top in tops]
    best = min(tops, key=lambda chances: loss(chances)[0])
    tie = {round(float(v), 2): round(float(p), 3) for v, p in zip(values, best, strict=True)}
    return -loss(best)[0] * alpha, {gap: chance for gap, chance in tie.items() if chance}
