"""What a diff adds, and leaves out, when a side was imported."""

from collections.abc import Iterator

from oryxeval.history.imported import scored_apart
from oryxeval.history.pairing import Pair
from oryxeval.history.sides import Side
from oryxeval.history.types import ArmDiff
from oryxeval.verdict.numbers import count, some


def note_imports(entry: ArmDiff, sides: tuple[Side, Side], pair: Pair) -> None:
    """Say how the sides were paired. No changes are listed, as an import names no files."""
    entry["changes"] = None
    entry["notes"] += _notes(sides, pair)
    score = entry["metrics"][0]["column"] if entry["metrics"] else None
    if pair.is_across_tools and score and (cases := scored_apart(*pair.sides(), score)):
        entry["alarms"].append(
            f"The two tools gave the same output a different {score!r} in "
            f"{count(len(cases), 'case')} ({some(cases)}), so the gap may come from their scorers."
        )


def _notes(sides: tuple[Side, Side], pair: Pair) -> Iterator[str]:
    for side, measured in zip(sides, (pair.before, pair.after), strict=True):
        if measured.is_imported:
            yield f"{side.label} is imported from {measured.run.imported}."
    if pair.unshared:
        yield (
            f"Only one side has a score named {some(pair.unshared)}. If the other has it under "
            "another name, import that again with --rename OLD=NEW."
        )
    if pair.is_across_tools and pair.counts["paired"]:
        yield "Cases are paired by their inputs and scores by their names, whatever gave them."
