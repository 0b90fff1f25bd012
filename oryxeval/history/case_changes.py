"""Which cases one version of an eval has that a later one removed, edited or held out."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from oryxeval.history.types import Fate, LostCase, LostCases
from oryxeval.verdict.numbers import count, some
from oryxstore.keys import digest
from oryxstore.records import Case

CASES_SHOWN = 8

Lost = dict[str, tuple[Fate, str]]
"""By name, what became of each such case, and its `case_id`."""


def case_id(case: Case) -> str:
    """Equal for cases with the same inputs, expected value and metadata."""
    return digest(case.key, case.truth).hex()[:16]


def lost_cases(old: Collection[Case], new: Iterable[Case], held_out: Iterable[str]) -> Lost:
    """The cases of `old` that `new` lacks, or has in another form.

    `held_out` are the names of the later version's held-out cases.
    """
    now, old_keys = {case.key: case for case in new}, {case.key for case in old}
    fates: dict[str, Fate] = dict.fromkeys(held_out, "held out")
    fates |= {case.name: "inputs" for key, case in now.items() if key not in old_keys}
    lost: Lost = {}
    for case in old:
        if (later := now.get(case.key)) is None:
            lost[case.name] = fates.get(case.name, "removed"), case_id(case)
        elif later.truth != case.truth:
            fate: Fate = "metadata" if later.expected == case.expected else "expected"
            lost[case.name] = fate, case_id(case)
    return lost


def by_fate(lost: Lost, passed: Mapping[str, bool]) -> LostCases:
    """Sort lost cases into removed, edited and held out.

    `passed` says, by `case_id`, whether a case passed before.
    """
    cases = [LostCase(case=n, what=fate, passed=passed.get(id)) for n, (fate, id) in lost.items()]
    return LostCases(
        removed=[case for case in cases if case["what"] == "removed"],
        edited=[case for case in cases if case["what"] not in ("removed", "held out")],
        held_out=[case for case in cases if case["what"] == "held out"],
    )


def case_changes(lost: LostCases) -> Iterator[tuple[str, str]]:
    """A heading and a line for the cases that were removed, edited or newly held out."""
    kinds = {"removed": lost["removed"], "edited": lost["edited"], "held out": lost["held_out"]}
    for kind, cases in kinds.items():
        if cases:
            known = [case["passed"] for case in cases if case["passed"] is not None]
            passed = f", {sum(known):,} of which passed before" if len(known) == len(cases) else ""
            names = some([case["case"] for case in cases], CASES_SHOWN)
            yield kind, f"{count(len(cases), 'case')}{passed}: {names}"
