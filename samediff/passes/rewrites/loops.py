"""Work moved out of loops, where many small ops become a single large one that fills vectors."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import count

from samediff.autodiff.batching import Batcher
from samediff.graph.dtypes import kind
from samediff.graph.function import DifferentialFunction
from samediff.graph.scope import Scope
from samediff.graph.sizes import Dim, nominal
from samediff.graph.traversal import ancestors
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.arithmetic import add, subtract
from samediff.ops.primitives.control import Loop, has_size_from
from samediff.ops.primitives.elementwise import Elementwise
from samediff.ops.primitives.indexing import Gather, Iota, Scatter, SizeValue, iota
from samediff.ops.primitives.movement import Broadcast, Movement, flipped
from samediff.ops.primitives.reduction import Contract
from samediff.ops.primitives.weights import weight_of
from samediff.passes.rewrites.registry import made_by, rewrite

# How much more memory than its operand a result may take, when it is kept for all steps.
_MOST_GROWTH = 16
_SMALLEST_PRODUCT = 64
# An op of this weight on so few elements is worth moving, from a loop of at least so many steps.
_LEAST_WEIGHT = 6
_MOST_ELEMENTS = 4
_FEWEST_STEPS = 64
# How far back the operands of one op are followed, which keeps the pass linear.
_HORIZON = 32


def _rows_in_turn(x: SDVariable, scope: Scope) -> SDVariable | None:
    """The outer array whose row `step` is `x`, if the loop goes over all of its rows."""
    row = made_by(x, Gather)
    if not row or len(row.args) != 2 or row.args[0].scope.is_inside(scope):
        return None
    array, index = row.args
    order = _order_of_turns(index, array.sizes[0], scope)
    return order(array) if order else None


def _order_of_turns(
    index: SDVariable, rows: Dim, scope: Scope
) -> Callable[[SDVariable], SDVariable] | None:
    """If `index` goes over all the rows, up or down: what puts them in the order of the steps."""
    if scope.steps is None or rows != scope.steps:
        return None
    if index is scope.step:
        return lambda array: array
    countdown = made_by(index, subtract)
    if countdown and _size_in(countdown.args[0]) == rows - 1:
        back = _order_of_turns(countdown.args[1], rows, scope)
        return back and (lambda array: back(flipped(array, 0)))
    return None


def _takes_memory(array: SDVariable) -> bool:
    """A range takes none, nor do copies of one row, so these may have any number of rows."""
    for _ in range(_HORIZON):
        op = array.creator
        if isinstance(op, Iota | Broadcast):
            return False
        operands = [x for x in op.args if x.ndim] if op else []
        is_index = isinstance(op, Elementwise) and kind(array.dtype) == "i"
        if len(operands) != 1 or not (is_index or isinstance(op, Movement)):
            break
        (array,) = operands
    return True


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


def _wastes_vectors(op: DifferentialFunction) -> bool:
    """Whether it is a costly function of a few numbers."""
    is_costly = isinstance(op, Elementwise) and weight_of(op.op_name) >= _LEAST_WEIGHT
    return is_costly and _is_cheap_to_stack(op.output)


def _is_cheap_to_stack(x: SDVariable) -> bool:
    return nominal(x.size) <= _MOST_ELEMENTS and x.type.element is None


def _can_move(x: SDVariable, scope: Scope) -> bool:
    op, is_own = x.creator, x.scope is scope and _rows_in_turn(x, scope) is None
    if not is_own or not isinstance(op, Elementwise | Movement) or not _is_cheap_to_stack(x):
        return False
    # A size or an offset that each step's data sets is not the same for all steps.
    return not any(has_size_from(y, scope) for y in op.dependencies())


def _for_all_steps(
    x: SDVariable,
    steps: Dim,
    stacks: dict[SDVariable, SDVariable],
    ops: Sequence[DifferentialFunction],
) -> SDVariable:
    """The stack of `x`, from the `stacks` of what `ops` compute it from."""
    batcher = Batcher(steps, stacks)
    batcher.batched.update(stacks)
    batcher.run(ops)
    return batcher.spread(x)


@rewrite(Elementwise)
def compute_ahead(op: Elementwise) -> SDVariable | None:
    """f(xs[step]) -> f(xs)[step]"""
    scope, visits = op.scope, count()
    if scope.step is None or scope.steps is None or nominal(scope.steps) < _FEWEST_STEPS:
        return None

    def stays(x: SDVariable) -> bool:
        return next(visits) > _HORIZON or not _can_move(x, scope)

    ops, frontier = ancestors(op.outputs if _wastes_vectors(op) else [], stays)
    varying = [x for x in frontier if x.scope is scope and x is not scope.step]
    rows = {x: array for x in varying if (array := _rows_in_turn(x, scope)) is not None}
    if len(rows) < len(varying) or not any(map(_takes_memory, rows.values())):
        return None
    stacks = rows | {scope.step: iota(scope.steps)}
    return Gather().apply(_for_all_steps(op.output, scope.steps, stacks, ops), scope.step)[0]


@rewrite(Loop)
def take_work_out_of_loop(op: Loop) -> list[SDVariable] | None:
    """What no later step depends on is computed afterward, from stacks of its operands."""
    outputs, after = list(op.outputs), _Afterward(op)
    found = [None, *map(after.total, range(len(op.state))), *map(after.stack, op.items)]
    if all(y is None for y in found):
        return None
    return [old if new is None else new for old, new in zip(outputs, found)]


class _Afterward:
    """Other ways to a loop's outputs. Each gives None unless it is the better one."""

    def __init__(self, loop: Loop) -> None:
        self._loop, self._scope = loop, loop.body.scope
        self._uses = Counter([*(x for op in loop.body.ops for x in op.args), *loop.body.results])
        self._terms = [self._terms_of(i) for i in range(len(loop.state))]
        recurrent = [y for y, terms in zip(loop.next_state, self._terms) if not terms]
        self._recurrent = set(ancestors(recurrent, lambda x: x.scope is not self._scope)[0])
        # A loop that neither reads nor writes rows may take more steps than memory could hold.
        rows = {x: xs for x in self._uses if (xs := _rows_in_turn(x, self._scope)) is not None}
        has_rows = bool(loop.items) or any(map(_takes_memory, rows.values()))
        self._can_stack_more = has_rows and nominal(loop.steps) >= _FEWEST_STEPS
        self._tape_size = sum(nominal(x.size) for x in rows)

    def _terms_of(self, i: int) -> list[tuple[Elementwise, SDVariable]]:
        """What each step adds to state `i` or subtracts from it, if nothing else reads that."""
        terms: list[tuple[Elementwise, SDVariable]] = []
        total = self._loop.next_state[i]
        while self._uses[total] == 1 and total.scope is self._scope:
            if total is self._loop.state[i]:
                return terms if kind(total.dtype) == "f" else []
            step = made_by(total, add) or made_by(total, subtract)
            if not isinstance(step, Elementwise) or step.args[0].sizes != total.sizes:
                break
            total, term = step.args
            terms.append((step, term))
        return []

    def stack(self, item: SDVariable) -> SDVariable | None:
        if self._is_worth_moving([item]):
            return self._computed_stack(item)
        return _rows_in_turn(item, self._scope)

    def total(self, i: int) -> SDVariable | None:
        """The final value of state that only adds up terms. They are summed in another order."""
        if (rows := self._rows_added(i)) is not None:
            return self._loop.initial[i] + rows
        terms = [term for _, term in self._terms[i]]
        if terms and all(map(self._is_weight_gradient, terms)):
            summed = self._summed_product
        elif self._is_worth_moving(terms):
            summed = self._summed_stack
        else:
            return None
        result = self._loop.initial[i]
        for step, term in self._terms[i]:
            result = step(result, summed(term))
        return result

    def _rows_added(self, i: int) -> SDVariable | None:
        """For state to which each step only adds a row of its own: the stack of those."""
        loop, state, following = self._loop, self._loop.state[i], self._loop.next_state[i]
        update = made_by(following, Scatter)
        if not update or update.mode != "add" or len(update.args) != 3 or not loop.backward:
            return None
        before, row, index = update.args
        is_alone = before is state and self._uses[state] == self._uses[following] == 1
        if not is_alone or row.sizes != state.sizes[1:] or not loop.can_stack(row):
            return None
        order = _order_of_turns(index, state.sizes[0], self._scope)
        return order(self._stored_stack(row)) if order else None

    def _split(
        self, values: Sequence[SDVariable]
    ) -> tuple[list[DifferentialFunction], list[SDVariable]]:
        """The ops for `values` that could leave the loop, and what they read of the body."""
        ops, frontier = ancestors(
            values, lambda x: x.creator in self._recurrent or not _can_move(x, self._scope)
        )
        return ops, [x for x in frontier if x.scope is self._scope]

    def _is_worth_moving(self, values: Sequence[SDVariable]) -> bool:
        if not self._can_stack_more:
            return False
        ops, operands = self._split(values)
        fit = (_is_cheap_to_stack(x) or _rows_in_turn(x, self._scope) is not None for x in operands)
        return any(map(_wastes_vectors, ops)) and all(fit)

    def _stored_stack(self, x: SDVariable) -> SDVariable:
        if x is self._scope.step:
            return iota(self._loop.steps)
        return self._loop.stack_of(x) if (rows := _rows_in_turn(x, self._scope)) is None else rows

    def _computed_stack(self, x: SDVariable) -> SDVariable:
        ops, operands = self._split([x])
        stacks = {y: self._stored_stack(y) for y in operands}
        return _for_all_steps(x, self._loop.steps, stacks, ops)

    def _summed_stack(self, term: SDVariable) -> SDVariable:
        return self._computed_stack(term).sum(0)

    def _is_weight_gradient(self, term: SDVariable) -> bool:
        """Whether it is a product whose operands take no more room than the tape they come from."""
        product = made_by(term, Contract)
        if not product or not self._loop.backward or self._uses[term] != 1:
            return False
        kept = [x for x in product.args if _rows_in_turn(x, self._scope) is None]
        if any(x.scope is not self._scope or not self._loop.can_stack(x) for x in kept):
            return False
        room = max(2 * nominal(term.size), self._tape_size)
        stacked = sum(nominal(x.size) for x in kept)
        return nominal(term.size) >= _SMALLEST_PRODUCT and stacked <= room

    def _summed_product(self, term: SDVariable) -> SDVariable:
        product = made_by(term, Contract)
        assert product is not None
        stacks = map(self._stored_stack, product.args)
        return _with_steps(product, True, True, False).apply(*stacks)[0]
