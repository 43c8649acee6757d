"""The user's ops together with those inside their loops, branches and mapped functions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from samediff.graph.closures import roles_of
from samediff.graph.composite import CompositeOp
from samediff.graph.function import DifferentialFunction
from samediff.graph.inference import infer_with
from samediff.graph.replay import Body
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable

# The arguments of a loop that its first outputs go on from.
_STATE = {"scan": "init", "while_loop": "loop_vars"}


class Part(NamedTuple):
    """One body of an op."""

    owner: DifferentialFunction
    role: str


class Unfolded:
    """`ops` lists the ops of each body before their owner.

    A body keeps the types and the captures that it was recorded with, whatever was edited since.
    So read those from `type_of` and `args`.
    """

    def __init__(self, ops: Iterable[DifferentialFunction]) -> None:
        self.ops: list[DifferentialFunction] = []
        self.args: dict[DifferentialFunction, Sequence[SDVariable]] = {}
        self.parts: dict[DifferentialFunction | SDVariable, Part] = {}
        # For a body's parameter the owner's argument, and for an owner's output the body's results.
        self.passed: dict[SDVariable, list[SDVariable]] = {}
        self.conditions: dict[DifferentialFunction, list[SDVariable]] = {}
        self._types: dict[SDVariable, TensorType] = {}
        for op in ops:
            self._add(op, op.args)

    def type_of(self, x: SDVariable) -> TensorType:
        return self._types.get(x, x.type)

    def _add(self, op: DifferentialFunction, args: Sequence[SDVariable]) -> None:
        self.args[op] = args
        if op in self.parts:
            self._types.update(zip(op.outputs, infer_with(op, [self.type_of(x) for x in args])))
        if isinstance(op, CompositeOp) and (roles := roles_of(type(op))):
            arguments = op.arguments(args)
            if "pred" in arguments:
                self.conditions[op] = [arguments["pred"]]
            state = op.outputs[: len(arguments.get(_STATE.get(op.op_name, ""), ()))]
            for role, (holder, captured, *_) in roles.items():
                body = arguments[holder]
                captures = dict(zip(body.captures, arguments[captured]))
                self._add_body(Part(op, role), body, captures, state)
        self.ops.append(op)

    def _add_body(
        self,
        part: Part,
        body: Body,
        captures: Mapping[SDVariable, SDVariable],
        state: Sequence[SDVariable],
    ) -> None:
        args = self.args[part.owner]
        for x, arg, like in zip(body.parameters, args, (*state, *args[len(state) :])):
            settled = self.type_of(like)
            self._types[x] = settled if like is not arg else x.type._replace(dtype=settled.dtype)
            self.parts[x], self.passed[x] = part, [arg]
        for op in body.ops:
            self.parts[op] = part
            self._add(op, [captures.get(x, x) for x in op.args])
        results = [captures.get(x, x) for x in body.results]
        if part.role == "cond":
            self.conditions[part.owner] = results
            return
        for y, result in zip(part.owner.outputs, results):
            self.passed.setdefault(y, []).append(result)


def bodies_in(op: DifferentialFunction) -> Iterator[Body]:
    return (value for value in op.__dict__.values() if isinstance(value, Body))
