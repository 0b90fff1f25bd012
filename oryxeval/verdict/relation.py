"""Is it better, or worse? The verdict, `assert_passes`, gates and `oryx diff` all ask here."""

from oryxeval.verdict.types import State, StoredEstimate


def relation(gap: StoredEstimate, higher_is_better: bool, margin: float = 0.0) -> State:
    """Whether a gap's whole interval lies on the good or on the bad side of a gain of `margin`.

    A negative margin is a loss: with −0.02, "better" means surely not two points worse.
    """
    low, high = gap["low"], gap["high"]
    if low is None or high is None:
        return "not measured"
    least, most = (low, high) if higher_is_better else (-high, -low)
    return "better" if least > margin else "worse" if most < margin else "inside noise"
