"""SameDiff's older ops, which a file identifies by a family and a number within it."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from samediff.formats.flatbuffers.schema import FlatNode
from samediff.formats.flatbuffers.table import RULES
from samediff.formats.importing.idioms import divide
from samediff.formats.importing.known import numbers
from samediff.formats.importing.rules import without_keywords
from samediff.formats.tensorflow.rules.elementwise import divide_no_nan, truncate_divide
from samediff.graph.dtypes import Array
from samediff.graph.variable import SDVariable, constant
from samediff.ops import base, math, nn
from samediff.ops.numpy_api.gamma import gammainc, gammaincc

Op = Callable[..., Any]
# For each number the op's name in Java, and what it computes.
Family = dict[int, tuple[str, Op]]

_ALL_AXES = 2**31 - 1


def _swapped(op: Op) -> Op:
    return lambda x, y: op(y, x)


_FLOAT_TRANSFORMS: Family = {1: ("sqrt", math.sqrt), 3: ("rsqrt", math.rsqrt)}
_SAME_TRANSFORMS: Family = {
    0: ("abs", math.abs),
    1: ("sign", math.sign),
    2: ("ones", base.ones_like),
    3: ("neg", math.neg),
    4: ("round", math.round),
    5: ("timesoneminus", lambda x: x * (1 - x)),
    6: ("cube", math.cube),
    7: ("oneminus", lambda x: 1 - x),
    11: ("Reciprocal", math.reciprocal),
    12: ("square", math.square),
    15: ("identity", base.identity),
    17: ("ceil", math.ceil),
    18: ("floor", math.floor),
    21: ("copy", base.identity),
}
_BOOL_TRANSFORMS: Family = {
    1: ("isinf", math.is_infinite),
    2: ("isnan", math.is_nan),
    3: ("isfinite", math.is_finite),
    4: ("isinfornan", lambda x: ~math.is_finite(x)),
    7: ("bool_not", np.logical_not),
}
_STRICT_TRANSFORMS: Family = {
    4: ("_tanhderivative", lambda x: 1 - math.tanh(x) ** 2),
    5: ("hardtanhderivative", nn.hard_tanh_derivative),
    6: ("_sigmoidderivative", lambda x: nn.sigmoid(x) * nn.sigmoid(-x)),
    7: ("_softsignderivative", nn.softsign_derivative),
    22: ("cos", math.cos),
    23: ("exp", math.exp),
    24: ("log", math.log),
    26: ("sigmoid", nn.sigmoid),
    27: ("sin", math.sin),
    28: ("softplus", nn.softplus),
    29: ("tanh", math.tanh),
    30: ("acos", math.acos),
    31: ("asin", math.asin),
    32: ("atan", math.atan),
    33: ("hardtanh", nn.hard_tanh),
    34: ("softsign", nn.softsign),
    35: ("elu", nn.elu),
    36: ("hard_sigmoid", nn.hard_sigmoid),
    37: ("rational_tanh", math.rational_tanh),
    38: ("rectified_tanh", math.rectified_tanh),
    39: ("sinh", math.sinh),
    40: ("cosh", math.cosh),
    41: ("tan", math.tan),
    42: ("selu", nn.selu),
    43: ("swish", nn.swish),
    44: ("log1p", math.log1p),
    45: ("erf", math.erf),
    46: ("acosh", math.acosh),
    47: ("asinh", math.asinh),
    48: ("rint", np.rint),
    49: ("logsigmoid", nn.log_sigmoid),
    50: ("erfc", math.erfc),
    51: ("expm1", math.expm1),
    52: ("atanh", math.atanh),
    53: ("gelu", nn.gelu),
    55: ("precise_gelu", nn.precise_gelu),
    57: ("mish", lambda x: x * math.tanh(nn.softplus(x))),
}
_FLOAT_REDUCTIONS: Family = {
    0: ("reduce_mean", base.mean),
    1: ("amean", math.amean),
    2: ("reduce_norm1", base.norm1),
    3: ("reduce_norm2", base.norm2),
    4: ("reduce_normmax", base.normmax),
    5: ("normfrobenius", base.norm2),
    7: ("reduce_sqnorm", base.squared_norm),
    8: ("entropy", math.entropy),
    9: ("logentropy", math.log_entropy),
    10: ("shannonentropy", math.shannon_entropy),
    11: ("logexpsum", math.log_sum_exp),
}
_SAME_REDUCTIONS: Family = {
    0: ("reduce_sum", base.sum),
    1: ("reduce_max", base.max),
    2: ("reduce_min", base.min),
    3: ("reduce_prod", base.prod),
    4: ("asum", math.asum),
    5: ("amax", math.amax),
    6: ("amin", math.amin),
}
_COUNTS: Family = {0: ("countNonZero", math.count_non_zero), 1: ("countZero", math.count_zero)}
_BOOL_REDUCTIONS: Family = {0: ("any", base.any), 1: ("all", base.all)}
_INDEX_REDUCTIONS: Family = {
    0: ("imax", base.argmax),
    1: ("imin", base.argmin),
    2: ("iamax", math.iamax),
    3: ("iamin", math.iamin),
}
_WITH_SCALAR: Family = {
    0: ("add_scalar", math.add),
    1: ("sub_scalar", math.sub),
    2: ("mul_scalar", math.mul),
    3: ("div_scalar", divide),
    4: ("rdiv_scalar", _swapped(divide)),
    5: ("rsub_scalar", math.rsub),
    6: ("max_scalar", base.scalar_max),
    13: ("scalar_min", base.scalar_min),
    14: ("set_scalar", base.assign),
    18: ("fmod_scalar", base.scalar_floor_mod),
    19: ("truncatediv_scalar", truncate_divide),
    20: ("floordiv_scalar", math.floor_div),
    21: ("floormod_scalar", math.floor_mod),
    22: ("squaredsubtract_scalar", math.squared_difference),
    23: ("safediv_scalar", divide_no_nan),
    26: ("atan2_scalar", math.atan2),
    31: ("pow", math.pow),
    37: ("replace_nans", lambda x, s: base.where(math.is_nan(x), s, x)),
    38: ("log_x", math.log),
    45: ("rpow_scalar", _swapped(math.pow)),
    46: ("divide_no_nan_scalar", divide_no_nan),
}
# These take the scalar as a setting, not as an operand.
_ACTIVATIONS: Family = {
    7: ("elu", nn.elu),
    35: ("leakyrelu", nn.leaky_relu),
    36: ("leakyreluderivative", nn.leaky_relu_derivative),
    39: ("relu", nn.relu),
    40: ("relu6", nn.relu6),
    41: ("step", math.step),
}
_COMPARISONS: Family = {
    0: ("equal", operator.eq),
    1: ("greater", operator.gt),
    2: ("less", operator.lt),
    4: ("greater_or_equal", operator.ge),
    6: ("not_equal", operator.ne),
    7: ("and", math.and_),
    8: ("or", math.or_),
    9: ("xor", math.xor),
    11: ("less_or_equal", operator.le),
}
_PAIRWISE: Family = {
    0: ("old_add", math.add),
    1: ("copy", base.assign),
    2: ("olddiv", divide),
    3: ("oldmul", math.mul),
    4: ("pow", math.pow),
    5: ("old_rsub", math.rsub),
    6: ("old_sub", math.sub),
    7: ("old_max_transform", base.scalar_max),
    8: ("old_min_transform", base.scalar_min),
    11: ("oldrdiv", _swapped(divide)),
    15: ("fmod", base.scalar_floor_mod),
    16: ("old_atan2", math.atan2),
    17: ("truncatediv", truncate_divide),
    18: ("oldfloordiv", math.floor_div),
    19: ("floormod", math.floor_mod),
    20: ("squaredsubtract", math.squared_difference),
    22: ("safediv", divide_no_nan),
    38: ("divide_no_nan", divide_no_nan),
    39: ("igamma", gammainc),
    40: ("igammac", gammaincc),
}
_DISTANCES: Family = {
    0: ("manhattan", math.manhattan_distance),
    1: ("euclidean", math.euclidean_distance),
    2: ("cosinesimilarity", math.cosine_similarity),
    3: ("dot", base.dot),
    5: ("cosinedistance", math.cosine_distance),
    6: ("jaccarddistance", math.jaccard_distance),
    7: ("hammingdistance", math.hamming_distance),
}
_STATISTICS: Family = {0: ("var", base.variance), 1: ("std", base.standard_deviation)}


def _with_scalar(op: Op) -> Op:
    return lambda x, *, scalar: op(x, constant(scalar.reshape(()), x.dtype))


def _activation(op: Op) -> Op:
    def rule(x: SDVariable, *, scalar: Array) -> Any:
        return op(x, scalar.item())

    return rule


def _reduction(op: Op, operands: int = 1) -> Op:
    def rule(
        *inputs: SDVariable,
        dimensions: Sequence[int] = (),
        keepdims: bool = False,
        over_nothing: bool = False,
        bias_corrected: bool | None = None,
    ) -> Any:
        if not dimensions and len(inputs) > operands:
            dimensions = numbers(inputs[operands])
        axes = None if list(dimensions) in ([], [_ALL_AXES]) else tuple(dimensions)
        options = {} if bias_corrected is None else {"bias_corrected": bias_corrected}
        axis = axes[0] if axes and len(axes) == 1 else () if over_nothing else axes
        return op(*inputs[:operands], axis, keepdims=keepdims, **options)

    return rule


_REDUCING, _STATISTIC = (5, 6, 7, 8, 9, 16, 17), 17
# For each opType of the format, its ops and how their rules take their arguments.
_FAMILIES: list[tuple[int, Family, Callable[[Op], Op]]] = [
    (0, _FLOAT_TRANSFORMS, without_keywords),
    (1, _SAME_TRANSFORMS, without_keywords),
    (2, _BOOL_TRANSFORMS, without_keywords),
    (3, _STRICT_TRANSFORMS, without_keywords),
    (4, {0: ("old_assign", base.identity)}, without_keywords),
    (5, _FLOAT_REDUCTIONS, _reduction),
    (6, _SAME_REDUCTIONS, _reduction),
    (7, _COUNTS, _reduction),
    (8, _BOOL_REDUCTIONS, _reduction),
    (9, _INDEX_REDUCTIONS, _reduction),
    (10, _WITH_SCALAR, _with_scalar),
    (10, _ACTIVATIONS, _activation),
    (11, _COMPARISONS, _with_scalar),
    (14, _PAIRWISE, without_keywords),
    (15, _COMPARISONS, without_keywords),
    (16, _DISTANCES, lambda op: _reduction(op, operands=2)),
    (17, _STATISTICS, _reduction),
]
# Java numbers this family otherwise than its native library, so only the name tells the op.
_NAMED_ONLY = 14


def _rule_name(family: int, name: str) -> str:
    return f"{name} of family {family}"


_NAMES = {(kind, number): name for kind, ops, _ in _FAMILIES for number, (name, _) in ops.items()}
for _kind, _ops, _as_rule in _FAMILIES:
    for _name, _op in _ops.values():
        RULES(_rule_name(_kind, _name))(_as_rule(_op))


def identified(op: FlatNode) -> tuple[str, dict[str, Any]]:
    """The name of the rule for `op` and its attributes. A name counts for more than a number."""
    name = _rule_name(op.family, op.op_name)
    if name not in RULES and not (op.op_name and op.family == _NAMED_ONLY):
        name = _rule_name(op.family, _NAMES.get((op.family, op.number), op.op_name))
    if op.family not in _REDUCING:
        return name, {} if op.scalar is None else {"scalar": op.scalar}
    attributes: dict[str, Any] = {
        "dimensions": op.dimensions,
        "keepdims": any(op.bools[:1]),
        "over_nothing": any(op.properties.get("isEmptyReduce", ())),
    }
    if op.family == _STATISTIC:
        attributes["bias_corrected"] = all(op.properties.get("biasCorrected", ()))
    return name, attributes
