"""A run on NumPy that remembers how each array with a NaN or an infinity came about."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from samediff.graph.dtypes import Array, is_inexact
from samediff.graph.function import DifferentialFunction
from samediff.graph.replay import Body
from samediff.graph.sizes import substitute
from samediff.graph.traversal import ancestors
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.control import Loop
from samediff.passes.expand import expand
from samediff.passes.plan import Plan, Request
from samediff.passes.prune import copy_plan
from samediff.passes.workbench import Expansion, Workbench
from samediff.runtime.evaluation import read_only, with_sizes
from samediff.runtime.numpy_executor import NumpyExecutor, Sizes, Values


@dataclass(frozen=True)
class Entry:
    """`result` is the value of a leaf, or a loop's stack of `arrays`, or else `op` of `arrays`."""

    result: Array
    op: DifferentialFunction | None = None
    arrays: Sequence[Array] = ()
    iteration: tuple[int, ...] = ()
    leaf: SDVariable | None = None


class _Unmerged(Workbench):
    """Equal ops from two of the user's lines stay apart, so that the right line is blamed."""

    def identity(self, op: DifferentialFunction) -> Any:
        key = super().identity(op)
        return key and (key, op.source, op.backward)


class _UnmergedExpansion(_Unmerged, Expansion):
    pass


class _WithoutCheckpoints(_UnmergedExpansion):
    """The gradient of each loop then runs backward through the steps one by one."""

    def record_primitive(self, op: DifferentialFunction) -> tuple[SDVariable, ...]:
        if isinstance(op, Loop):
            op.checkpoint = False
        return super().record_primitive(op)


@dataclass
class _Pass:
    """A loop that is running, with the items of its steps so far."""

    op: Loop
    limit: int
    checkpoints: bool
    rows: list[Sequence[Array]]

    @property
    def iteration(self) -> tuple[int, ...]:
        """The step of the user's loop. It is lost in the stages of a checkpointed gradient."""
        if not self.op.backward:
            return (len(self.rows),)
        in_stages = self.checkpoints and getattr(self.op.source, "checkpoint", False)
        return () if in_stages else (self.limit - 1 - len(self.rows),)


class Tape(NumpyExecutor):
    """`entries` are in the order of the run, by the id of their result. Nothing is updated."""

    def __init__(self, request: Request, arrays: tuple[Array, ...], checkpoints: bool) -> None:
        self._checkpoints = checkpoints
        kind = _UnmergedExpansion if checkpoints else _WithoutCheckpoints
        plan = expand(request, [array.shape for array in arrays], kind)
        self.plan = copy_plan(Plan(plan.inputs, plan.outputs, {}, plan.conditions), _Unmerged())
        named = {id(x.value): x for x in ancestors(request.outputs)[1] if x.name}
        self._leaves = {x: named[id(x.value)] for x in self.plan.stored if id(x.value) in named}
        self._leaves.update(zip(self.plan.inputs, request.inputs))
        self._passes: list[_Pass] = []
        self.entries: dict[int, Entry] = {}
        self.results: list[Array] = []
        self.run(arrays)

    def _note(self, entry: Entry) -> None:
        self.entries.setdefault(id(entry.result), entry)

    def _run_ops(
        self,
        ops: Sequence[DifferentialFunction],
        results: Sequence[SDVariable],
        values: Values,
        sizes: Sizes,
    ) -> None:
        if ops is not self.plan.ops:
            return super()._run_ops(ops, results, values, sizes)
        for x, leaf in self._leaves.items():
            if _is_faulty(values[x]):
                self._note(Entry(values[x], leaf=leaf))
        super()._run_ops(ops, results, values, sizes)
        self.results = [values[y] for y in results]

    def _compute(self, op: DifferentialFunction, arrays: list[Array], sizes: Sizes) -> list[Array]:
        outputs = [read_only(y) for y in super()._compute(op, arrays, sizes)]
        for y in filter(_is_faulty, outputs):
            iteration = tuple(step for running in self._passes for step in running.iteration)
            self._note(Entry(y, with_sizes(op, sizes), arrays, iteration))
        return outputs

    def _call(
        self, body: Body, arguments: Sequence[Array], outer: Values, sizes: Sizes
    ) -> list[Array]:
        results = super()._call(body, arguments, outer, sizes)
        if self._passes and body is (running := self._passes[-1]).op.body:
            running.rows.append(results[len(running.op.state) :])
        return results

    def _loop(self, op: Loop, values: Values, sizes: Sizes) -> list[Array]:
        self._passes.append(_Pass(op, int(substitute(op.limit or 0, sizes)), self._checkpoints, []))
        outputs = [read_only(y) for y in super()._loop(op, values, sizes)]
        for stack, items in zip(outputs[1 + len(op.state) :], zip(*self._passes.pop().rows)):
            if _is_faulty(stack):
                self._note(Entry(stack, op, items))
        return outputs


def _is_faulty(array: Array) -> bool:
    return is_inexact(array.dtype) and not np.isfinite(array).all()
