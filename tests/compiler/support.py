"""Small graphs, taken through the compiler as far as a test needs."""

import numpy as np
from numpy.testing import assert_allclose

from samediff import SameDiff
from samediff.compiler.pipeline import scheduled_program
from samediff.compiler.steps import nested_steps
from samediff.compiler.target import Target
from samediff.ops.primitives.control import nested_ops
from samediff.passes.expand import expand
from samediff.passes.simplify import simplify

# Decisions are tested for one processor, whichever runs the tests.
AVX2 = Target(frozenset({"sse2", "avx2", "fma"}))


def function_of(build, shapes, backend="native", dtype="float32"):
    """`build(sd, *placeholders)` gives the outputs, or a dict of updates."""
    sd = SameDiff(backend)
    inputs = [sd.placeholder(f"x{i}", dtype, shape) for i, shape in enumerate(shapes)]
    built = build(sd, *inputs)
    if isinstance(built, dict):
        return sd.function(inputs, [], built)
    return sd.function(inputs, list(built) if isinstance(built, tuple | list) else [built])


def plan_of(build, *shapes, dtype="float32"):
    request = function_of(build, shapes, dtype=dtype).request
    return simplify(expand(request, [(None,) * len(shape) for shape in shapes]))


def op_names(build, *shapes, dtype="float32"):
    return [op.op_name for op in nested_ops(plan_of(build, *shapes, dtype=dtype).ops)]


def program_of(build, *shapes, threads=2):
    return scheduled_program(plan_of(build, *shapes), AVX2, threads)


def steps_of(program, kind):
    return [step for step in nested_steps(program.all_steps) if isinstance(step, kind)]


def assert_executors_agree(build, *shapes, dtype="float64"):
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(shape).astype(dtype) for shape in shapes]
    got, want = (function_of(build, shapes, b, dtype)(*arrays) for b in ("native", "numpy"))
    for a, b in zip(got, want, strict=True):
        assert_allclose(a, b, rtol=1e-10, atol=1e-10 * np.abs(b).max(initial=1))
