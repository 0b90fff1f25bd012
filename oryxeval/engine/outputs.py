"""A finished try as a record for the store."""

import math
from typing import Any

from oryxeval.engine.attempt import Attempt
from oryxeval.engine.plan import Slot, score_key
from oryxeval.engine.scorer import Scorer
from oryxeval.requests.versions import versions_json
from oryxstore.records import Output, Score, new_id, now
from oryxstore.values import to_json

Texts = tuple[str, str | None]


def as_output(slot: Slot, attempt: Attempt) -> Output:
    value, shape = attempt.value or (None, None)
    return Output(
        new_id(),
        slot.arm.scope,
        slot.key,
        attempt.reads,
        now(),
        attempt.duration,
        value,
        shape,
        attributes=attempt.attributes,
        artifacts=attempt.artifacts,
        trace=attempt.trace,
        services=attempt.services,
        voids=slot.arm.voided or None,
        frames=attempt.failure and attempt.failure.frames,
        **_shared_fields(attempt),
    )


def as_score(scorer: Scorer, attempt: Attempt, slot: Slot, texts: Texts | None) -> Score:
    """`texts` are the results and the reasons. One try may give those of many slots."""
    output = slot.output
    assert output is not None
    results, reasons = texts or (None, None)
    key = score_key(output, slot.item, scorer, slot.baseline_output)
    return Score(
        new_id(),
        output.scope,
        key,
        attempt.reads,
        now(),
        attempt.duration,
        output.id,
        scorer.key,
        scorer.label,
        results,
        reasons,
        against=slot.against if scorer.needs_baseline else None,
        **_shared_fields(attempt),
    )


def _shared_fields(attempt: Attempt) -> dict[str, Any]:
    """Those that outputs and scores both have. Most tries leave them empty."""
    fields: dict[str, Any] = {"named": attempt.named}
    if attempt.failure:
        fields["error"] = attempt.failure.message
    if attempt.metrics:
        finite = {name: n for name, n in attempt.metrics.items() if math.isfinite(n)}
        fields["metrics"] = to_json(finite)
    if attempt.requests:
        made = attempt.requests.requests
        fields["requests"] = tuple(request.id for request in made)
        fields["models"] = versions_json(made)
    return fields
