"""Spans, token use and recorded metrics, collected through pydantic-evals' public API."""

from collections.abc import Awaitable
from functools import cache
from typing import Any

from opentelemetry import trace
from pydantic import TypeAdapter
from pydantic_evals import Case, CaseLifecycle, Dataset
from pydantic_evals.evaluators import EvaluatorContext
from pydantic_evals.otel import SpanNode, SpanTree

from oryxstore.values import to_json

_SPANS = TypeAdapter(list[SpanNode])


@cache
def _start_tracing() -> None:
    """Trace in memory. Tracing that the program set up may export, so it is left as it is."""
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        from opentelemetry.sdk.trace import TracerProvider
        from pydantic_ai import Agent

        trace.set_tracer_provider(TracerProvider())
        if not Agent._instrument_default:  # there is no public way to ask
            Agent.instrument_all()


async def observe(work: Awaitable[None]) -> tuple[dict[str, float], dict[str, Any], str]:
    """Await `work` as a pydantic-evals task. Gives its metrics, its attributes and its trace."""
    _start_tracing()
    seen: list[EvaluatorContext[Any, Any, Any]] = []

    async def task(_: object) -> None:
        await work

    await _one_case().evaluate(
        task, progress=False, metadata=None, lifecycle=lambda case: _Keep(case, seen)
    )
    context = seen[0]
    try:
        spans = _SPANS.dump_python(list(context.span_tree), mode="json")
    except Exception:  # the program's own provider cannot record; the output still stands
        spans = []
    return context.metrics, context.attributes, to_json(spans)


def span_tree(stored: str) -> SpanTree:
    tree = SpanTree()
    tree.add_spans(_SPANS.validate_json(stored))
    return tree


@cache
def _one_case() -> Dataset[Any, Any, Any]:
    return Dataset(name="oryx", cases=[Case(name="call", inputs=None)])


class _Keep(CaseLifecycle[Any, Any, Any]):
    def __init__(self, case: Case[Any, Any, Any], seen: list[Any]) -> None:
        super().__init__(case)
        self._seen = seen

    async def prepare_context(
        self, ctx: EvaluatorContext[Any, Any, Any]
    ) -> EvaluatorContext[Any, Any, Any]:
        self._seen.append(ctx)
        return ctx
