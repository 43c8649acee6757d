"""The rows of the op table, and the checks that each row gets."""

import importlib
import zlib
from collections.abc import Callable, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

from samediff import SameDiff
from samediff.graph.dtypes import is_inexact
from samediff.graph.trees import leaves
from samediff.passes.plan import Plan
from samediff.runtime.backends import BACKENDS
from samediff.runtime.function import Function

SINGLE = {np.dtype("float64"): np.float32, np.dtype("complex128"): np.complex64}


def _rng(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def normal(*shape, seed=0):
    return np.asarray(_rng(shape, seed).standard_normal(shape))


def uniform(low, high, *shape, seed=0):
    return np.asarray(_rng(low, high, shape, seed).uniform(low, high, shape))


def positive(*shape, seed=0):
    return uniform(0.5, 2.0, *shape, seed=seed)


def complex_normal(*shape, seed=0):
    return normal(*shape, seed=(seed, "re")) + 1j * normal(*shape, seed=(seed, "im"))


def integers(low, high, *shape, dtype="int64", seed=0):
    return np.asarray(_rng(low, high, shape, seed).integers(low, high, shape), dtype)


@dataclass
class Case:
    """`op(*variables, **keywords)` must agree with `reference(*inputs, **keywords)`.

    The reference is independent of samediff, and may return several arrays.
    """

    op: Callable
    reference: Callable
    inputs: Sequence = ()
    keywords: dict = field(default_factory=dict)
    # How many derivatives are compared with finite differences.
    order: int = 2
    # Whether the op works when every axis longer than 1 is open.
    open_sizes: bool = True
    label: str = ""

    def __str__(self):
        shapes = ",".join("x".join(map(str, np.shape(x))) or "scalar" for x in self.inputs)
        keywords = "".join(
            f",{key}={getattr(value, '__name__', value)}" for key, value in self.keywords.items()
        )
        return f"{self.label or self.op.__name__}({shapes}{keywords})"


def same(function, *inputs, order=2, open_sizes=True, label="", **keywords):
    """A row for NumPy code that must mean the same on variables as on arrays."""
    return Case(function, function, inputs, keywords, order, open_sizes, label)


def all_cases():
    names = sorted(path.stem for path in (Path(__file__).parent / "cases").glob("*.py"))
    modules = [importlib.import_module(f"tests.ops.cases.{name}") for name in names]
    return [case for module in modules for case in module.CASES]


@dataclass
class _Unrun:
    plan: Plan


class Built:
    """A row's graph. Its function gives the values, then the derivatives along `directions`."""

    def __init__(self, case, backend, arrays, open_sizes):
        sd = self.sd = SameDiff(backend)
        self.arrays = arrays
        self.inputs = [
            sd.placeholder(f"x{i}", a.dtype, [None if open_sizes and n > 1 else n for n in a.shape])
            for i, a in enumerate(arrays)
        ]
        with sd.graph.reentered():
            self.values = leaves(case.op(*self.inputs, **case.keywords))
        self.op_names = {op.op_name for op in sd.ops()}
        self.directions = {
            i: _like(a, i) for i, a in enumerate(arrays) if a.dtype.name[-2:] in ("64", "32", "28")
            and is_inexact(a.dtype)
        }  # fmt: skip
        with np.errstate(all="ignore"):
            expected = case.reference(*arrays, **case.keywords)
        self.expected = [np.asarray(y) for y in leaves(_tupled(expected))]
        self.derivatives = []
        smooth = [(y, want) for y, want in zip(self.values, self.expected) if is_inexact(y.dtype)]
        if case.order and smooth and self.directions:
            self._differentiate(smooth, case.order)
        self.function = sd.function(self.inputs, [*self.values, *self.derivatives])

    def _differentiate(self, outputs, order):
        # The square makes the cotangent depend on the inputs, so linear ops get second derivatives.
        cotangents = [_like(want, "cotangent").astype(y.dtype) for y, want in outputs]
        scalar = sum(
            (y * c).real.sum() + 0.1 * (y * c).real.sum() ** 2 / max(c.size, 1)
            for (y, _), c in zip(outputs, cotangents)
        )
        self.derivatives.append(scalar)
        for _ in range(order):
            gradients = self.sd.gradients(scalar, [self.inputs[i] for i in self.directions])
            for g, i in zip(gradients, self.directions):
                assert (g.dtype, g.shape) == (self.inputs[i].dtype, self.inputs[i].shape)
            scalar = sum(
                (g * v.conj()).real.sum() for g, v in zip(gradients, self.directions.values())
            )
            self.derivatives.append(scalar)

    def plan(self):
        """The expansion that a call would choose for the arrays."""
        planner = Function(self.sd.graph, self.function.request, _Unrun, single=False)
        return planner.executor_for([a.shape for a in self.arrays]).plan

    def on_each_executor(self):
        """For each executor its name, and a function for the values and the derivatives.

        They share the costly expansion.
        """
        plan = self.plan()
        for name in ("numpy", "native"):
            self.sd.graph.random_state.value[1] = 0  # The references are those of a first call.
            yield name, partial(self._run_on, BACKENDS[name](plan))

    def _run_on(self, executor, step=0.0, arrays=None):
        moved = [
            np.array(a + step * self.directions[i] if i in self.directions else a, order="C")
            for i, a in enumerate(arrays or self.arrays)
        ]
        results = executor.run(tuple(moved))
        return results[: len(self.values)], np.array(results[len(self.values) :])


def _tupled(result):
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def _like(array, seed):
    make = complex_normal if array.dtype.kind == "c" else normal
    return make(*array.shape, seed=seed).astype(array.dtype)


def assert_values(built, got, tolerance, exact_dtype):
    assert len(got) == len(built.expected)
    for y, value, want in zip(built.values, got, built.expected):
        assert value.dtype == y.dtype
        assert not exact_dtype or value.dtype == want.dtype
        assert value.shape == want.shape
        assert y.shape is not None and len(y.shape) == value.ndim
        assert all(n == m for n, m in zip(y.shape, value.shape) if isinstance(n, int))
        if not is_inexact(value.dtype):
            np.testing.assert_array_equal(value, want)
            continue
        tolerance = max(
            tolerance, 200 * float(np.finfo(value.dtype).eps) if value.itemsize > 2 else 2e-2
        )
        scale = np.abs(want[np.isfinite(want)]).max(initial=0)
        assert_allclose(value, want, rtol=tolerance, atol=tolerance * float(scale))


@contextmanager
def _noting(note):
    try:
        yield
    except Exception as error:
        error.add_note(note)
        raise


def check(case):
    """Values and inferred types on both executors, and derivatives.

    In double precision, with open sizes, each derivative must match differences of the one before.
    In single precision, with declared sizes, they must match those, with no silent float64.
    """
    exact = [np.asarray(x) for x in case.inputs]
    rounded = [a.astype(SINGLE.get(a.dtype, a.dtype)) for a in exact]
    built, step = Built(case, "numpy", exact, case.open_sizes), 1e-6
    for name, run in built.on_each_executor():
        with _noting(f"in double precision, on the {name} executor"):
            values, derivatives = run()
            assert_values(built, values, 1e-11, exact_dtype=True)
            differences = (run(step)[1] - run(-step)[1]) / (2 * step)
            noise = 1e-8 * (1 + np.abs(derivatives).max(initial=0))
            assert_allclose(derivatives[1:], differences[:-1], 1e-5, noise, equal_nan=False)
            if name == "numpy":
                precise = run(arrays=[a.astype(e.dtype) for a, e in zip(rounded, exact)])[1]
    built = Built(case, "numpy", rounded, open_sizes=False)
    assert all(
        y.dtype not in SINGLE or w.dtype in SINGLE for y, w in zip(built.values, built.expected)
    )
    for name, run in built.on_each_executor():
        with _noting(f"in single precision, on the {name} executor"):
            values, derivatives = run()
            assert_values(built, values, 1e-4, exact_dtype=case.op is case.reference)
            if built.derivatives:
                assert_allclose(derivatives, precise, 2e-3, 2e-4 * (1 + np.abs(precise).max()))
