"""The report of `oryx cases check`."""

from collections.abc import Iterator
from functools import partial

from oryxeval.cases.review import Review
from oryxeval.render.document import Block, Notes, Paragraph, Section, Table, Title
from oryxeval.render.phrases import first_few

SHOWN = 10
_first = partial(first_few, most=SHOWN)


def review_document(found: Review) -> Iterator[Block]:
    yield Title(
        f"{found['file']} · {found['cases']:,} cases · {found['holdout']:,} held out · "
        f"{found['synthetic']:,} synthetic ({found['synthetic_share']:.0%})"
    )
    yield Section("ROUTING", [Table((), [(x, "->", to) for x, to in found["routing"].items()])])
    yield from (_balance(column, counts) for column, counts in found["labels"].items())
    yield Section("DUPLICATES", [Notes(_duplicates(found) or ["none"])])
    empty = [f"!! {name}" for name in _first(found["empty_inputs"])]
    yield Section("EMPTY INPUTS", [Notes(empty or ["none"])])
    yield Section("CASES QUOTED IN A PROMPT", [Notes(_leaks(found))])
    if notes := list(_notes(found)):
        yield Section("NOTES", [Notes(notes)])


def _balance(column: str, counts: dict[str, int]) -> Section:
    total = sum(counts.values())
    rows = [(label[:60], f"{count:,}", f"{count / total:.0%}") for label, count in counts.items()]
    if len(rows) > SHOWN + 1:
        rows[SHOWN - 3 : -3] = [(f"({len(rows) - SHOWN} more)", "", "")]
    floor = Paragraph(f"Always giving the commonest label scores {rows[0][2]}.")
    return Section(f"LABELS in {column}", [Table((), rows), floor])


def _duplicates(found: Review) -> list[str]:
    leads = {True: "!! same inputs, different expected values", False: "same inputs"}
    groups = sorted(found["duplicates"], key=lambda group: not group["conflicting"])
    return _first(
        [f"{leads[group['conflicting']]}: {', '.join(_first(group['cases']))}" for group in groups]
    )


def _leaks(found: Review) -> list[str]:
    if not found["prompts"]:
        return ["not checked: no prompt file was found. Name yours with --prompts."]
    if not found["leaks"]:
        return [f"none in {', '.join(_first(found['prompts']))}"]
    lines = _first([f"!! {leak['case']} is in {leak['prompt']}" for leak in found["leaks"]])
    return [*lines, "Set holdout to true for these cases, or take them out of the prompt."]


def _notes(found: Review) -> Iterator[str]:
    if not found["scored"]:
        yield "!! every case is held out or synthetic, which leaves none for the headline figure"
    elif found["scored"] < found["cases"]:
        yield f"the headline figure rests on {found['scored']:,} cases"
    yield from found["notes"]
