"""The page's scales, labels and patches, which need no browser."""

import difflib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oryxeval.history.patches import FileDiff
from oryxeval.render.html.arms import arm_styles
from oryxeval.render.html.axes import gap_axis, value_axis
from oryxeval.render.html.patches import file_patches


@given(st.lists(st.floats(-1e15, 1e15), max_size=4), st.sampled_from([value_axis, gap_axis]))
def test_an_axis_holds_its_values_under_distinct_labels(values, make):
    axis = make([{"value": value, "low": None, "high": None} for value in values], "number")
    assert all(0 <= axis.at(value) <= 100 for value in values)
    assert 2 <= len({tick.label for tick in axis.ticks}) == len(axis.ticks) <= 6


LINES = st.lists(st.text("-+@ ab/", max_size=6), max_size=6)


@given(LINES, LINES)
def test_a_patch_gives_back_both_sides_whatever_its_lines_look_like(old, new):
    lines = tuple(difflib.unified_diff(old, new, "a/p.md", "b/p.md", n=9, lineterm=""))
    files = [FileDiff("p.md", lines)] * (old != new) + [FileDiff("big is binary")]
    *changed, note = file_patches([("arm", files)])
    assert (note.title, note.lines) == ("big is binary", [])
    assert [patch.title for patch in changed] == ["p.md"] * (old != new)
    for patch in changed:
        for side, own in ((old, "removed"), (new, "added")):
            kept = (line.pieces for line in patch.lines if line.kind in ("kept", own))
            assert ["".join(text for text, _ in pieces) for pieces in kept] == side


@pytest.mark.parametrize(
    "labels",
    [
        {"a=1, b=x": "a=1, b=x", "a=2, b=x": "a=2, b=x"},
        {
            "model=openai:gpt-4o-2024-08-06, top_k=5": "gpt-4o-2024-08-06 · top_k=5",
            "model=openai:gpt-4o-2024-11-20, top_k=5": "gpt-4o-2024-11-20 · top_k=5",
        },
        {
            "model=openai:gpt-4o-2024-08-06, cot=True": "openai:gpt-4o · cot=True",
            "model=azure:gpt-4o-2024-08-06, cot=True": "azure:gpt-4o · cot=True",
        },
        {"model=llama3:8b, prompt=terse@main": "llama3:8b · terse@main"},
    ],
)
def test_long_names_lose_only_what_does_not_tell_arms_apart(labels):
    assert {name: style.label for name, style in arm_styles(labels).items()} == labels
