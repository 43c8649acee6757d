"""Leaves, assertions, and the functional control flow of TensorFlow 2."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from samediff.formats.dataflow.nodes import Opaque
from samediff.formats.dataflow.translation import Assertion, Context, Value, choose, repeat, truth
from samediff.formats.importing.builder import DeclaredShape
from samediff.formats.tensorflow.rules.table import RULES
from samediff.graph.dtypes import Array, DataType, as_dtype
from samediff.graph.shapes import require_rank
from samediff.graph.variable import SDVariable
from samediff.ops import base, math


@RULES("Const", "HostConst")
def _const(*, node: Context, value: Array | Opaque, dtype: DataType | None = None) -> list[Value]:
    return [
        value if isinstance(value, Opaque) else node.translator.constant(node.source.name, value)
    ]


@RULES("Placeholder", "PlaceholderV2")
def _placeholder(*, node: Context, dtype: DataType, shape: DeclaredShape = None) -> SDVariable:
    return node.translator.placeholder(node.source.name, as_dtype(dtype), shape)


@RULES("PlaceholderWithDefault")
def _default(x: Value, *, dtype: DataType, shape: DeclaredShape = None) -> list[Value]:
    return [x]


@RULES("Identity", "IdentityN", "Snapshot", "DeepCopy", "DebugGradientIdentity", op=base.identity)
@RULES("NoOp", "ControlTrigger", "GuaranteeConst", "RefIdentity")
def _identity(*values: Value) -> Sequence[Value]:
    return values


@RULES("Copy", "CopyHost")
def _copy(x: Value, *, tensor_name: str = "", debug_ops_spec: Sequence[str] = ()) -> list[Value]:
    return [x]


@RULES("EnsureShape")
def _ensure_shape(x: SDVariable, *, shape: Sequence[int] | None) -> SDVariable:
    if shape is None:
        return x
    required = np.array(shape, np.int64)
    if x.type.sizes is not None:
        require_rank(x.sizes, len(shape), "the tensor")
    fits = (base.shape(x) == required) | (required == -1)
    return base.assert_that(x, fits, f"the shape must be {list(shape)}")


@RULES("StopGradient", "PreventGradient", op=base.stop_gradient)
def _stop_gradient(x: SDVariable, *, message: str = "") -> SDVariable:
    return base.stop_gradient(x)


@RULES("Assert")
def assertion(holds: SDVariable, *data: Value, node: Context) -> list[Assertion]:
    texts = [x.text for x in data if isinstance(x, Opaque) and x.text]
    return [Assertion(holds, " ".join([f"{node.source.name} failed.", *texts]))]


@RULES("CheckNumerics", "CheckNumericsV2")
def _check_numerics(x: SDVariable, *, message: str = "") -> SDVariable:
    return base.assert_that(x, math.is_finite(x), f"{message}: there is a NaN or an infinity")


@RULES("PartitionedCall", "StatefulPartitionedCall")
def _call(*arguments: Value, node: Context, f: str, Tout: object = ()) -> list[Value]:
    return node.translator.call(f, arguments)


@RULES("If", "StatelessIf", op="if_cond")
def _if(
    holds: Value,
    *inputs: Value,
    node: Context,
    then_branch: str,
    else_branch: str,
    Tout: object = (),
) -> list[Value]:
    call = node.translator.call
    return choose(holds, partial(call, then_branch, inputs), partial(call, else_branch, inputs))


@RULES("Case", "StatelessCase")
def _case(
    index: SDVariable, *inputs: Value, node: Context, branches: Sequence[str], Tout: object = ()
) -> list[Value]:
    def among(first: int, end: int) -> list[Value]:
        if end - first == 1:
            return node.translator.call(branches[first], inputs)
        middle = (first + end) // 2
        is_early = (index >= 0) & (index < middle)  # The last branch is the default.
        return choose(is_early, partial(among, first, middle), partial(among, middle, end))

    return among(0, max(len(branches), 1))


RULES("ToBool")(truth)


@RULES("While", "StatelessWhile", op="while_loop")
def _while(*initial: Value, node: Context, cond: str, body: str) -> list[Value]:
    call = node.translator.call
    return repeat(initial, partial(call, cond), partial(call, body))
