"""The page that compares two versions: what `oryx diff --patch` finds, and the cases behind it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

from oryxeval.history.commits import commit_of
from oryxeval.history.diff import Differ
from oryxeval.history.pairing import AFTER, BEFORE, Pair, joint_table, spec_of
from oryxeval.history.results import Measured
from oryxeval.history.sides import Resolver
from oryxeval.history.types import ArmDiff, Diff, Origin
from oryxeval.render import history_diff, phrases
from oryxeval.render.history import heading
from oryxeval.render.html.arms import ArmStyle, arm_styles
from oryxeval.render.html.cases import ArmColumn, CaseFilter, CaseList
from oryxeval.render.html.headline import diff_headline, entry_summary
from oryxeval.render.html.page import HtmlFile, only_eval, render
from oryxeval.render.html.patches import file_patches
from oryxeval.render.html.series import series_up_to
from oryxeval.verdict.judge import judge
from oryxeval.verdict.metric import Spec
from oryxeval.verdict.types import Reading, Slice, Verdict
from oryxstore.errors import InputError
from oryxstore.records import Run
from oryxstore.store import Store

_SIDES = {BEFORE: ArmStyle(BEFORE, "arm-0"), AFTER: ArmStyle(AFTER, "arm-1")}


class _ComparedArm(NamedTuple):
    entry: ArmDiff
    pair: Pair

    @property
    def name(self) -> str:
        return self.pair.after.name

    @property
    def spec(self) -> Spec:
        return spec_of(self.pair.before, self.pair.after)


def diff_page(store: Store, words: Sequence[str], eval: str | None) -> HtmlFile:
    with Resolver(store) as resolver:
        differ = Differ(store, *resolver.sides(words), with_patch=True)
        found = differ.diff(eval)
    name = only_eval({entry["eval"] for entry in found["arms"]})
    compared = _compared_arms(store, found, words)
    first, slices = compared[0], {arm.name: _slices(arm) for arm in compared}
    styles = arm_styles(entry["arm"] or "" for entry in found["arms"])
    readings = [*first.entry["metrics"], *first.entry["guardrails"]]
    after = first.pair.after
    added = _added_arms(store, found, after.run)
    commit = found["after"]["commit"] or commit_of(store, after.run)
    latest = [_measured(store, entry["after"]) for entry in found["arms"] if entry["after"]]
    latest += [arm.pair.after for arm in added]
    latest.sort(key=lambda measured: measured.name != after.name)
    pieces = render(
        store,
        "diff.html",
        _case_list(store, [*compared, *added], styles, readings, slices),
        series_up_to(store, latest, commit, next(iter(readings), None)),
        styles,
        name=name,
        headline=diff_headline(found),
        sliced=any(slices.values()),
        diff=found,
        sides=_SIDES,
        slices_by_arm=slices,
        patches=file_patches((arm, files) for (_, arm), files in differ.edits.items()),
        wording=history_diff,
        entry_summary=entry_summary,
        heading=heading,
        entry_sections=_entry_sections,
    )
    return HtmlFile(f"{name}-{first.pair.before.run.id[:8]}-{after.run.id[:8]}", pieces)


def _compared_arms(store: Store, found: Diff, words: Sequence[str]) -> list[_ComparedArm]:
    """The changed arms with results on both sides, or else the unchanged ones."""
    both = [(e, e["before"], e["after"]) for e in found["arms"] if e["before"] and e["after"]]
    if not both:
        notes = " ".join(note for entry in found["arms"] for note in entry["notes"])
        why = notes or "No arm has results on both sides."
        raise InputError(f"{why} `oryx diff {' '.join(words)} --run` measures what is missing.")
    compared = []
    for entry, *origins in [each for each in both if each[0]["status"] != "identical"] or both:
        before, after = (_measured(store, origin) for origin in origins)
        compared.append(_ComparedArm(entry, Pair(store, before, after, spec_of(before, after))))
    return compared


def _measured(store: Store, origin: Origin) -> Measured:
    run = store.run(origin["run"])
    return Measured(run, next(arm for arm in run.arms if arm.name == origin["arm"]))


def _added_arms(store: Store, found: Diff, later: Run) -> list[_ComparedArm]:
    """The arms that only the later side has, each paired with itself."""
    added = {entry["arm"]: entry for entry in found["arms"] if entry["status"] == "added"}
    results = [Measured(later, arm) for arm in later.arms if arm.name in added]
    return [_ComparedArm(added[m.name], Pair(store, m, m, spec_of(m, m))) for m in results]


def _case_list(
    store: Store,
    compared: Sequence[_ComparedArm],
    styles: Mapping[str, ArmStyle],
    readings: Sequence[Reading],
    slices: Mapping[str, list[Slice]],
) -> CaseList:
    sides = [_columns(arm, styles[arm.name].label) for arm in compared]
    # An unchanged or new arm has one name for both of its sides, and so one column.
    pairs = {(own[0].name, own[-1].name): a.pair for own, a in zip(sides, compared, strict=True)}
    rows, table = joint_table(store, pairs, paired_only=False)
    columns = {column: rows[column.name] for own in sides for column in own}
    reported = [item for own in slices.values() for item in own]
    return CaseList(columns, table, compared[0].spec, readings, _filters(compared), reported)


def _columns(arm: _ComparedArm, label: str) -> list[ArmColumn]:
    def column(side: str, hue: str, measured: Measured) -> ArmColumn:
        name, shown = f"{arm.name} {side}", f"{label} · {side}"
        return ArmColumn(name, shown, hue, arm.name, measured.run.id[:8])

    if arm.entry["status"] == "identical":
        return [column("unchanged", _SIDES[BEFORE].hue, arm.pair.after)]
    if arm.entry["status"] == "added":
        return [column("new", _SIDES[AFTER].hue, arm.pair.after)]
    results = (arm.pair.before, arm.pair.after)
    return [column(*style, result) for style, result in zip(_SIDES.values(), results, strict=True)]


def _filters(compared: Sequence[_ComparedArm]) -> list[CaseFilter]:
    """The "Better" and "Worse" filters. None is empty, since "Worse 0" would read as all clear."""
    kept: dict[tuple[str, str], dict[str | None, set[str]]] = {}
    for arm in compared:
        entry = arm.entry
        if entry["status"] != "compared":
            continue
        primary = entry["metrics"][0]["label"] if entry["metrics"] else ""
        flips = {
            ("better", f"Better on {primary}"): entry["better"],
            ("worse", f"Worse on {primary}"): entry["worse"],
        }
        for rail in arm.pair.spec.guardrails:
            if not rail.is_function:
                flips[f"worse:{rail.label}", f"Worse on {rail.label}"] = arm.pair.flips(rail)[1]
        for names, own in flips.items():
            if own:
                kept.setdefault(names, {})[arm.name] = {flip["case"] for flip in own}
    return [CaseFilter(*names, cases) for names, cases in kept.items()]


def _slices(arm: _ComparedArm) -> list[Slice]:
    spec, entry = arm.spec, arm.entry
    if not (spec.slices and spec.complete and entry["metrics"]) or entry["status"] == "identical":
        return []
    rows = arm.pair.rows
    columns = tuple(filter(rows.columns.__contains__, spec.slices))
    return judge(rows.columns.table, replace(rows.spec, slices=columns))["slices"]


def _entry_sections(entry: ArmDiff) -> Iterator[tuple[Reading, str, bool]]:
    primary, others = next(iter(entry["metrics"]), None), entry["metrics"][1:]
    roles = {"primary": primary, "guardrails": entry["guardrails"], "others": others}
    return phrases.sections(cast(Verdict, {**roles, "baseline": BEFORE}))
