"""A finished try as a record for the store."""

from oryxeval.engine.attempt import Attempt
from oryxeval.engine.plan import Slot, score_key
from oryxeval.engine.scorer import Scorer
from oryxeval.requests.versions import versions_json
from oryxstore.records import Output, Score, new_id, now
from oryxstore.values import to_json


def as_output(slot: Slot, attempt: Attempt) -> Output:
    value, shape = attempt.value or (None, None)
    requests, models = _requests(attempt)
    return Output(
        id=new_id(),
        scope=slot.arm.scope,
        key=slot.key,
        reads=attempt.reads,
        created=now(),
        duration=attempt.duration,
        value=value,
        shape=shape,
        error=attempt.failure and attempt.failure.message,
        metrics=_metrics(attempt),
        attributes=attempt.attributes,
        artifacts=attempt.artifacts,
        trace=attempt.trace,
        named=attempt.named,
        requests=requests,
        models=models,
        services=attempt.services,
        frames=attempt.failure and attempt.failure.frames,
        voids=slot.arm.voided or None,
    )


def as_score(slot: Slot, output: Output, scorer: Scorer, attempt: Attempt) -> Score:
    results, reasons = attempt.value or (None, None)
    requests, models = _requests(attempt)
    return Score(
        id=new_id(),
        scope=output.scope,
        key=score_key(output, slot.item, scorer, slot.baseline_output),
        reads=attempt.reads,
        created=now(),
        duration=attempt.duration,
        output=output.id,
        scorer=scorer.key,
        label=scorer.label,
        results=results,
        reasons=reasons,
        error=attempt.failure and attempt.failure.message,
        metrics=_metrics(attempt),
        named=attempt.named,
        requests=requests,
        models=models,
        against=slot.against if scorer.needs_baseline else None,
    )


def _requests(attempt: Attempt) -> tuple[tuple[int, ...] | None, str | None]:
    if attempt.requests is None:
        return None, None
    made = attempt.requests.requests
    return tuple(request.id for request in made), versions_json(made)


def _metrics(attempt: Attempt) -> str | None:
    if not attempt.metrics:
        return None
    return to_json({name: n for name, n in attempt.metrics.items() if abs(n) < float("inf")})
