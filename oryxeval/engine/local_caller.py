"""Making an arm's calls in this process."""

from collections.abc import Awaitable, Collection, Iterable
from functools import partial
from inspect import isbuiltin

from oryxeval.engine.attempt import Attempt, Job, Runtime, where_to_run
from oryxeval.engine.definition import ArmDefinition, TakesParameters
from oryxeval.engine.items import Item
from oryxeval.identity import Checker, Fingerprint, Fingerprinter, sources
from oryxeval.requests.claims import Sender
from oryxstore.records import Read, Source
from oryxstore.secrets import hide_value
from oryxstore.values import encode

# Code that names none of these has nothing for pydantic-evals to collect, and is spared its cost.
OBSERVABLE = frozenset({"pydantic_ai", "pydantic_evals", "logfire", "opentelemetry"})
_STOPWATCHES = frozenset(
    {"perf_counter", "perf_counter_ns", "monotonic", "monotonic_ns", "time_ns", "default_timer"}
    | {"time", "total_seconds"}
)


class LocalCaller:
    ref: str | None = None

    def __init__(
        self, fingerprinter: Fingerprinter, arm: ArmDefinition, input_types: Collection[type]
    ) -> None:
        self._project = fingerprinter.project
        self._keywords = arm.params
        if isinstance(arm.function, TakesParameters):
            arm, self._keywords = arm.function.bind(arm), {}
        self._arm = arm
        self._checker = Checker(self._project)
        self.fingerprint = fingerprinter.of(
            arm.function, arm.params, types=input_types, watch=arm.watch, version=arm.version
        )

    def stale(self, reads: Iterable[Read]) -> list[str]:
        return self._checker.stale(reads)

    def sources(self, reads: Iterable[Read]) -> list[Source]:
        return sources(self._project, "code", self.fingerprint, list(reads))

    def open(self, runtime: Runtime, earlier: Iterable[Read], traced: bool) -> None:
        self._runtime = runtime
        self.job = Job(
            runtime.tracker.reader(self.fingerprint, earlier),
            where_to_run(self._arm.function),
            (traced or not OBSERVABLE.isdisjoint(self.fingerprint.libraries))
            and self._arm.observed,
            lambda output: hide_value(*encode(output, "output")),
            self._arm.label,
            _measures_time(self.fingerprint),
        )

    def attempt(self, item: Item, sender: Sender) -> Awaitable[Attempt]:
        self.job.reader.note_inputs(inputs := item.inputs(), item.encoded[0][0])
        work = partial(self._arm.function, inputs, **self._keywords)
        return self._runtime.attempt(work, sender, self.job)

    def close(self) -> None:
        pass


def _measures_time(code: Fingerprint) -> bool:
    found = code.found
    reached = (namespace.get(name) for (_, name), namespace in found.globals.items())
    names = found.attributes | {each.__name__ for each in reached if isbuiltin(each)}
    return not _STOPWATCHES.isdisjoint(names)
