"""Work that can be done while compiling."""

from collections.abc import Sequence

import numpy as np

from samediff.graph.sizes import Size, product
from samediff.graph.trees import leaves
from samediff.graph.variable import SDVariable, constant_holding
from samediff.ops.primitives.arithmetic import complex_
from samediff.ops.primitives.base import Primitive
from samediff.ops.primitives.control import Barrier, Branch
from samediff.ops.primitives.elementwise import Elementwise
from samediff.ops.primitives.indexing import Check
from samediff.ops.primitives.movement import (
    Broadcast,
    Concat,
    Movement,
    Pad,
    broadcast,
    reshaped,
    uniform_value,
)
from samediff.ops.primitives.reduction import Sum
from samediff.ops.sizes import size_value
from samediff.passes.rewrites.registry import made_by, rewrite

_LARGEST_FOLDED = 4096


@rewrite(Primitive)
def fold_constants(op: Primitive) -> SDVariable | None:
    """f(constants) -> constant, if it is small. NumPy's result may differ in its last bit."""
    values, y = [x.constant_value for x in op.args], op.output
    if not values or any(v is None for v in values) or isinstance(op, Broadcast | Barrier):
        return None
    is_open = any(type(leaf) is Size for leaf in leaves([y.sizes, *op.__dict__.values()]))
    if len(op.outputs) > 1 or is_open or int(y.size) > _LARGEST_FOLDED:
        return None
    with np.errstate(all="ignore"):
        value = np.array(op.compute(*values)[0], y.dtype, order="C")
    return constant_holding(value, op.scope, y.type.weak)


@rewrite(Check)
def drop_passing_check(op: Check) -> SDVariable | None:
    return op.args[0] if uniform_value(op.args[1]) else None


@rewrite(Branch)
def take_known_branch(op: Branch) -> Sequence[SDVariable] | None:
    known = uniform_value(op.args[0])
    return None if known is None else op.bodies[not known].call([])


@rewrite(Elementwise)
def broadcast_last(op: Elementwise) -> SDVariable | None:
    """f(broadcast(x), y) -> broadcast(f(x, y)), so that f runs on as few elements as it can."""
    if made_by(op.output, complex_) or not any(made_by(x, Broadcast) for x in op.args):
        return None
    small = op(*[spread.args[0] if (spread := made_by(x, Broadcast)) else x for x in op.args])
    return broadcast(small, op.output.sizes)


@rewrite(Movement)
def move_uniform(op: Movement) -> SDVariable | None:
    """Rearranging copies of one value changes nothing."""
    spread = made_by(op.args[0], Broadcast)
    if not spread or spread.args[0].size != 1 or isinstance(op, Pad | Concat):
        return None
    return broadcast(reshaped(spread.args[0], ()), op.output.sizes)


@rewrite(Sum)
def count_uniform(op: Sum) -> SDVariable | None:
    """sum(ones) -> their number"""
    (x,) = op.args
    if uniform_value(x) != 1:
        return None
    count = size_value(product(x.sizes[axis] for axis in op.axes))
    return broadcast(count.astype(x.dtype), op.output.sizes)
