"""Which values get memory of their own. All others are computed inside the stages that use them.

A stored value and everything that is inlined into it make up one MetaOp.
"""

from collections.abc import Container, Sequence
from itertools import islice
from typing import Any

from samediff.graph.dtypes import INT64, is_complex
from samediff.graph.function import DifferentialFunction
from samediff.graph.sizes import Shape, nominal, product
from samediff.graph.variable import SDVariable
from samediff.ops.linalg.lapack import Substitution
from samediff.ops.meta_op import Fused
from samediff.ops.primitives.control import Barrier, Branch, Loop, bodies_of, nested_ops
from samediff.ops.primitives.elementwise import Elementwise
from samediff.ops.primitives.indexing import Check, Gather, Iota, Scatter, SizeValue
from samediff.ops.primitives.lists import EmptyList
from samediff.ops.primitives.movement import (
    Broadcast,
    Concat,
    OverlapAdd,
    Pad,
    Permute,
    Reshape,
    Slice,
    Windows,
)
from samediff.ops.primitives.reduction import Contract, Recurrence, Reduce, RunningSum
from samediff.ops.primitives.weights import weight_of
from samediff.passes.plan import Plan

VIEWS = (Reshape, Permute, Broadcast, Slice, Windows, Check, Barrier, Fused)
SOURCES = (Iota, SizeValue, EmptyList)
STAGED = (Reduce, Contract, RunningSum, Recurrence, Scatter, OverlapAdd, Substitution)
INDEX_ARITHMETIC = ("add", "subtract", "multiply", "negative")
PARTS = ("real", "imag")

# How much work may be done twice rather than go through memory.
_RECOMPUTE_BUDGET = 4
# Larger expressions overflow the registers, and take LLVM more than linear time.
_COSTLIEST_EXPRESSION = 200
_DEEPEST_EXPRESSION = 48
_MOST_CONTEXTS = 8


def reshape_groups(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """The runs of old and of new axes that hold the same elements. Axes of size 1 are left out."""
    before, after = ([i for i, n in enumerate(shape) if n != 1] for shape in (old, new))
    groups = []
    while before or after:
        ends = (
            (i, j)
            for i in range(1, len(before) + 1)
            for j in range(1, len(after) + 1)
            if product(old[k] for k in before[:i]) == product(new[k] for k in after[:j])
        )
        i, j = next(ends, (len(before), len(after)))
        groups.append((before[:i], after[:j]))
        before, after = before[i:], after[j:]
    return groups


def merges_axes(op: DifferentialFunction) -> bool:
    """Whether an index of the result would have to be divided to find the argument's."""
    if not isinstance(op, Reshape):
        return False
    return any(len(old) > 1 for old, _ in reshape_groups(op.args[0].sizes, op.shape))


class Fusion:
    """`stored` holds the results of ops that are materialised.

    `lowered` names the elementwise primitives that stages can compute.
    """

    def __init__(self, plan: Plan, lowered: Container[str]) -> None:
        self._lowered = lowered
        ops = list(nested_ops_in_order(plan.ops))
        self.users: dict[SDVariable, list[DifferentialFunction]] = {}
        for op in ops:
            for x in dict.fromkeys(_operands(op)):
                self.users.setdefault(x, []).append(op)
        self._results = {
            *plan.results,
            *(y for op in ops if isinstance(op, Loop) for y in op.next_state),
        }
        self._updated = {op.args[0] for op in ops if isinstance(op, Scatter)}
        self._cost: dict[SDVariable, float] = {}
        self._is_free: set[SDVariable] = set()
        for op in ops:
            self._estimate(op)
        self.waits = _waits(ops)
        self.stored: set[SDVariable] = set()
        # For each inlined value: the places where it is evaluated, and how deep down.
        self._contexts: dict[SDVariable, set[Any]] = {y: {None} for y in plan.results}
        self._depth: dict[SDVariable, int] = {}
        self._repeated: set[SDVariable] = set()
        for op in reversed(ops):
            self._decide(op)

    def is_lowered(self, op: DifferentialFunction) -> bool:
        """Whether stages can compute `op`, so that it need not be called."""
        if isinstance(op, Elementwise) and op.op_name in (*PARTS, "complex"):
            return True
        if isinstance(op, Check | Barrier | Fused | Reshape):
            return True
        if any(is_complex(x.dtype) for x in (*op.args, *op.outputs)):
            return False
        if isinstance(op, Elementwise):
            return op.op_name in self._lowered
        return isinstance(op, (*VIEWS, *SOURCES, *STAGED, Pad, Concat, Gather))

    def _can_inline(self, op: DifferentialFunction) -> bool:
        if isinstance(op, STAGED) or not self.is_lowered(op) or merges_axes(op):
            return False
        # An inlined Concat evaluates all of its pieces for each element.
        return not isinstance(op, Concat) or (len(op.args) <= 3 and self._cost[op.output] <= 12)

    def _estimate(self, op: DifferentialFunction) -> None:
        """The work for one element of a result, if it is inlined with all that only it needs."""
        if len(op.outputs) != 1 or not self.is_lowered(op):
            return
        y, args = op.output, _operands(op)[: 1 if _is_view(op) else None]
        cost = _own_cost(op)
        for x in dict.fromkeys(args):
            inlined = self._cost.get(x, 1.0)
            if x.size == 1 or (_is_repeated(op, x) and x not in self._is_free):
                inlined = 0.25 if y.size != 1 else min(inlined, 1)
            elif len(self.users[x]) > 1 and inlined > _RECOMPUTE_BUDGET:
                inlined = 1
            cost += inlined if x.constant_value is None or x.size != 1 else 0
        self._cost[y] = cost
        if not self._can_inline(op) or cost > _COSTLIEST_EXPRESSION:
            del self._cost[y]
        elif _is_index_arithmetic(op, self._is_free):
            self._is_free.add(y)

    def _decide(self, op: DifferentialFunction) -> None:
        """Settle the results of `op`, whose users have been settled, and tell its operands."""
        stored = [y for y in op.outputs if y not in self._cost or self._is_worth_storing(op, y)]
        self.stored.update(stored)
        inlined = None if stored or not op.outputs else op.output
        contexts: set[Any] = {op} if inlined is None else self._contexts.get(inlined, set())
        depth = 1 if inlined is None else self._depth.get(inlined, 0) + 1
        is_called = not self.is_lowered(op)
        for i, x in enumerate(_operands(op)):
            own: set[Any]
            if is_called or (isinstance(op, Check) and i > 0):
                own = {(op, i)}
            elif (
                isinstance(op, Elementwise | Check | Barrier | Fused) and x.sizes == op.output.sizes
            ):
                own = contexts
            else:
                own = {(context, op, i) for context in contexts}
            self._contexts.setdefault(x, set()).update(islice(own, _MOST_CONTEXTS))
            self._depth[x] = max(self._depth.get(x, 0), depth)
            in_loop = any(s.step is not None for s in op.scope.lineage[x.scope.depth + 1 :])
            spreads = _is_repeated(op, x) or (inlined is not None and inlined in self._repeated)
            spreads |= _goes_one_by_one(op) and self._cost.get(x, 0) > 2 * _RECOMPUTE_BUDGET
            if in_loop or (spreads and x.size != 1):
                self._repeated.add(x)

    def _is_worth_storing(self, op: DifferentialFunction, y: SDVariable) -> bool:
        if self._depth.get(y, 0) >= _DEEPEST_EXPRESSION:
            return True
        if isinstance(op, Gather) and self._may_be_overwritten(op.args[0]):
            return True  # Reading early lets the write happen in place.
        if y in self._is_free or _is_view(op) or self._is_fused_by_hand(y):
            return False
        if y in self._results or y in self._repeated:
            return True
        return self._cost[y] * (len(self._contexts.get(y, ())) - 1) > _RECOMPUTE_BUDGET

    def _may_be_overwritten(self, x: SDVariable) -> bool:
        """Whether it is a loop's state, or a step of the way to the next one."""
        return x.scope.depth > 0 and (x.creator is None or x in self._updated)

    def is_read_only_where_set(self, op: Scatter) -> bool:
        """Whether nothing that `op` leaves as it was is ever read."""
        y, places = op.output, [*map(id, op.args[2:])]
        reads = (
            isinstance(user, Gather) and [*map(id, user.args)] == [id(y), *places]
            for user in self.users.get(y, ())
        )
        return op.mode == "set" and y not in self._results and all(reads)

    def _is_fused_by_hand(self, y: SDVariable) -> bool:
        return any(isinstance(user, Fused) for user in self.users.get(y, ()))


def _waits(ops: Sequence[DifferentialFunction]) -> dict[SDVariable, int]:
    """For each value that depends on a loop's state: how long after that it is ready."""
    waits = {x: 0 for op in ops if isinstance(op, Loop) for x in op.state}
    for op in ops:
        if earlier := [waits[x] for x in op.args if x in waits]:
            own = weight_of(op.op_name) if isinstance(op, Elementwise) else 0
            waits |= dict.fromkeys(op.outputs, max(earlier) + own)
    return waits


def _own_cost(op: DifferentialFunction) -> float:
    if _is_view(op) or isinstance(op, SOURCES):
        return 0
    return weight_of(op.op_name) if isinstance(op, Elementwise) else 1


def _is_view(op: DifferentialFunction) -> bool:
    picks_one_row = isinstance(op, Gather) and not any(index.ndim for index in op.args[1:])
    return picks_one_row or isinstance(op, VIEWS) or op.op_name in PARTS


def nested_ops_in_order(ops: Sequence[DifferentialFunction]) -> list[DifferentialFunction]:
    """All ops, each after those whose results it uses: a body comes before its owner."""
    return sorted(nested_ops(ops), key=lambda op: op.serial)


def _operands(op: DifferentialFunction) -> Sequence[SDVariable]:
    """What an op reads itself. For a loop or branch, not what its bodies capture."""
    if isinstance(op, Loop | Branch):
        own = op.initial if isinstance(op, Loop) else op.args[:1]
        return [*own, *(y for body in bodies_of(op) for y in body.results)]
    return op.args[:1] if isinstance(op, Barrier) else op.args


def _is_index_arithmetic(op: DifferentialFunction, free: set[SDVariable]) -> bool:
    if isinstance(op, SOURCES):
        return True
    if op.output.dtype != INT64 or not (isinstance(op, VIEWS) or op.op_name in INDEX_ARITHMETIC):
        return False
    return not isinstance(op, Check) and all(
        x in free or x is x.scope.step or (x.size == 1 and x.constant_value is not None)
        for x in op.args
    )


def _goes_one_by_one(op: DifferentialFunction) -> bool:
    """Whether its stage has no axis for vectors, so that costly operands are better made first."""
    if isinstance(op, RunningSum | Recurrence):
        return op.output.size == op.output.sizes[op.axis]
    return isinstance(op, Scatter) and product(op.args[0].sizes[len(op.args) - 2 :]) == 1


def _is_repeated(op: DifferentialFunction, x: SDVariable) -> bool:
    """Whether `op` would evaluate an inlined `x` much more often than `x` has elements."""
    if isinstance(op, Contract):
        evaluations = product(op.label_sizes([arg.sizes for arg in op.args]).values())
    elif isinstance(op, Substitution):
        evaluations = op.output.size * (op.args[0].sizes[-1] if x is op.args[0] else 1)
    elif isinstance(op, Scatter):
        evaluations = x.size if x is op.args[0] else op.args[1].size
    elif isinstance(op, Elementwise | Broadcast | Windows | Pad | Gather):
        evaluations = op.output.size
    else:
        return False
    return nominal(evaluations) > 1.25 * nominal(x.size)
