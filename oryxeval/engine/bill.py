"""The bill: what a sweep will reuse, what it will pay for, and why."""

from typing import TypedDict


class ArmBill(TypedDict):
    name: str
    cached: int
    new: int
    rescored: int
    judge_calls: int
    rechecked: int
    """How many stored calls were run again on their recorded replies, and found unchanged."""
    replays: bool
    """Its new calls may find their requests in the store, and so cost less than estimated."""
    reasons: list[str]
    advice: list[str]
    """How to stop it running again on every sweep."""
    scoring_reasons: list[str]
    cost: float | None


class Bill(TypedDict):
    eval: str
    cases: int
    all_cases: int
    """More than `cases` if only some were picked."""
    held_out: int
    repeats: int
    arms: list[ArmBill]
    cached: int
    new: int
    rescored: int
    judge_calls: int
    cost: float | None
    early_stop: bool
