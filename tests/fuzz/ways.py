"""The ways to run a graph, each of which must agree with the NumPy executor.

A way has a name. Given a script, it provides an executor for as long as its context lasts.
"""

import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

from samediff import SameDiff
from samediff.compiler import pipeline
from samediff.compiler.llvm import machine
from samediff.passes import rewrites, simplify
from samediff.passes.expand import expand
from samediff.runtime import compiling, library
from samediff.runtime.native_executor import NativeExecutor
from samediff.runtime.numpy_executor import NumpyExecutor
from tests.targets import AARCH64, TARGETS

# The passes of `pipeline` that a program is right without.
OPTIONAL_PASSES = ["join_epilogues", "follow_operands", "remove_copies", "share_tiles"]
_REWRITES = [name for name in rewrites.__all__ if name != "rules_for"]


def way(name):
    """A key of `ON_NUMPY`, "aarch64", or "[checked ]host|avx2|sse2[ without PASS]"."""
    return contextmanager(_OTHERS.get(name) or partial(_native, name))


def _native(name, script):
    name, _, left_out = name.partition(" without ")
    target = TARGETS.get(name.removeprefix("checked "), TARGETS["host"])
    with ExitStack() as patches:
        # The cache's key does not say which passes ran.
        patches.enter_context(mock.patch.object(library, "cached", lambda key, build: build()))
        if left_out:
            patches.enter_context(mock.patch.object(pipeline, left_out, lambda *_: None))
        checked = name.startswith("checked ")
        with compiling.undisturbed():
            executor = NativeExecutor(script.plan, replace(target, checked=checked))
        yield executor


def _aarch64(script):
    """Its code cannot run here, so the plan that it was compiled from runs on NumPy."""
    plan = simplify.simplify(script.plan)
    assert machine.object_code(pipeline.llvm_text(plan, AARCH64, 2), AARCH64)
    yield NumpyExecutor(plan)


def _simplified(script):
    yield NumpyExecutor(simplify.simplify(script.plan))


def _rewritten_by(module, script):
    def own_rules(op):
        return [rule for rule in rewrites.rules_for(op) if rule.__module__.endswith(f".{module}")]

    with mock.patch.object(simplify, "rules_for", own_rules):
        yield from _simplified(script)


def _with_fixed_sizes(script):
    yield NumpyExecutor(expand(script.function.request, script.shapes))


def _saved_and_loaded(script):
    request = script.function.request
    with tempfile.TemporaryDirectory() as folder:
        script.sd.save(Path(folder, "graph"))
        loaded = SameDiff.load(Path(folder, "graph"), backend="numpy")
    inputs, outputs = ([x.name for x in xs] for xs in (request.inputs, request.outputs))
    updates = {x.name: y.name for x, y in request.updates.items()}
    yield loaded.function(inputs, outputs, updates).executor_for(script.shapes)


ON_NUMPY = {
    "simplified": _simplified,
    **{f"only {module}": partial(_rewritten_by, module) for module in _REWRITES},
    "fixed sizes": _with_fixed_sizes,
    "saved": _saved_and_loaded,
}
_OTHERS = ON_NUMPY | {"aarch64": _aarch64}
