"""How far rounding can move each result, found by running NumPy with noise in every operation.

No fixed tolerance suits random graphs: one cancels, and another compares two nearly equal numbers.
"""

from collections import defaultdict, deque
from functools import partial
from unittest import mock

import numpy as np

from samediff.graph.dtypes import finfo, is_half, is_inexact
from samediff.ops.linalg.lapack import Substitution
from samediff.ops.primitives.elementwise import Elementwise
from samediff.ops.primitives.indexing import Scatter
from samediff.ops.primitives.movement import OverlapAdd
from samediff.ops.primitives.reduction import Contract, Extreme, Prod, Recurrence, RunningSum, Sum
from samediff.runtime import numpy_executor
from samediff.runtime.evaluation import evaluate

_EXACT = ("cast", "ceil", "complex", "floor", "imag", "negative", "real", "rint", "trunc", "where")
# These are exact too, but for the sign of a zero.
_CHOOSING = ("maximum", "minimum", "sign")
_ULPS = 4
_PLAIN_RUNS = 32
_MIRRORED_RUNS = 16


def noisy_outcomes(run):
    """What `run` gives, time after time, with other noise in the NumPy executor.

    Noise may move a value only one way, since the quiet run has rounding errors of its own. A
    distance counts both ways, but not one that rounding to half precision hides. So the last runs
    mirror what the noise did to each value that is about to be rounded so.
    """
    for seed in range(_PLAIN_RUNS):
        yield _run_with(run, partial(_noisy, np.random.default_rng(seed)))
    unrounded = defaultdict(list)
    _run_with(run, partial(_recording, unrounded))
    for seed in range(_MIRRORED_RUNS):
        quiet = defaultdict(deque, {op: deque(values) for op, values in unrounded.items()})
        yield _run_with(run, partial(_mirrored, quiet, np.random.default_rng(seed)))


def _run_with(run, evaluator):
    with mock.patch.object(numpy_executor, "evaluate", evaluator):
        return run()


def _noisy(rng, op, arrays, sizes):
    results = evaluate(op, arrays, sizes)
    y = results[0]
    if not is_inexact(y.dtype) or is_half(y.dtype) or op.op_name in _EXACT:
        return results
    error = _rounding_error(op, arrays, sizes, y)
    return results if error is None else [_disturbed(y, error, rng)]


def _recording(unrounded, op, arrays, sizes):
    if op.op_name == "cast" and is_half(op.output.dtype) and arrays[0].dtype.kind == "f":
        unrounded[op].append(arrays[0])
    return evaluate(op, arrays, sizes)


def _mirrored(quiet, rng, op, arrays, sizes):
    if quiet[op] and (x := quiet[op].popleft()).shape == arrays[0].shape:
        shift = arrays[0] - x
        arrays = [np.where(np.isfinite(shift), x - shift, arrays[0])]
    return _noisy(rng, op, arrays, sizes)


def _rounding_error(op, arrays, sizes, y):
    """A typical error of each element of `y`; None if the op only moves data."""
    limits, mode = finfo(y.dtype), getattr(op, "mode", None)
    is_choice = isinstance(op, Extreme) or op.op_name in _CHOOSING or mode in _CHOOSING
    if is_choice and (op.op_name, y.dtype.kind) != ("sign", "c"):
        return np.zeros(y.shape)
    if isinstance(op, Elementwise | Prod):
        factors = arrays[0].size / max(y.size, 1) if isinstance(op, Prod) else 0
        size = np.where(np.isfinite(y), abs(y), 0) + limits.tiny * (y != 0)
        return (_ULPS + np.sqrt(factors)) * limits.eps * size
    if isinstance(op, Substitution):
        largest = np.where(np.isfinite(y), abs(y), 0).max(-2, keepdims=True, initial=0)
        error = (_ULPS + np.sqrt(y.shape[-2])) * limits.eps * largest
        return np.where(np.isfinite(y), error, np.inf)
    if isinstance(op, Sum | Contract | RunningSum | Recurrence | OverlapAdd) or (
        isinstance(op, Scatter) and mode == "add"
    ):

        def applied_to(change):
            changed = [change(x).astype(x.dtype) if is_inexact(x.dtype) else x for x in arrays]
            return evaluate(op, changed, sizes)[0].real

        size = applied_to(lambda x: np.where(np.isfinite(x), abs(x), 0))
        return (
            (_ULPS + np.sqrt(applied_to(np.ones_like)))
            * limits.eps
            * (size + limits.tiny * (size != 0))
        )
    return None


def _disturbed(y, error, rng):
    def part(x):
        # Equal inputs round alike, so some of the noise is common to all elements.
        moved = x + error * (rng.uniform(-1, 1) + rng.uniform(-1, 1, x.shape))
        # Where finite terms overflow, their order decides among the infinities and NaN.
        moved = np.where(np.isinf(error), rng.choice([np.inf, -np.inf, np.nan], x.shape), moved)
        return np.where(moved == 0, rng.choice([0.0, -0.0], x.shape), moved)

    if y.dtype.kind != "c":
        return part(y).astype(y.dtype)
    z = np.empty_like(y)
    z.real, z.imag = part(y.real), part(y.imag)
    # Complex arithmetic has no agreed results beyond the finite numbers.
    return np.where(np.isfinite(y), z, rng.choice([0, 1, np.nan], y.shape)).astype(y.dtype)


def distance(a, b):
    """0 where two arrays agree, NaN included; infinite where just one is not finite."""
    if not is_inexact(a.dtype):
        return np.where(a == b, 0, np.maximum(abs(a.astype(float) - b.astype(float)), 1))
    wide = complex if a.dtype.kind == "c" else float
    with np.errstate(all="ignore"):
        gap = np.asarray(abs(a.astype(wide) - b.astype(wide)))
        odd = np.isnan(gap)
        a, b = a[odd], b[odd]
        gap[odd] = np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.inf)
    return gap
