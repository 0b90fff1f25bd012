"""The words that mean yes or no in a cell, in lower case.

Each kind of cell takes its own set. Where only yes or no can be meant, any usual spelling will do.
A score may also be a category, such as the answer "f", so fewer words count there.
"""

TRUE_OR_FALSE = {"true": True, "false": False}
YES_OR_NO = TRUE_OR_FALSE | {"yes": True, "no": False}
_Y_OR_N = {"y": True, "n": False}
_PASS_OR_FAIL = {"pass": True, "fail": False}
_ANY_SPELLING = {
    **YES_OR_NO,
    **_Y_OR_N,
    **dict.fromkeys(("t", "on", "1", "1.0"), True),
    **dict.fromkeys(("f", "off", "0", "0.0"), False),
}

FLAG_WORDS = _ANY_SPELLING | {"x": True}
"""For `holdout` and `synthetic` in a case file."""

LABEL_WORDS = _ANY_SPELLING | _PASS_OR_FAIL
"""For a person's label. A cross is left out: it means yes to some people and no to others."""

SCORE_WORDS = YES_OR_NO | _Y_OR_N | _PASS_OR_FAIL
"""For a column that a metric reads."""

IMPORTED_SCORE_WORDS = (
    YES_OR_NO
    | _PASS_OR_FAIL
    | {"passed": True, "failed": False, "correct": True, "incorrect": False}
)
"""For a score in an imported table."""
