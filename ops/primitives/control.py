"""The loop and the branch that all control flow expands to.

A body refers to outer variables directly. They are also the op's last arguments, so that every
walk over the graph sees them.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from samediff.errors import DTypeError, ShapeError
from samediff.graph.dtypes import INT64
from samediff.graph.function import DifferentialFunction, Gradients, OpType, Revealed
from samediff.graph.replay import Body, Replayer, alias
from samediff.graph.scope import Scope, current_scope
from samediff.graph.shapes import require_equal
from samediff.graph.sizes import Dim, sources
from samediff.graph.types import TensorType, joined_element
from samediff.graph.variable import SDVariable, constant
from samediff.ops.primitives.base import Primitive
from samediff.ops.primitives.movement import broadcast, reshaped

STEP = TensorType(INT64, ())
Step = Callable[..., Sequence[SDVariable]]

_CHANGING_SHAPE_HINT = "Collect values in a TensorArray, or give while_loop shape_invariants."


class Loop(DifferentialFunction):
    """Runs `body(step, *state) -> (*state, *items)` for step = 0, 1, ..., `limit` - 1.

    A `conditional` loop also ends once its first state, a bool, is false. The outputs are an empty
    array with one row for each step taken, the final state, and the stack of each item.
    """

    op_name = "_loop"
    op_type = OpType.LOGIC
    body: Body
    limit: Dim | None
    conditional: bool
    # Whether its gradient keeps only every sqrt(n)-th state, and computes the others again.
    checkpoint: bool

    @property
    def state(self) -> Sequence[SDVariable]:
        return self.body.parameters[1:]

    @property
    def initial(self) -> Sequence[SDVariable]:
        return self.args[: len(self.state)]

    @property
    def next_state(self) -> Sequence[SDVariable]:
        return self.body.results[: len(self.state)]

    @property
    def items(self) -> Sequence[SDVariable]:
        return self.body.results[len(self.state) :]

    @property
    def final(self) -> Sequence[SDVariable]:
        return self.outputs[1 : 1 + len(self.state)]

    @property
    def stacks(self) -> Sequence[SDVariable]:
        return self.outputs[1 + len(self.state) :]

    @property
    def steps(self) -> Dim:
        return self.output.sizes[0]

    def infer(self) -> Sequence[TensorType]:
        steps = Revealed().size if self.conditional or self.limit is None else self.limit
        for i, (before, after) in enumerate(zip(self.state, self.next_state)):
            agreed_type(
                before.type,
                after.type,
                f"loop variable {i - self.conditional}",
                "before a step",
                "after it",
                _CHANGING_SHAPE_HINT,
            )
        final = [x.type._replace(weak=False) for x in self.state]
        return [
            TensorType(INT64, (steps, 0)),
            *final,
            *(self._stacked(y, steps) for y in self.items),
        ]

    def _stacked(self, item: SDVariable, steps: Dim) -> TensorType:
        if not self.can_stack(item):
            raise ShapeError(
                "the shape of a step's output depends on data, so the outputs cannot be stacked",
                "Write them to a TensorArray and concat it.",
            )
        sizes = None if item.type.sizes is None else (steps, *item.sizes)
        return item.type._replace(sizes=sizes, weak=False)

    def can_stack(self, item: SDVariable) -> bool:
        return not has_size_from(item, self.body.scope)

    def stack_of(self, item: SDVariable) -> SDVariable:
        """The values that a variable of the body takes, as one more output if there is none yet."""
        for existing, stack in zip(self.items, self.stacks):
            if existing is item:
                return stack
        self.body.add_result(item)
        self.args = (*self.initial, *self.body.captures)
        return self.add_outputs([self._stacked(item, self.steps)])[0]

    def replay(self, replayer: Replayer) -> Sequence[SDVariable | None]:
        kept = [i for i, x in enumerate(self.state) if replayer.is_needed(x)]
        stacked = [len(self.state) + i for i, y in enumerate(self.stacks) if replayer.is_needed(y)]

        def step(*parameters: SDVariable) -> Sequence[SDVariable]:
            for i, new in zip([-1, *kept], parameters):
                replayer.bind(self.body.parameters[i + 1], new)
            return replayer.results_of(
                [self.body.results[i] for i in kept + stacked], self.body.scope
            )

        initial = [replayer.variable(self.args[i]) for i in kept]
        elements = [replayer.type(self.state[i].type).element for i in kept]
        types = [x.type._replace(element=element) for x, element in zip(initial, elements)]
        limit = None if self.limit is None else replayer.size(self.limit)
        outputs = _record_loop(step, initial, limit, types, self.conditional, self.checkpoint)
        found = dict(zip([-1, *kept, *stacked], outputs))
        return [found.get(i - 1) for i in range(len(self.outputs))]


class Branch(DifferentialFunction):
    """The results of the first of `bodies` if its first argument is true, else of the second."""

    op_name = "_branch"
    op_type = OpType.LOGIC
    bodies: tuple[Body, Body]

    def infer(self) -> Sequence[TensorType]:
        types = []
        for i, (a, b) in enumerate(zip(*(body.results for body in self.bodies))):
            if any(has_size_from(y, body.scope) for y, body in zip((a, b), self.bodies)):
                raise ShapeError(f"the shape of result {i} depends on data inside a branch")
            types.append(agreed_type(a.type, b.type, f"result {i}", "if true", "if false"))
        return types

    def result_of(self, side: int, x: SDVariable) -> SDVariable:
        """One more output: a variable of one side, or zeros if the other side is taken."""
        with self.bodies[1 - side].scope.entered():
            # The alias keeps them from merging with equal zeros that come after the branch.
            zeros = broadcast(alias(constant(0, x.dtype)), x.sizes)
        self.bodies[side].add_result(x)
        self.bodies[1 - side].add_result(zeros)
        self.args = (self.args[0], *dict.fromkeys(x for b in self.bodies for x in b.captures))
        return self.add_outputs([x.type._replace(weak=False)])[0]

    def replay(self, replayer: Replayer) -> Sequence[SDVariable | None]:
        kept = [i for i, y in enumerate(self.outputs) if replayer.is_needed(y)]

        def side(body: Body) -> Step:
            return lambda: replayer.results_of([body.results[i] for i in kept], body.scope)

        found = dict(zip(kept, branch(replayer.variable(self.args[0]), *map(side, self.bodies))))
        return [found.get(i) for i in range(len(self.outputs))]


class Barrier(Primitive):
    """Its first argument, as a value that only exists once the others do."""

    op_name = "_barrier"

    @property
    def differentiable_args(self) -> Sequence[SDVariable]:
        return self.args[:1]

    def infer(self) -> Sequence[TensorType]:
        return [self.args[0].type]

    def compute(self, *arrays: Any) -> Sequence[Any]:
        return arrays[:1]

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        return [*grads, *[None] * (len(self.args) - 1)]


def bodies_of(op: DifferentialFunction) -> Sequence[Body]:
    return [op.body] if isinstance(op, Loop) else op.bodies if isinstance(op, Branch) else []


def nested_ops(ops: Iterable[DifferentialFunction]) -> Iterator[DifferentialFunction]:
    """Each of `ops`, followed by the ops of its bodies."""
    for op in ops:
        yield op
        for body in bodies_of(op):
            yield from nested_ops(body.ops)


def has_size_from(x: SDVariable, scope: Scope) -> bool:
    """Whether one of its sizes is revealed by data inside `scope`."""
    return any(y.scope.is_inside(scope) for size in x.type.sizes or () for y in sources(size))


def agreed_type(
    a: TensorType, b: TensorType, role: str, first: str, second: str, hint: str | None = None
) -> TensorType:
    """The one type that a value must have on two paths."""
    mismatch = f"{role} is {a} {first} but {b} {second}"
    if a.dtype != b.dtype or (a.element is None) != (b.element is None):
        raise DTypeError(mismatch, "Cast one of them with .astype(...).")
    if a.sizes is None or b.sizes is None:
        return TensorType(a.dtype, b.sizes if a.sizes is None else a.sizes)
    if len(a.sizes) != len(b.sizes):
        raise ShapeError(mismatch)
    sizes = tuple(require_equal(m, n, mismatch, hint) for m, n in zip(a.sizes, b.sizes))
    return TensorType(a.dtype, sizes, element=joined_element(a.element, b.element))


def loop(
    step: Step,
    initial: Sequence[SDVariable],
    limit: Dim | None,
    *,
    types: Sequence[TensorType] | None = None,
    conditional: bool = False,
    checkpoint: bool = False,
) -> Loop:
    """Record a Loop whose body is `step`, with state of `types` (by default, of `initial`)."""
    types = types or [x.type for x in initial]
    recorded = _record_loop(step, initial, limit, types, conditional, checkpoint)[0].creator
    assert isinstance(recorded, Loop)
    return recorded


def _record_loop(
    step: Step,
    initial: Sequence[SDVariable],
    limit: Dim | None,
    types: Sequence[TensorType],
    conditional: bool,
    checkpoint: bool,
) -> Sequence[SDVariable]:
    def traced(counter: SDVariable, *state: SDVariable) -> Sequence[SDVariable]:
        scope = current_scope()
        scope.step, scope.steps = counter, None if conditional else limit
        results = step(counter, *state)
        return [*map(_with_sizes_of, state, results), *results[len(state) :]]

    body = Body.trace(traced, [STEP, *types])
    op = Loop(body=body, limit=limit, conditional=conditional, checkpoint=checkpoint)
    return op.apply(*initial, *body.captures)


def _with_sizes_of(before: SDVariable, after: SDVariable) -> SDVariable:
    """A size that only the data of a step reveals has to be checked within that step."""
    old, new = before.type.sizes or (), after.type.sizes or ()
    if old == new or len(old) != len(new) or not any(map(sources, new)):
        return after
    reason = "an axis of a loop variable has size {0} before a step but {1} after it"
    for m, n in zip(old, new):
        require_equal(m, n, reason, _CHANGING_SHAPE_HINT)
    return reshaped(after, old)


def branch(condition: SDVariable, if_true: Step, if_false: Step) -> Sequence[SDVariable]:
    bodies = Body.trace(if_true, []), Body.trace(if_false, [])
    captures = dict.fromkeys(bodies[0].captures + bodies[1].captures)
    return Branch(bodies=bodies).apply(condition, *captures)
