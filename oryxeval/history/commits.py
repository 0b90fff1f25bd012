"""The commits that hold each stored run's content, by the same rule as in `log` and `diff`."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import islice

from oryxeval.history.results import Matcher, Measured, measurements
from oryxeval.history.versions import Trees
from oryxstore.git import Commit, GitError
from oryxstore.records import Run
from oryxstore.store import Store

_MOST_COMMITS = 2000

Commits = dict[tuple[str, str | None], list[str]]
"""By run id and arm name, or None for the run as a whole. The commit to show comes first."""


def commits_of(store: Store, runs: Sequence[Run] | None = None) -> Commits:
    """The commits that hold each run's content, and each arm's.

    Looks at the newest commits of all branches, and at those that the runs were made on.
    """
    runs = store.runs(verdicts=False) if runs is None else runs
    results = [measured for own in measurements(runs, picked_out=True).values() for measured in own]
    holding: dict[tuple[str, str], list[Commit]] = {}
    known: dict[str, Commit] = {}
    reachable: set[str] = set()
    with suppress(GitError), Trees(store.project) as trees:
        known = {commit.sha: commit for commit in islice(trees.git.newest_first(), _MOST_COMMITS)}
        reachable = set(known)
        for sha in filter(None, {m.arm.ref or m.run.commit for m in results} - reachable):
            with suppress(GitError):  # a teammate's commit that was never fetched
                known[sha] = trees.git.commit(sha)
        matcher = Matcher(results)
        for commit in known.values():
            for measured in matcher.belonging_to(trees.at(commit)):
                holding.setdefault(measured.id, []).append(commit)

    found: Commits = {}
    for measured in results:
        run, arm = measured
        found[measured.id] = _likeliest_first(holding.get(measured.id, ()), measured, reachable)
        made_on = arm.ref or (None if run.dirty else run.commit)
        if made_on and made_on not in known:
            found[measured.id].append(made_on)
    for run in runs:
        own_arms = [found.get((run.id, arm.name), []) for arm in run.arms if not arm.ref]
        first, *rest = own_arms or [[]]
        shared = set(first).intersection(*rest)
        found[run.id, None] = [sha for sha in first if sha in shared]
    return found


def commit_of(store: Store, run: Run) -> str | None:
    """The one commit to show for a run, if any holds its content."""
    return next(iter(commits_of(store, [run])[run.id, None]), None)


def _likeliest_first(
    commits: Collection[Commit], measured: Measured, reachable: set[str]
) -> list[str]:
    """The commit that it ran from, else the first one made after it, else the last one before.

    `commits` come newest first. Those that a rebase has left behind go last.
    """
    run, arm = measured

    def distance(commit: Commit) -> tuple[bool, ...]:
        return commit.sha != arm.ref, commit.sha not in reachable, commit.sha != run.commit

    made = run.created // 1000
    later = [commit for commit in commits if commit.time >= made]
    earlier = [commit for commit in commits if commit.time < made]
    return [commit.sha for commit in sorted([*reversed(later), *earlier], key=distance)]
