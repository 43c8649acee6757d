"""The ways to run a graph, each of which must agree with the NumPy executor."""

import sys
import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from unittest import mock

from samediff import SameDiff
from samediff.compiler import pipeline
from samediff.compiler.machine.codegen import object_files
from samediff.passes import rewrites, simplify
from samediff.passes.expand import expand
from samediff.runtime import compiling, library
from samediff.runtime.native_executor import NativeExecutor
from samediff.runtime.numpy_executor import NumpyExecutor
from tests.targets import AARCH64, TARGETS, WIDE

# The passes of `pipeline` that a program is right without.
OPTIONAL_PASSES = [
    "join_epilogues",
    "shorten_steps",
    "defer_alarms",
    "follow_operands",
    "put_reads_first",
    "form_sweeps",
    "remove_copies",
    "jam_stages",
    "follow_sweeps",
]
# With these in place of the compiler's thresholds, a small graph is treated as a large one is:
# it gets regions, threads, several tiles, swapped buffers, segments and work moved out of loops.
LOW_THRESHOLDS = {
    "LEAST_WORK": 20,
    "TASK_WORK": 20,
    "FIRST_LEVEL_CACHE": 64,
    "_LARGEST_IN_SCRATCH": 2048,
    "_LEAST_BALANCED_WORK": 200,
    "_WORK_FOR_A_CALL": 10,
    "_LEAST_SPLIT_WORK": 10,
    "_NARROWEST_CUT_ROW": 2,
    "_SHORTEST_PIECE": 4,
    "_SHORTEST_OWNED_ROW": 2,
    "_SMALLEST_SWAPPED": 8,
    "_SMALLEST_LONE_COPY": 20,
    "_LARGEST_ON_STACK": 16,
    "_LONGEST_FUNCTION": 6,
    "_SEGMENT": 3,
    "_FEWEST_STEPS": 2,
    "_SMALLEST_PRODUCT": 4,
    "_MOST_ELEMENTS": 16,
    "_LEAST_REUSE": 1,
    "_LEAST_OVERLAPPED_WORK": 1,
    "_SHORTEST_BLOCK": 4,
    "_LEAST_STEP_WORK": 1,
    "_LEAST_NARROW_STEP_WORK": 1,
    "_LEAST_SWEPT_WORK": 1,
    "_MOST_SWEPT_WORK": 2000,
}
_REWRITES = [name for name in rewrites.__all__ if name != "rules_for"]


@contextmanager
def executor_for(script, way):
    """`way` is "[eager ]HOW[ without PASS]", where "eager" stands for `LOW_THRESHOLDS`.

    HOW is a key of `ON_NUMPY`, "aarch64", or a target, which may follow "checked ".
    """
    how, _, left_out = way.removeprefix("eager ").partition(" without ")
    settings = LOW_THRESHOLDS if way.startswith("eager ") else {}
    with ExitStack() as patches:
        # The cache's key says nothing of thresholds and passes.
        patches.enter_context(mock.patch.object(library, "cached", lambda key, build: build()))
        for name, value in settings.items():
            for module in _modules_with(name):
                patches.enter_context(mock.patch.object(module, name, value))
        if left_out:
            patches.enter_context(mock.patch.object(pipeline, left_out, lambda *_: None))
        with compiling.undisturbed():
            executor = _OTHERS.get(how, partial(_native, how))(script)
        yield executor


@cache
def _modules_with(name):
    packages = ("samediff.compiler.", "samediff.passes.")
    found = [m for key, m in sys.modules.items() if key.startswith(packages) and name in vars(m)]
    assert found, f"the compiler has no {name}"
    return found


def _native(how, script):
    target = (TARGETS | {"wide": WIDE}).get(how.removeprefix("checked "), TARGETS["host"])
    return NativeExecutor(script.plan, replace(target, checked=how.startswith("checked ")))


def _aarch64(script):
    """Its code cannot run here, so the plan that it was compiled from runs on NumPy."""
    plan = simplify.simplify(script.plan)
    assert all(object_files(pipeline.llvm_texts(plan, AARCH64, 2), AARCH64))
    return NumpyExecutor(plan)


def _simplified(script):
    return NumpyExecutor(simplify.simplify(script.plan))


def _rewritten_by(module, script):
    def own_rules(op):
        return [rule for rule in rewrites.rules_for(op) if rule.__module__.endswith(f".{module}")]

    with mock.patch.object(simplify, "rules_for", own_rules):
        return _simplified(script)


def _with_fixed_sizes(script):
    return NumpyExecutor(expand(script.function.request, script.shapes))


def _saved_and_loaded(script):
    request = script.function.request
    with tempfile.TemporaryDirectory() as folder:
        script.sd.save(Path(folder, "graph"))
        loaded = SameDiff.load(Path(folder, "graph"), backend="numpy")
    inputs, outputs = ([x.name for x in xs] for xs in (request.inputs, request.outputs))
    updates = {x.name: y.name for x, y in request.updates.items()}
    return loaded.function(inputs, outputs, updates).executor_for(script.shapes)


ON_NUMPY = {
    "simplified": _simplified,
    **{f"only {module}": partial(_rewritten_by, module) for module in _REWRITES},
    "fixed sizes": _with_fixed_sizes,
    "saved": _saved_and_loaded,
}
_OTHERS = ON_NUMPY | {"aarch64": _aarch64}
