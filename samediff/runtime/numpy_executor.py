"""The NumPy executor: the plain definition of every result."""

from collections.abc import MutableMapping, Sequence
from itertools import count

import numpy as np

from samediff.graph.dtypes import Array
from samediff.graph.function import DifferentialFunction
from samediff.graph.replay import Body
from samediff.graph.sizes import Atom, Dim, substitute
from samediff.graph.variable import SDVariable
from samediff.ops.primitives import lists
from samediff.ops.primitives.control import Branch, Loop
from samediff.passes.plan import Plan
from samediff.passes.prune import copy_plan
from samediff.passes.workbench import Workbench
from samediff.runtime.evaluation import evaluate, read_only

Values = MutableMapping[SDVariable, Array]
Sizes = dict[Atom, int]


class NumpyExecutor:
    def __init__(self, plan: Plan) -> None:
        self.plan = copy_plan(plan, Workbench())

    def run(self, arrays: tuple[Array, ...]) -> tuple[Array, ...] | None:
        """The plan's outputs; None, with nothing done, unless `arrays` are just what it takes."""
        plan = self.plan
        if len(arrays) != len(plan.inputs) or any(
            type(array) is not np.ndarray or array.dtype != x.dtype
            for array, x in zip(arrays, plan.inputs)
        ):
            return None
        sizes = plan.sizes_for([array.shape for array in arrays])
        if sizes is None:
            return None
        values = {x: read_only(x.value) for x in plan.stored if x.value is not None}
        values.update(zip(plan.inputs, map(read_only, arrays)))
        token = lists.store.set(lists.ListStore())
        try:
            with np.errstate(all="ignore"):
                self._run_ops(plan.ops, plan.results, values, sizes)
        finally:
            lists.store.reset(token)
        results = [np.array(values[y], order="C") for y in plan.results]
        for target, value in zip(plan.updates, results[len(plan.outputs) :]):
            np.copyto(target.value, value)  # type: ignore[arg-type]
        return tuple(results[: len(plan.outputs)])

    def _run_ops(
        self,
        ops: Sequence[DifferentialFunction],
        results: Sequence[SDVariable],
        values: Values,
        sizes: Sizes,
    ) -> None:
        for op, finished in zip(ops, _last_uses(ops, results)):
            if isinstance(op, Loop):
                outputs = self._loop(op, values, sizes)
            elif isinstance(op, Branch):
                outputs = self._call(op.bodies[not values[op.args[0]]], [], values, sizes)
            else:
                outputs = self._compute(op, [values[x] for x in op.args], sizes)
            values.update(zip(op.outputs, map(read_only, outputs)))
            for x in finished:
                del values[x]

    def _compute(self, op: DifferentialFunction, arrays: list[Array], sizes: Sizes) -> list[Array]:
        return evaluate(op, arrays, sizes)

    def _call(
        self, body: Body, arguments: Sequence[Array], outer: Values, sizes: Sizes
    ) -> list[Array]:
        values = {x: outer[x] for x in body.captures} | dict(zip(body.parameters, arguments))
        self._run_ops(body.ops, body.results, values, sizes)
        return [values[y] for y in body.results]

    def _loop(self, op: Loop, values: Values, sizes: Sizes) -> list[Array]:
        state = [values[x] for x in op.initial]
        rows: list[list[Array]] = []
        for step in count() if op.limit is None else range(_value(op.limit, sizes)):
            if op.conditional and not state[0]:
                break
            results = self._call(op.body, [np.array(step), *state], values, sizes)
            state = results[: len(state)]
            rows.append(results[len(state) :])
        sizes.update({symbol: len(rows) for _, _, symbol in op.revealed_sizes()})
        shapes = [[_value(n, sizes) for n in y.sizes] for y in op.stacks]
        stacks = [
            np.array([row[i] for row in rows], y.dtype).reshape(shapes[i])
            for i, y in enumerate(op.stacks)
        ]
        return [np.empty((len(rows), 0), np.int64), *state, *stacks]


def _value(size: Dim, sizes: Sizes) -> int:
    return int(substitute(size, sizes))


def _last_uses(
    ops: Sequence[DifferentialFunction], results: Sequence[SDVariable]
) -> list[set[SDVariable]]:
    """For each op, the arguments that nothing reads afterward."""
    needed, finished = set(results), []
    for op in reversed(ops):
        finished.append(set(op.args) - needed)
        needed.update(op.args)
    return finished[::-1]
