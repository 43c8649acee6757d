"""Sizes as run-time values, and vector loads and stores at any stride."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import batched

from samediff.compiler.llvm.builder import Builder
from samediff.compiler.llvm.values import Value
from samediff.compiler.schedule.tiling import LARGEST_SHUFFLED_STRIDE
from samediff.graph.dtypes import BOOL, INT32, INT64, DataType
from samediff.graph.sizes import Atom, Dim, Positive, Quotient, never_negative, terms_of


def size_value(builder: Builder, size: Dim, value_of: Callable[[Atom], Value]) -> Value:
    """`size` as an int64. What changes least often is combined first, so that it leaves loops."""

    def factor(atom: Atom) -> Value:
        if not atom.operands:
            return value_of(atom)
        first, *rest = (size_value(builder, x, value_of) for x in atom.operands)
        if isinstance(atom, Positive):
            return builder.intrinsic("smax", first, 0)
        assert isinstance(atom, Quotient)
        return _floor_divide(first, rest[0], never_negative(atom.operands[0]))

    def combined(combine: Callable[[Value, Value], Value], values: list[Value]) -> Value:
        return reduce(combine, sorted(values, key=lambda value: value.region.depth))

    terms = [
        combined(
            operator.mul,
            [*map(factor, atoms), *[builder.integer(scale)] * (scale != 1 or not atoms)],
        )
        for atoms, scale in terms_of(size).items()
    ]
    return combined(operator.add, terms)


def _floor_divide(a: Value, b: Value, is_never_negative: bool) -> Value:
    if b.number is None:
        return (b > 0).select(_rounded_down(a, (b > 0).select(b, 1), is_never_negative), 0)
    if b.number & (b.number - 1) == 0:
        return a >> int(b.number).bit_length() - 1
    return _rounded_down(a, b, is_never_negative)


def _rounded_down(a: Value, b: Value, is_never_negative: bool) -> Value:
    return (a if is_never_negative else (a < 0).select(a - b + 1, a)) / b


def lanes_below(limit: Value, lanes: int, step: int = 1) -> Value:
    """For each lane, whether `step * lane < limit`."""
    builder, far = limit.builder, abs(step) * lanes
    clamped = builder.intrinsic("smin", builder.intrinsic("smax", limit, -far), far)
    return builder.vector([step * lane for lane in range(lanes)], INT32) < clamped.astype(INT32)


def load_strided(
    address: Value, stride: Value, dtype: DataType, lanes: int, mask: Value | None, constant: bool
) -> Value:
    builder, step = address.builder, stride.number
    if step == 1 or lanes == 1:
        return builder.load(address, dtype, lanes, mask, constant)
    if step is not None and abs(step) <= LARGEST_SHUFFLED_STRIDE:
        start, places, used = _wide_access(address, step, dtype, lanes, mask)
        return builder.load(start, dtype, lanes * abs(step), used, constant).shuffle(places)
    if mask is not None:
        return builder.load(_each_lane(address, stride, dtype, lanes), dtype, lanes, mask, constant)
    # Scalar loads beat the gather instruction when the addresses need no vector arithmetic.
    vector = builder.constant(0, dtype, lanes)
    for lane in range(lanes):
        at = address.offset(stride * lane, dtype.itemsize)
        vector = vector.with_lane(lane, builder.load(at, dtype, constant=constant))
    return vector


def load_guarded(
    address: Value, stride: Value, dtype: DataType, mask: Value, constant: bool
) -> Value:
    """LLVM would load all of a part whose mask it finds to be empty only after cutting it."""
    target, step = address.builder.target, abs(stride.number or 0)
    is_wide = mask.lanes * step * dtype.itemsize > target.register_bytes
    is_avx2 = "avx2" in target.features and not target.has_avx512
    if is_avx2 and is_wide and step <= LARGEST_SHUFFLED_STRIDE:
        mask = address.builder.hidden(mask)
    return load_strided(address, stride, dtype, mask.lanes, mask, constant)


def load_leading(
    address: Value, stride: Value, dtype: DataType, mask: Value, count: int, constant: bool
) -> Value:
    """The first `count` lanes, which `mask` has set. A shorter vector needs no mask."""
    is_vector = stride.number == 1 and count > 1 and count.bit_count() == 1
    if not is_vector or address.builder.target.has_cheap_masks:
        return load_strided(address, stride, dtype, mask.lanes, mask, constant)
    short = address.builder.load(address, dtype, count, None, constant)
    return short.shuffle([min(i, count) for i in range(mask.lanes)], short.like(0))


def store_strided(address: Value, stride: Value, value: Value, mask: Value | None) -> None:
    builder, step, dtype, lanes = address.builder, stride.number, value.dtype, value.lanes
    if step == 1 or lanes == 1:
        builder.store(address, value, mask)
    elif step is not None and abs(step) <= LARGEST_SHUFFLED_STRIDE:
        start, places, used = _wide_access(address, step, dtype, lanes, mask)
        spread = [places.index(i) if i in places else 0 for i in range(lanes * abs(step))]
        builder.store(start, value.shuffle(spread), used)
    elif mask is not None:
        builder.store(_each_lane(address, stride, dtype, lanes), value, mask)
    else:
        for lane in range(lanes):
            builder.store(address.offset(stride * lane, dtype.itemsize), value.lane(lane))


def store_lanes(address: Value, stride: Value, value: Value, used: range) -> None:
    """Where masks are costly, adjacent lanes go in runs of powers of two."""
    builder, is_whole = address.builder, len(used) == value.lanes
    if builder.target.has_cheap_masks or (is_whole and stride.number in (1, -1)):
        mask = None if is_whole else builder.vector([i in used for i in range(value.lanes)], BOOL)
        return store_strided(address, stride, value, mask)
    while used:
        run = used[: 1 << len(used).bit_length() - 1 if stride.number == 1 else 1]
        piece = value.lane(run.start) if len(run) == 1 else value.shuffle([*run])
        builder.store(address.offset(stride * run.start, value.dtype.itemsize), piece)
        used = used[len(run) :]


def _each_lane(address: Value, stride: Value, dtype: DataType, lanes: int) -> Value:
    return address.offset(address.builder.vector(range(lanes), INT64) * stride, dtype.itemsize)


def _wide_access(
    address: Value, step: int, dtype: DataType, lanes: int, mask: Value | None
) -> tuple[Value, list[int], Value | None]:
    """The start of the run that holds all lanes, their places in it, and which are in use."""
    builder, lowest = address.builder, min(step * (lanes - 1), 0)
    places = [step * lane - lowest for lane in range(lanes)]
    owners = [places.index(i) if i in places else lanes for i in range(lanes * abs(step))]
    active = (builder.constant(True, BOOL) if mask is None else mask).spread(lanes)
    used = None if mask is None and step == -1 else active.shuffle(owners, active.like(False))
    return address.offset(lowest, dtype.itemsize), places, used


def transposed(rows: Sequence[Value]) -> list[Value]:
    """The columns of a square of vectors: swap blocks across the diagonal, of side 1, 2, 4..."""
    n, result = len(rows), list(rows)
    for side in (1 << power for power in range(n.bit_length() - 1)):
        low = [n + lane - side if lane & side else lane for lane in range(n)]
        for i in (i for i in range(n) if not i & side):
            a, b = result[i], result[i + side]
            result[i], result[i + side] = (a.shuffle([p + by for p in low], b) for by in (0, side))
    return result


def joined(vectors: Sequence[Value]) -> Value:
    """A power of two of vectors, end to end."""
    while len(vectors) > 1:
        vectors = [a.shuffle([*range(2 * a.lanes)], b) for a, b in batched(vectors, 2, strict=True)]
    return vectors[0]


def across_lanes(combine: Callable[[Value, Value], Value], x: Value) -> Value:
    while x.lanes > 2:
        half = x.lanes // 2
        x = combine(x.shuffle([*range(half)]), x.shuffle([*range(half, 2 * half)]))
    return combine(x.lane(0), x.lane(1)) if x.lanes == 2 else x
