"""Matrix products moved out of loops, where many small ones become a single large one."""

from __future__ import annotations

from collections import Counter

from samediff.graph.scope import Scope
from samediff.graph.sizes import Dim, nominal
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.arithmetic import add, subtract
from samediff.ops.primitives.control import Loop
from samediff.ops.primitives.indexing import Gather, SizeValue
from samediff.ops.primitives.movement import flipped
from samediff.ops.primitives.reduction import Contract
from samediff.passes.rewrites.registry import made_by, rewrite

# How much more memory than its operand a result may take, when it is kept for all steps.
_MOST_GROWTH = 8


def _rows_in_turn(x: SDVariable, scope: Scope) -> SDVariable | None:
    """The outer array whose row `step` is `x`, if the loop goes over all of its rows."""
    row = made_by(x, Gather)
    if not row or len(row.args) != 2 or scope.steps is None:
        return None
    array, index = row.args
    if array.scope.is_inside(scope) or array.sizes[0] != scope.steps:
        return None
    if index is scope.step:
        return array
    countdown = made_by(index, subtract)
    if (
        countdown
        and countdown.args[1] is scope.step
        and _size_in(countdown.args[0]) == scope.steps - 1
    ):
        return flipped(array, 0)
    return None


def _size_in(x: SDVariable) -> Dim | None:
    if x.constant_value is not None:
        return int(x.constant_value)
    return op.size if (op := made_by(x, SizeValue)) else None


def _with_steps(op: Contract, left: bool, right: bool, result: bool) -> Contract:
    """The same product with a leading axis for the steps on some of its arrays."""
    step = (max(op.left + op.right, default=0) + 1,)
    labels = {"left": step * left + op.left, "right": step * right + op.right}
    return Contract(**labels, result=step * result + op.result, exact=op.exact)


@rewrite(Contract)
def project_rows_first(op: Contract) -> SDVariable | None:
    """xs[step] @ w -> (xs @ w)[step]"""
    scope = op.scope
    for side, (x, other) in enumerate([op.args, op.args[::-1]]):
        if other.scope.is_inside(scope) or nominal(op.output.size) > _MOST_GROWTH * nominal(x.size):
            continue
        if _rows_in_turn(x, scope) is not None and x.creator is not None:
            array, index = x.creator.args
            operands = (other, array) if side else (array, other)
            return Gather().apply(_with_steps(op, not side, bool(side), True)(*operands), index)[0]
    return None


@rewrite(Loop)
def take_work_out_of_loop(op: Loop) -> list[SDVariable] | None:
    """A stack of an array's own rows is that array, and a sum of products is one product."""
    outputs = list(op.outputs)
    stacks = [_rows_in_turn(item, op.body.scope) for item in op.items]
    uses = Counter([*(x for inner in op.body.ops for x in inner.args), *op.body.results])
    totals = [_summed_afterward(op, i, uses) for i in range(len(op.state))]
    found = [None, *totals, *stacks]
    if all(y is None for y in found):
        return None
    return [old if new is None else new for old, new in zip(outputs, found)]


def _summed_afterward(op: Loop, i: int, uses: Counter[SDVariable]) -> SDVariable | None:
    """The final value of state that only adds up products, as a weight's gradient does.

    Their operands are stacked instead, which takes about as much memory as the tape that they come
    from. The terms are summed in another order.
    """
    scope, terms, total = op.body.scope, [], op.next_state[i]
    while (step := made_by(total, add)) and uses[total] == 1 and total.scope is scope:
        total, term = step.args
        terms.append(term)
    products = [product for term in terms if (product := made_by(term, Contract))]
    if total is not op.state[i] or uses[total] != 1 or not terms or not op.backward:
        return None
    if len(products) < len(terms):
        return None
    for term, product in zip(terms, products):
        if uses[term] != 1 or term.sizes != total.sizes:
            return None
        kept = [x for x in product.args if _rows_in_turn(x, scope) is None]
        if any(x.scope is not scope or not op.can_stack(x) for x in kept):
            return None
        if sum(nominal(x.size) for x in kept) > 2 * nominal(term.size) or nominal(term.size) < 64:
            return None
    result = op.initial[i]
    for product in products:
        stacked = [
            op.stack_of(x) if (rows := _rows_in_turn(x, scope)) is None else rows
            for x in product.args
        ]
        result = result + _with_steps(product, True, True, False)(*stacked)
    return result
