"""The ONNX nodes for each primitive that lowering leaves. Loops and branches are the writer's."""

from collections.abc import Callable, Sequence
from typing import Any

from samediff.formats.onnx.emitting import Emitter
from samediff.graph.dtypes import BOOL, INT32, INT64, is_inexact, unsigned_dtype
from samediff.graph.sizes import product

# By op name: a function of the emitter, the op, and the tensors of its arguments.
WRITERS: dict[str, Callable[..., str]] = {}

_SAME = {
    "absolute": "Abs", "add": "Add", "arccos": "Acos", "arccosh": "Acosh", "arcsin": "Asin",
    "arcsinh": "Asinh", "arctan": "Atan", "arctanh": "Atanh", "ceil": "Ceil", "cos": "Cos",
    "cosh": "Cosh", "divide": "Div", "equal": "Equal", "erf": "Erf", "exp": "Exp",
    "floor": "Floor", "greater": "Greater", "greater_equal": "GreaterOrEqual", "less": "Less",
    "less_equal": "LessOrEqual", "log": "Log", "maximum": "Max", "minimum": "Min",
    "multiply": "Mul", "negative": "Neg", "power": "Pow", "rint": "Round", "sign": "Sign",
    "sin": "Sin", "sinh": "Sinh", "sqrt": "Sqrt", "subtract": "Sub", "tan": "Tan", "tanh": "Tanh",
    "where": "Where",
}  # fmt: skip
_LOGIC = {"bitwise_and": "And", "bitwise_or": "Or", "bitwise_xor": "Xor", "invert": "Not"}
_REDUCTIONS = {"_sum": "ReduceSum", "_prod": "ReduceProd", "_max": "ReduceMax", "_min": "ReduceMin"}
_SCATTERS = {"set": "none", "add": "add", "maximum": "max", "minimum": "min"}


def writes(*op_names: str) -> Callable[[Callable[..., str]], Callable[..., str]]:
    def register(writer: Callable[..., str]) -> Callable[..., str]:
        WRITERS.update(dict.fromkeys(op_names, writer))
        return writer

    return register


writes(*_SAME)(lambda emit, op, *xs: emit(_SAME[op.op_name], *xs))
writes("cast")(lambda emit, op, x: emit.cast(x, op.dtype))
writes("size_value")(lambda emit, op: emit.scalar_size(op.size))
writes("floor_divide")(lambda emit, op, a, b: emit.floor_divide(a, b, op.output.dtype))
writes("_reshape")(lambda emit, op, x: emit.reshaped(x, op.shape))
writes("_permute")(lambda emit, op, x: emit("Transpose", x, perm=op.axes))
writes("_broadcast")(lambda emit, op, x: emit("Expand", x, emit.shape(op.shape)))
writes("_concat")(lambda emit, op, *xs: emit("Concat", *xs, axis=op.axis))
writes("_gather")(lambda emit, op, x, places: emit("Gather", x, places))
writes("_running_sum")(lambda emit, op, x: emit("CumSum", x, emit.literal(op.axis)))


@writes(*_LOGIC)
def _logic(emit: Emitter, op: Any, *xs: str) -> str:
    return emit(("" if op.output.dtype == BOOL else "Bitwise") + _LOGIC[op.op_name], *xs)


@writes("left_shift", "right_shift")
def _shift(emit: Emitter, op: Any, x: str, count: str) -> str:
    """ONNX shifts unsigned integers. Flipping the bits of negative ones keeps their sign."""
    dtype = op.output.dtype
    flip = emit.literal(0, dtype)
    if op.op_name == "right_shift":
        flip = emit("Sub", flip, emit.cast(emit("Less", x, flip), dtype))
    operands = (emit.cast(t, unsigned_dtype(dtype)) for t in (emit("BitwiseXor", x, flip), count))
    shifted = emit("BitShift", *operands, direction=op.op_name.removesuffix("_shift").upper())
    return emit("BitwiseXor", emit.cast(shifted, dtype), flip)


@writes("remainder")
def _remainder(emit: Emitter, op: Any, a: str, b: str) -> str:
    if not is_inexact(op.output.dtype):
        return emit("Mod", a, emit.divisor(b, op.output.dtype))
    rest = emit("Mod", a, b, fmod=1)
    signs = emit("Mul", emit("Sign", rest), emit("Sign", b))
    crosses = emit("Less", signs, emit.literal(0, op.output.dtype))
    return emit("Where", crosses, emit("Add", rest, b), rest)


@writes("_iota")
def _iota(emit: Emitter, op: Any) -> str:
    return emit("Range", emit.literal(0), emit.scalar_size(op.length), emit.literal(1))


@writes("_nonzero")
def _nonzero(emit: Emitter, op: Any, mask: str) -> str:
    return emit.reshaped(emit("NonZero", mask), [op.count])


@writes("_extent")
def extent(emit: Emitter, op: Any, count: str) -> str:
    shape = emit("Concat", emit.reshaped(count, [1]), emit.literal([0]), axis=0)
    return emit.cast(emit("ConstantOfShape", shape), INT64)


@writes("_slice")
def _slice(emit: Emitter, op: Any, x: str) -> str:
    """Each axis is cut to the span that is read, and only then stepped through."""
    rank, forward = len(op.shape), [step > 0 for step in op.steps]
    reach = [start + step * n for start, step, n in zip(op.starts, op.steps, op.shape)]
    starts = [
        s if f else end - step for f, s, end, step in zip(forward, op.starts, reach, op.steps)
    ]
    ends = [end if f else s + 1 for f, s, end in zip(forward, op.starts, reach)]
    axes, steps = emit.literal(range(rank)), emit.literal(op.steps)
    if all(forward):
        return emit("Slice", x, emit.shape(starts), emit.shape(ends), axes, steps)
    span = emit("Slice", x, emit.shape(starts), emit.shape(ends), axes)
    first, last = [0 if f else -1 for f in forward], [2**62 if f else -(2**62) for f in forward]
    return emit("Slice", span, emit.literal(first), emit.literal(last), axes, steps)


@writes("_pad")
def _pad(emit: Emitter, op: Any, x: str) -> str:
    after = [n - start - m for n, start, m in zip(op.shape, op.starts, op.args[0].sizes)]
    return emit("Pad", x, emit.shape([*op.starts, *after]))


@writes("_scatter")
def _scatter(emit: Emitter, op: Any, x: str, updates: str, places: str) -> str:
    """Runtimes may apply ScatterND's updates in parallel, which is wrong where places repeat."""
    count, row = op.args[2].size, op.output.sizes[1:]
    shape = emit.shape([count, *row])
    places = emit("Expand", emit.reshaped(places, [count, *[1] * len(row)]), shape)
    updates = emit("Expand", updates, shape)
    return emit("ScatterElements", x, places, updates, reduction=_SCATTERS[op.mode])


@writes(*_REDUCTIONS)
def _reduce(emit: Emitter, op: Any, x: str) -> str:
    def reduced(op_type: str, tensor: str) -> str:
        return emit(op_type, tensor, emit.literal(op.axes), noop_with_empty_axes=1)

    y, dtype = reduced(_REDUCTIONS[op.op_name], x), op.output.dtype
    if op.op_name not in ("_max", "_min") or not is_inexact(dtype):
        return y
    # Runtimes pass over NaN when they compare.
    has_nan = emit.cast(reduced("ReduceSum", emit.cast(emit("IsNaN", x), INT32)), BOOL)
    return emit("Where", has_nan, emit.literal(float("nan"), dtype), y)


@writes("_contract")
def _contract(emit: Emitter, op: Any, a: str, b: str) -> str:
    sizes = op.label_sizes([x.sizes for x in op.args])
    batch = [n for n in op.result if n in op.left and n in op.right]
    rows = [n for n in op.result if n not in op.right]
    columns = [n for n in op.result if n not in op.left]
    summed = [n for n in op.left if n not in op.result]

    def ordered(tensor: str, have: Sequence[int], want: Sequence[int]) -> str:
        axes = list(map(have.index, want))
        return tensor if axes == sorted(axes) else emit("Transpose", tensor, perm=axes)

    def matrices(tensor: str, labels: Sequence[int], first: list[int], second: list[int]) -> str:
        tensor = ordered(tensor, labels, batch + first + second)
        if len(first) == len(second) == 1:
            return tensor
        groups = [*([n] for n in batch), first, second]
        return emit.reshaped(tensor, [product(sizes[n] for n in group) for group in groups])

    y = emit("MatMul", matrices(a, op.left, rows, summed), matrices(b, op.right, summed, columns))
    labels = batch + rows + columns
    y = y if len(rows) == len(columns) == 1 else emit.reshaped(y, [sizes[n] for n in labels])
    return ordered(y, labels, op.result)


@writes("_stable_order")
def _stable_order(emit: Emitter, op: Any, x: str) -> str:
    count = emit.size(op.output.sizes[op.axis])
    keys = emit.cast(x, INT32) if op.args[0].dtype == BOOL else x
    return emit.node("TopK", [keys, count], 2, axis=op.axis, largest=0)[1]


@writes("_binary_search")
def _count_below(emit: Emitter, op: Any, ordered: str, values: str) -> str:
    """ONNX has no search, so each value is compared with all."""
    last = emit.literal([-1])
    comparison = "Less" if op.side == "left" else "LessOrEqual"
    below = emit(comparison, ordered, emit("Unsqueeze", values, last))
    return emit("ReduceSum", emit.cast(below, INT64), last, keepdims=0)
