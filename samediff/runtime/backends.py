"""The executors by name."""

from collections.abc import Callable

from samediff.passes.plan import Plan
from samediff.runtime.function import Executor
from samediff.runtime.numpy_executor import NumpyExecutor


def _native(plan: Plan) -> Executor:
    # It would slow the import down, so it waits for the first compilation.
    from samediff.runtime.native_executor import NativeExecutor

    return NativeExecutor(plan)


BACKENDS: dict[str, Callable[[Plan], Executor]] = {"native": _native, "numpy": NumpyExecutor}
