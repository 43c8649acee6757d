"""SameDiff's named ops. Many came from TensorFlow, and share its rules."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from samediff.errors import UnsupportedError
from samediff.formats.flatbuffers.schema import dtype_of
from samediff.formats.flatbuffers.table import RULES
from samediff.formats.importing.guard import few
from samediff.formats.importing.idioms import choice
from samediff.formats.importing.known import number, sizes
from samediff.formats.tensorflow.rules import RULES as TENSORFLOW
from samediff.formats.tensorflow.rules import lists, shaping
from samediff.graph.dtypes import FLOAT32, DataType
from samediff.graph.variable import SDVariable, constant
from samediff.ops import base, cnn, loss, math, nn, rnn

Op = Callable[..., Any]
Ints = Sequence[int]
Floats = Sequence[float]
Bools = Sequence[bool]

# Ops without arguments that take the inputs of a TensorFlow op.
_AS_IN_TENSORFLOW = {
    "Assert": "Assert", "Const": "Const", "Placeholder": "Placeholder", "Pow": "Pow", "add": "Add",
    "boolean_and": "LogicalAnd", "boolean_not": "LogicalNot", "boolean_or": "LogicalOr",
    "broadcast_to": "BroadcastTo", "cholesky": "Cholesky", "cross": "Cross", "diag": "Diag",
    "diag_part": "DiagPart", "divide": "Div", "divide_no_nan": "DivNoNan", "equals": "Equal",
    "floordiv": "FloorDiv", "floormod": "FloorMod", "gather_nd": "GatherNd", "greater": "Greater",
    "greater_equal": "GreaterEqual", "identity": "Identity", "identity_n": "IdentityN",
    "invert_permutation": "InvertPermutation", "l2_loss": "L2Loss", "less": "Less",
    "less_equal": "LessEqual", "matrix_determinant": "MatrixDeterminant",
    "matrix_diag": "MatrixDiag", "matrix_diag_part": "MatrixDiagPart",
    "matrix_inverse": "MatrixInverse", "matrix_set_diag": "MatrixSetDiag", "maximum": "Maximum",
    "mergeadd": "AddN", "minimum": "Minimum", "mod": "FloorMod", "multiply": "Mul", "noop": "NoOp",
    "not_equals": "NotEqual", "rank": "Rank", "realdiv": "RealDiv", "scatter_nd": "ScatterNd",
    "segment_max": "SegmentMax", "segment_mean": "SegmentMean", "segment_min": "SegmentMin",
    "segment_prod": "SegmentProd", "segment_sum": "SegmentSum", "select": "Select",
    "shape_of": "Shape", "shapes_of": "ShapeN", "size": "Size",
    "squaredsubtract": "SquaredDifference", "stop_gradient": "StopGradient", "subtract": "Sub",
    "tf_atan2": "Atan2", "truncatediv": "TruncateDiv",
}  # fmt: skip
for _name, _theirs in _AS_IN_TENSORFLOW.items():
    RULES(_name)(TENSORFLOW.rule_for(_theirs))

RULES.direct(
    {
        "assign": base.assign,
        "mergeavg": lambda *arrays: math.merge_avg(arrays),
        "mergemax": lambda *arrays: math.merge_max(arrays),
        "relu_layer": nn.relu_layer,
        "reversedivide": math.rdiv,
        "reversesubtract": math.rsub,
        "scatter_add": base.scatter_add,
        "scatter_nd_add": base.scatter_nd_add,
        "scatter_nd_sub": base.scatter_nd_sub,
        "scatter_nd_update": base.scatter_nd_update,
        "scatter_sub": base.scatter_sub,
        "scatter_upd": base.scatter_update,
        "trace": math.trace,
        "xw_plus_b": nn.linear,
    }
)


def _padded[T](given: Sequence[T], *defaults: T) -> list[T]:
    """The arguments of an op, of which the last may be left out."""
    if any(given[len(defaults) :]):
        raise UnsupportedError(f"only {len(defaults)} of the arguments {given} are understood")
    return [*given[: len(defaults)], *defaults[len(given) :]]


def _choice[T](code: int, choices: Sequence[T], role: str) -> T:
    return choice(code, dict(enumerate(choices)), role)


def _given(ints: Ints, tensor: SDVariable | None) -> list[Any]:
    """Integers that may come as an input, or else as arguments."""
    return list(ints) if tensor is None else list(sizes(tensor, signed=True))


# Shapes. An argument that only names the result's dtype is left aside: the result records it.

_ORDER_MARKS = {-ord("c"): "C", -ord("f"): "F"}


@RULES("reshape")
def _reshape(x: SDVariable, shape: SDVariable | None = None, *, ints: Ints = ()) -> SDVariable:
    order = _ORDER_MARKS.get(ints[0]) if ints else None
    return base.reshape(x, _given(ints[1:] if order else ints, shape), order or "C")


@RULES("transpose", "permute")
def _transpose(x: SDVariable, axes: SDVariable | None = None, *, ints: Ints = ()) -> SDVariable:
    return base.transpose(x, _given(ints, axes) or None)


@RULES("expand_dims")
def _expand_dims(x: SDVariable, axis: SDVariable | None = None, *, ints: Ints = ()) -> SDVariable:
    return base.expand_dims(x, _given(ints, axis))


@RULES("squeeze")
def _squeeze(x: SDVariable, axes: SDVariable | None = None, *, ints: Ints = ()) -> SDVariable:
    return base.squeeze(x, _given(ints, axes) or None)


@RULES("reverse")
def _reverse(x: SDVariable, axes: SDVariable | None = None, *, ints: Ints = ()) -> SDVariable:
    return base.reverse(x, _given(ints, axes))


@RULES("tile")
def _tile(x: SDVariable, counts: SDVariable | None = None, *, ints: Ints = ()) -> SDVariable:
    return base.tile(x, _given(ints, counts))


@RULES("concat")
def _concat(*parts: SDVariable, ints: Ints = (), bools: Bools = ()) -> SDVariable:
    (axis_is_input,) = _padded(bools, False)
    if axis_is_input:
        return base.concat(parts[:-1], number(parts[-1]))
    return base.concat(parts, *_padded(ints, 0))


@RULES("gather")
def _gather(x: SDVariable, *inputs: SDVariable, ints: Ints = (0,)) -> SDVariable:
    axis = number(inputs[1]) if len(inputs) > 1 else ints[0]
    return base.gather(x, inputs[0] if inputs else constant(ints[1:]), axis)


@RULES("slice")
def _slice(x: SDVariable, *block: SDVariable, ints: Ints = ()) -> SDVariable:
    begin, counts = [sizes(v, signed=True) for v in block] or (ints[: x.ndim], ints[x.ndim :])
    return base.slice(x, begin, counts)


@RULES("stridedslice", "strided_slice")
def _strided_slice(x: SDVariable, *limits: SDVariable, ints: Ints = ()) -> SDVariable:
    names = ("begin_mask", "ellipsis_mask", "end_mask", "new_axis_mask", "shrink_axis_mask")
    if not limits:
        count = len(ints[5:]) // 3
        limits = tuple(constant(ints[5 + i * count :][:count]) for i in range(3))
    begin, end, strides = limits
    return shaping.strided_slice(x, begin, end, strides, **dict(zip(names, ints)))


@RULES("pad")
def _pad(
    x: SDVariable, widths: SDVariable, *fill: Any, ints: Ints = (), floats: Floats = ()
) -> Any:
    mode = _choice(_padded(ints, 0)[0], ("CONSTANT", "REFLECT", "SYMMETRIC"), "padding mode")
    if mode == "CONSTANT":
        return shaping.pad(x, widths, *(fill or floats))
    return shaping.mirror_pad(x, widths, mode=mode)


@RULES("cast")
def _cast(x: SDVariable, *, ints: Ints) -> SDVariable:
    dtype = dtype_of(ints[0])
    if dtype is None:
        raise UnsupportedError(f"SameDiff's data type {ints[0]} is not supported")
    return x.astype(dtype)


@RULES("range")
def _range(*limits: SDVariable, ints: Ints = (), floats: Floats = ()) -> SDVariable:
    return shaping.arange(*limits) if limits else base.range(*(ints or floats))


@RULES("fill")
def _fill(shape: SDVariable, *value: SDVariable, floats: Floats = ()) -> SDVariable:
    return base.fill(sizes(shape), *(value or floats))


RULES("stack")(lambda *parts, ints=(): base.stack(parts, *_padded(ints, 0)))
RULES("unstack")(lambda x, *, ints=(0,): base.unstack(x, ints[0], few(int(x.sizes[ints[0]]))))
RULES("size_at")(lambda x, *, ints: base.size_at(x, *ints))
RULES("zeroslike", "zeros_as")(lambda x, *, ints=(): base.zeros_like(x))
RULES("ones_as")(lambda x, *, ints=(): base.ones_like(x))
RULES("clipbyvalue", "ClipByValue")(lambda x, *, floats: base.clip_by_value(x, *floats))


# Layers.


@RULES("mmul", "matmul")
def _matmul(a: SDVariable, b: SDVariable, *, ints: Ints = (), floats: Floats = ()) -> SDVariable:
    x, y, z = map(bool, _padded(ints, 0, 0, 0))
    product = base.mmul(a, b, transpose_x=x, transpose_y=y, transpose_z=z)
    (scale,) = _padded(floats, 1.0)
    return product if scale == 1 else scale * product


@RULES("biasadd")
def _bias_add(x: SDVariable, bias: SDVariable, *, bools: Bools = ()) -> SDVariable:
    (channels_first,) = _padded(bools, False)
    return nn.bias_add(x, bias, 1 if channels_first else -1)


RULES("softmax")(lambda x, *, ints=(): nn.softmax(x, *_padded(ints, -1)))
RULES("log_softmax")(lambda x, *, ints=(): nn.log_softmax(x, *_padded(ints, -1)))
RULES("elu")(lambda x, *, floats=(): nn.elu(x, *_padded(floats, 1.0)))


def _window(ints: Ints, rank: int, pooling: bool) -> tuple[Ints, dict[str, Any], int]:
    """The kernel, the keywords for how it moves, and the weight layout or the divisor rule."""
    ints = _padded(ints, *[0] * (4 * rank + 3))
    kernel, stride, padding, dilation = (ints[i * rank : (i + 1) * rank] for i in range(4))
    same, layout, extra = (ints[4 * rank + i] for i in ((0, 2, 1) if pooling else (0, 1, 2)))
    keywords = {
        "stride": stride,
        "padding": _choice(same, (padding, "same"), "padding mode"),
        "dilation": dilation,
        "data_format": _choice(layout, ("channels_first", "channels_last"), "data layout"),
    }
    return kernel, keywords, extra


def _conv(rank: int, x: SDVariable, weights: SDVariable, *bias: SDVariable, ints: Ints) -> Any:
    _, keywords, layout = _window(ints, rank, pooling=False)
    space = range(rank)
    orders = None, (*(i + 2 for i in space), 1, 0), (*(i + 1 for i in space), rank + 1, 0)
    order = _choice(layout, orders, "weight layout")
    weights = weights if order is None else base.transpose(weights, order)
    return cnn.conv(x, weights, *(b if b.ndim == 1 else b.ravel() for b in bias), **keywords)


def _max_pool(rank: int, x: SDVariable, *, ints: Ints) -> SDVariable:
    kernel, keywords, _ = _window(ints, rank, pooling=True)
    return cnn.max_pooling(x, kernel, **keywords)


def _avg_pool(rank: int, x: SDVariable, *, ints: Ints) -> SDVariable:
    kernel, keywords, counts_padding = _window(ints, rank, pooling=True)
    return cnn.avg_pooling(x, kernel, count_include_pad=bool(counts_padding), **keywords)


_WINDOWED: dict[str, Op] = {"conv": _conv, "maxpool": _max_pool, "avgpool": _avg_pool}
for _stem, _rule in _WINDOWED.items():
    RULES(f"{_stem}2d")(partial(_rule, 2))
    RULES(f"{_stem}3dnew")(partial(_rule, 3))

_DIRECTIONS = ("fwd", "bwd", "bidir_sum", "bidir_concat", "bidir_extra_dim")
# Those that are left out take parameters.
_ACTIVATIONS = {
    0: "tanh",
    1: "relu",
    2: "sigmoid",
    7: "hard_sigmoid",
    9: "softsign",
    10: "softplus",
}


@RULES("lstmLayer")
def _lstm_layer(
    x: SDVariable,
    wx: SDVariable,
    wr: SDVariable,
    *optional: SDVariable,
    ints: Ints,
    bools: Bools,
    floats: Floats = (),
) -> list[SDVariable]:
    layout, direction, *codes = _padded(ints, 0, 0, 2, 0, 0)
    if not set(codes) <= set(_ACTIVATIONS):
        raise UnsupportedError(f"not all of the activations {codes} are supported")
    gate, cell, output = (_ACTIVATIONS[code] for code in codes)
    supply = iter(optional)
    bias, lengths, h, c, peepholes = (next(supply, None) if has else None for has in bools[:5])
    results = rnn.lstm_layer(
        *(x, c, h, wx, wr, bias, peepholes),
        lengths=lengths,
        direction=_choice(direction, _DIRECTIONS, "direction"),
        data_format=_choice(layout, ("TNS", "NTS", "NST", "TNS"), "data layout"),
        cell_clip=_padded(floats, 0.0)[0],
        gate_activation=gate,
        cell_activation=cell,
        output_activation=output,
    )
    return [y for y, wanted in zip(results, bools[5:]) if wanted]


# Losses.

_REDUCTIONS = ("none", "sum", "mean_by_weight", "mean_by_nonzero_weight_count")


def _loss(op: Op, *settings: str) -> Op:
    """`settings` name the float arguments."""

    def rule(
        predictions: SDVariable,
        weights: SDVariable,
        labels: SDVariable,
        *,
        ints: Ints,
        floats: Floats = (),
    ) -> Any:
        reduction = _choice(_padded(ints, 0)[0], _REDUCTIONS, "reduction")
        keywords = dict(zip(settings, _padded(floats, *[0.0] * len(settings))))
        return op(labels, predictions, weights, reduction=reduction, **keywords)

    return rule


RULES("absolute_difference_loss")(_loss(loss.absolute_difference))
RULES("hinge_loss")(_loss(loss.hinge_loss))
RULES("huber_loss")(_loss(loss.huber_loss, "delta"))
RULES("log_loss")(_loss(loss.log_loss, "epsilon"))
RULES("mean_pairwssqerr_loss")(_loss(loss.mean_pairwise_squared_error))
RULES("mean_sqerr_loss")(_loss(loss.mean_squared_error))
RULES("sigm_cross_entropy_loss")(_loss(loss.sigmoid_cross_entropy, "label_smoothing"))
RULES("softmax_cross_entropy_loss")(_loss(loss.softmax_cross_entropy, "label_smoothing"))
RULES("sparse_softmax_cross_entropy_loss_with_logits")(
    lambda labels, logits: loss.sparse_softmax_cross_entropy(logits, labels)
)


# TensorArrays. Their one integer argument is a dtype in a numbering that has since changed.


@RULES("tensorarrayv3")
def _tensor_array(count: SDVariable, *, ints: Ints = (), dtype: DataType | None = None) -> Any:
    return lists.create(count, dtype=FLOAT32 if dtype is None else dtype, dynamic_size=True)


def _list_op(rule: Op) -> Op:
    return lambda *inputs, ints=(): rule(*inputs)


for _name in ("Concat", "Gather", "Read", "Scatter", "Size", "Split", "Write"):
    RULES(f"tensorarray{_name.lower()}v3")(_list_op(TENSORFLOW.rule_for(f"TensorArray{_name}V3")))
