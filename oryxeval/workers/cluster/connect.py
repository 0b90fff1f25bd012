"""Where a sweep first needs Dask, which is optional and slow to import."""

from contextlib import AbstractAsyncContextManager
from importlib.util import find_spec

from oryxeval.engine.attempt import Runtime
from oryxeval.engine.plan import Plan
from oryxstore.errors import InputError


def connect(plan: Plan, runtime: Runtime) -> AbstractAsyncContextManager[object]:
    """The cluster of `executor=`, as the engine's `Cluster`."""
    if find_spec("distributed") is None:
        raise InputError("Running on a cluster needs Dask: install oryx with its dask extra.")
    from oryxeval.workers.cluster.checks import WorkerCheck

    check = WorkerCheck(plan)  # first, since it notes whether the user's script imported Dask
    from oryxeval.workers.cluster.calls import on_dask

    return on_dask(plan, check, runtime)
