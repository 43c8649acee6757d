"""The native executor: a plan compiled to one built-in function."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from samediff.compiler.llvm.library.interpreter import ENTRY, Context
from samediff.compiler.machine.linking import Loaded
from samediff.compiler.target import Target, host
from samediff.graph.dtypes import as_dtype
from samediff.passes.listing import listing
from samediff.passes.plan import Plan
from samediff.passes.simplify import simplify
from samediff.runtime import compiling
from samediff.runtime.callbacks import Callbacks
from samediff.runtime.function import Run
from samediff.runtime.library import (
    compiled,
    imports_of,
    library,
    loading_meanwhile,
    pool_size,
    python_function,
)

_ONE_ARGUMENT = 8  # METH_O
_NEW_FROM_DESCR = 94  # The place of PyArray_NewFromDescr in NumPy's table of C functions.


class NativeExecutor:
    def __init__(self, plan: Plan, target: Target | None = None) -> None:
        self.plan, self.target = simplify(plan), target or host()
        self.run = _load(self.plan, self.target, careful=False)


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class _Binding(np.ndarray):
    """The record that `Context` describes. It keeps alive all that its fields point to."""

    holds: Any
    free_workspace: Callable[[int], None]

    def __del__(self, field: int = Context.WORKSPACE) -> None:
        """At exit it may run after the module's names are gone, hence the default."""
        if self[field]:
            self.free_workspace(int(self[field]))


def _load(plan: Plan, target: Target, careful: bool) -> Run:
    threads = pool_size()
    description = f"{threads} threads, careful: {careful}\n{listing(plan)}"

    def generate() -> list[str]:
        with loading_meanwhile():
            from samediff.compiler.pipeline import llvm_texts  # A hit need not load the compiler.

            return llvm_texts(plan, target, threads, careful)

    load_careful = cache(lambda: _load(plan, target, careful=True))
    with compiling.lock:
        files = compiled(description, target, generate)
        return bind(plan, files, Callbacks(plan), lambda feeds: load_careful()(feeds))


def bind(
    plan: Plan,
    files: list[bytes],
    callbacks: Callable[[int, int], None],
    retry: Run,
    imports: dict[str, int] | None = None,
) -> Run:
    """Load a plan's object code as a built-in function."""
    shared = library()
    loaded = Loaded(files, [ENTRY], imports_of(files) | (imports or {}))
    header = {
        Context.ARRAY_TYPE: id(np.ndarray),
        Context.NEW_ARRAY: _numpy_function(_NEW_FROM_DESCR),
        Context.COMPUTE: id(callbacks),
        Context.RETRY: id(retry),
        Context.POOL: shared.pool,
        Context.WORKSPACE: 0,
    }
    dtypes = [id(as_dtype(x.dtype)) for x in (*plan.outputs, *plan.inputs)]
    arrays = [x.value for x in plan.stored if x.value is not None]
    fields = [*(header[field] for field in Context), *dtypes, *(a.ctypes.data for a in arrays)]
    binding = _Binding(len(fields), np.int64)
    binding[:] = fields
    definition = _MethodDefinition(b"compiled", loaded[ENTRY], _ONE_ARGUMENT, None)
    binding.holds = loaded, definition, callbacks, retry, arrays
    binding.free_workspace = shared.free_workspace
    new = python_function(
        "PyCFunction_NewEx", ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    )
    run: Run = new(ctypes.addressof(definition), binding, None)
    return run


@cache
def _numpy_function(place: int) -> int:
    capsule = np._core._multiarray_umath._ARRAY_API  # type: ignore[attr-defined]
    pointer = python_function(
        "PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
    )
    return ctypes.c_size_t.from_address(pointer(capsule, None) + 8 * place).value
