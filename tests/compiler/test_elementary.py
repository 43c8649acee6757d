"""The compiler's own elementary functions, against more precise ones, on every kind of target."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache
from itertools import product

import numpy as np
import pytest
import scipy.special
from mpmath import mp

from samediff.compiler.llvm.builder import Builder
from samediff.compiler.llvm.elementary import FUNCTIONS, ULP_BOUNDS
from samediff.compiler.llvm.module import Module
from samediff.compiler.llvm.values import POINTER
from samediff.compiler.machine import codegen
from samediff.compiler.machine.linking import Loaded
from samediff.graph.dtypes import FLOAT32, FLOAT64, INT64, Array, DataType
from tests.targets import AARCH64, TARGETS

BINARY = {"power", "arctan2", "hypot"}
WIDEST = 16
SAMPLES = 20_000
HAS_LONG_DOUBLE = np.finfo(np.longdouble).nmant > 60

each_function = pytest.mark.parametrize("name", FUNCTIONS)
each_dtype = pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
each_target = pytest.mark.parametrize("target", TARGETS)


def define_loop(module: Module, name: str, dtype: DataType, lanes: Sequence[int]) -> str:
    """Add f(count, out, *operands). A scalar operand among vectors stays at its first item."""
    b, step = Builder(module, [INT64, POINTER, *(POINTER for _ in lanes)]), max(lanes)
    count, out, *operands = b.parameters
    with b.loop(0, count, step) as i:
        values = [
            b.load(x.offset(i if n == step else 0, dtype.itemsize), dtype, n, constant=True)
            for x, n in zip(operands, lanes)
        ]
        b.store(out.offset(i, dtype.itemsize), FUNCTIONS[name](*values))
    return module.define(b, f"{name}_{dtype}_{lanes[0]}_{lanes[-1]}")


@cache
def compiled(name: str, dtype: DataType, target: str, *lanes: int) -> Callable[..., Array]:
    module = Module(TARGETS[target])
    symbol = define_loop(module, name, dtype, lanes)
    library = Loaded(codegen.object_files(module.parts(), module.target), [symbol], {})

    def call(*operands: Array) -> Array:
        size = len(operands[0])
        padded = [np.resize(x.astype(dtype), size + WIDEST) for x in operands]
        out = np.empty_like(padded[0])
        signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * (1 + len(lanes)))
        signature(library[symbol])(size, *(x.ctypes.data for x in (out, *padded)))
        return out[:size]

    return call


def evaluate(name: str, target: str, *operands: Array, lanes: int = 0) -> Array:
    dtype = operands[0].dtype
    widths = [lanes or TARGETS[target].lanes(dtype)] * len(operands)
    return compiled(name, dtype, target, *widths)(*operands)


# Inputs.


def special_values(dtype: DataType) -> Array:
    info = np.finfo(dtype)
    whole = 2.0**info.nmant
    values = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 1.5, 2, 3, info.max, np.inf, np.nan]
    values += [1 - info.epsneg, 1 + info.eps, whole - 0.5, whole + 1, 2 * whole - 1, 2 * whole + 2]
    return np.array([*values, *(-float(x) for x in values)], dtype)


def landmarks(dtype: DataType) -> Array:
    """Where results overflow or vanish, or where a method changes, with their neighbours."""
    info = np.finfo(dtype)
    ends = np.log(np.array([info.max, info.tiny, info.smallest_subnormal], float))
    points = [*ends, *(ends + np.log(2)), *(ends - np.log(2)), *np.sqrt(abs(ends))]
    points += [0.5, 1, 2**0.5, 0.5**0.5, 2**0.5 - 1, 1 - 0.5**0.5, 2**17, 2**40, 2**60]
    near = np.array(points, dtype).view(f"i{dtype.itemsize}")[:, None] + np.arange(-8, 9)
    magnitudes = near.astype(f"i{dtype.itemsize}").view(dtype).ravel()
    return np.concatenate([magnitudes, -magnitudes])


def whole_range(dtype: DataType, rng: np.random.Generator, size: int) -> Array:
    info = np.finfo(dtype)
    patterns = np.frombuffer(rng.bytes(size * dtype.itemsize), dtype)
    magnitudes = [
        patterns,
        rng.uniform(0, 1.2, size),
        rng.uniform(0, 7, size),
        rng.uniform(0, info.maxexp * 0.85, size),
        2 ** rng.uniform(-12, 5, size),
        2 ** rng.uniform(-60, 62, size),
        1 + rng.uniform(-1, 1, size) * 2 ** rng.uniform(-info.nmant, 0, size),
        info.tiny * 2 ** rng.uniform(-info.nmant, 2, size),
        np.round(2 ** rng.uniform(0, 0.8 * info.nmant, size)) * (np.pi / 2),
    ]
    return np.concatenate(
        [x.astype(dtype) * rng.choice(np.int8([-1, 1]), size) for x in magnitudes]
    )


def inputs(name: str, dtype: DataType, size: int) -> list[Array]:
    rng, specials = np.random.default_rng(0), special_values(dtype)
    x = whole_range(dtype, rng, size)
    if name not in BINARY:
        return [np.concatenate([specials, landmarks(dtype), x])]
    pairs = [np.array(list(product(specials, specials))).T, (x, rng.permutation(x))]
    if name == "power":
        # Exponents that spread the results over every binade, and a little further.
        y = rng.uniform(-1.2, 1.05, len(x)) * np.finfo(dtype).maxexp / np.log2(abs(x))
        pairs += [(abs(x), y), (x, np.round(y))]
    else:
        pairs += [(x, x * rng.uniform(-3, 3, len(x)))]
    return [np.concatenate(column).astype(dtype) for column in zip(*pairs)]


# References.


def by_mpmath(name: str, x: Array) -> Array:
    """erf or erfc, in long double."""
    with mp.workprec(80):
        exact = [mp.frexp(getattr(mp, name)(v)) for v in np.nan_to_num(x).clip(-30, 30).tolist()]
        high, low, exponent = zip(*((float(m), float(m - float(m)), e) for m, e in exact))
    values = np.ldexp(np.array(high, np.longdouble) + low, np.array(exponent))
    return np.where(np.isfinite(x) & (x != 0), values, getattr(scipy.special, name)(x))


@cache
def cases(name: str, dtype: DataType) -> tuple[list[Array], Array]:
    """Operands, and results with at least 11 more bits than the dtype."""
    if dtype == FLOAT64 and not HAS_LONG_DOUBLE:
        pytest.skip("long double is no more precise than float64 here")
    is_slow = dtype == FLOAT64 and not hasattr(np, name)
    with np.errstate(all="ignore"):
        operands = inputs(name, dtype, SAMPLES // 40 if is_slow else SAMPLES)
        # C99 leaves signalling NaNs undefined.
        operands = [np.where(np.isnan(x), np.nan, x) for x in operands]
        if is_slow:
            return operands, by_mpmath(name, *operands)
        reference = getattr(np, name, None) or getattr(scipy.special, name)
        wider = np.float64 if dtype == FLOAT32 else np.longdouble
        return operands, reference(*(x.astype(wider) for x in operands))


def ulp_errors(got: Array, exact: Array) -> Array:
    """Infinite for a wrong sign or NaN. An overflow counts as the float after the largest."""
    info = np.finfo(got.dtype)
    with np.errstate(all="ignore"):
        top = np.ldexp(exact.dtype.type(1), info.maxexp)
        _, binade = np.frexp(abs(exact).clip(info.tiny, info.max))
        distance = abs(got.astype(exact.dtype).clip(-top, top) - exact.clip(-top, top))
        errors = np.ldexp(distance, info.nmant + 1 - binade)
    is_exact = (exact == 0) | np.isinf(exact)
    is_wrong = np.isnan(got) | (np.signbit(got) != np.signbit(exact)) | (is_exact & (got != exact))
    errors = np.where(is_wrong, np.inf, errors)
    return np.where(np.isnan(exact), np.where(np.isnan(got), 0, np.inf), errors)


def assert_identical(got: Array, expected: Array) -> None:
    np.testing.assert_array_equal(got, expected)
    assert (np.isnan(got) | (np.signbit(got) == np.signbit(expected))).all()


# Tests.


@each_target
@each_dtype
@each_function
def test_error_is_within_the_stated_bound(name: str, dtype: DataType, target: str) -> None:
    operands, exact = cases(name, dtype)
    got = evaluate(name, target, *operands)
    errors = ulp_errors(got, exact)
    worst = errors.argmax()
    where = f"{name}{tuple(x[worst] for x in operands)} = {got[worst]}, not {exact[worst]}"
    assert errors[worst] <= ULP_BOUNDS[FUNCTIONS[name]], where


@each_target
@each_dtype
@each_function
def test_every_width_gives_the_same_bits(name: str, dtype: DataType, target: str) -> None:
    with np.errstate(all="ignore"):
        operands = inputs(name, dtype, 500)
    expected = evaluate(name, target, *operands)
    for lanes in (1, 2, 4, 8, WIDEST):
        assert_identical(evaluate(name, target, *operands, lanes=lanes), expected)


@each_dtype
@pytest.mark.parametrize("name", sorted(BINARY))
@pytest.mark.parametrize("lanes", [(1, 4), (4, 1)], ids=str)
def test_a_scalar_operand_is_spread(name: str, dtype: DataType, lanes: tuple[int, int]) -> None:
    values = special_values(dtype)
    for scalar in values:
        operands = [values if n > 1 else np.full_like(values, scalar) for n in lanes]
        got = compiled(name, dtype, "host", *lanes)(*operands)
        assert_identical(got, evaluate(name, "host", *operands))


def test_the_logarithm_of_a_fixed_base_leaves_the_loop() -> None:
    module = Module(TARGETS["host"])
    define_loop(module, "power", FLOAT64, [1, 4])
    before, _, loop = module.parts()[0].partition("= phi")
    assert "fdiv" in before
    assert "fdiv" not in loop


@each_target
@each_dtype
def test_whole_powers_are_exact(dtype: DataType, target: str) -> None:
    limit = 2 ** (np.finfo(dtype).nmant + 1)
    rows = [(b, n, b**n) for b in range(-999, 1000) for n in range(54) if abs(b**n) <= limit]
    base, exponent, expected = np.array(rows, dtype).T
    assert_identical(evaluate("power", target, base, exponent), expected)


@each_target
@each_dtype
@pytest.mark.parametrize(
    ("name", "x", "expected"),
    [
        *((name, 0, 1) for name in ("exp", "cos", "cosh", "erfc")),
        *((name, -np.inf, -1) for name in ("expm1", "tanh", "erf")),
        ("erfc", -np.inf, 2),
        ("arctan", np.inf, np.pi / 2),
        ("arcsin", 1, np.pi / 2),
        ("arccos", -1, np.pi),
    ],
)
def test_landmarks_are_exact(
    name: str, x: float, expected: float, dtype: DataType, target: str
) -> None:
    assert evaluate(name, target, np.array([x], dtype))[0] == dtype.type(expected)


@each_target
@each_dtype
@pytest.mark.parametrize("name", ["sin", "cos", "tanh", "erf"])
def test_bounded_functions_never_pass_one(name: str, dtype: DataType, target: str) -> None:
    assert abs(evaluate(name, target, np.linspace(-25, 25, 200_000, dtype=dtype))).max() <= 1


@each_dtype
def test_arm_code_calls_c_only_for_huge_angles(dtype: DataType) -> None:
    module = Module(AARCH64)
    for name in FUNCTIONS:
        define_loop(module, name, dtype, [AARCH64.lanes(dtype)] * (1 + (name in BINARY)))
    lines = [line.split() for line in codegen.assembly(*module.parts(), AARCH64).splitlines()]
    called = {words[1].removesuffix("f") for words in lines if words[:1] == ["bl"]}
    assert called == {"sin", "cos", "tan"}
