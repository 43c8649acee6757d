"""MetaOp: several ops that run as one pass over memory, with no array between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Any

from samediff.errors import ArgumentError
from samediff.graph.composite import CompositeOp
from samediff.graph.editing import Rebuilding
from samediff.graph.function import DifferentialFunction, Gradients, OpType
from samediff.graph.graph import Graph
from samediff.graph.inference import infer_from_body
from samediff.graph.replay import Body, Replayer, on_behalf_of
from samediff.graph.scope import Scope, current_scope
from samediff.graph.seams import differentiation
from samediff.graph.shapes import normalize_axes
from samediff.graph.trees import leaves
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.base import Selecting
from samediff.ops.primitives.elementwise import Elementwise


class MetaOpKind(Enum):
    """SameDiff's names for what a MetaOp joins. A is its first op and B its second."""

    # B(A(x)) or B(A(x), y): an op on one array, then an elementwise one.
    PREDICATE = "meta_predicate"
    # B(A(x, y)): an op on two arrays, then one on the result alone.
    INVERTED_PREDICATE = "meta_predicate_inverted"
    # B(reduce(x))
    POSTULATE = "meta_postulate"
    # reduce(A(x))
    REDUCE = "meta_reduce"
    # Any other number or order of ops.
    GRID = "grid"


@dataclass(frozen=True)
class OpDescriptor:
    """An op within a MetaOp, and the axes that it reduces, if any."""

    op: DifferentialFunction
    dimensions: tuple[int, ...] | None


class Fused(Selecting):
    """Its argument, which the compiler is not to store."""

    op_name = "_fused"

    def compute(self, *arrays: Any) -> Sequence[Any]:
        return arrays

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        return grads


class MetaOp(DifferentialFunction):
    """`body` computes its results from its arguments.

    A compiled function is a list of MetaOps, which `meta_ops` shows; `sd.fuse` makes one by hand.
    Either can be called on variables like any op, and has a gradient.
    """

    op_name = "meta_op"
    op_type = OpType.META
    body: Body

    @classmethod
    def holding(
        cls, ops: Sequence[DifferentialFunction], results: Sequence[SDVariable]
    ) -> tuple[MetaOp, list[SDVariable]]:
        """A MetaOp with copies of `ops` in the current graph, and the variables that it reads."""
        made = {y for op in ops for y in op.outputs}
        inputs = list(
            dict.fromkeys(x for op in ops for x in op.args if x not in made and not _is_number(x))
        )

        def copy(*parameters: SDVariable) -> Sequence[SDVariable]:
            replayer = Replayer(dict(zip(inputs, parameters)))
            replayer.run(ops)
            return [replayer.variable(y) for y in results]

        with Scope(current_scope(), scratch=True).entered():
            return cls(body=Body.trace(copy, [x.type for x in inputs])), inputs

    @property
    def ops(self) -> list[DifferentialFunction]:
        """The user's ops that it holds all or part of, in order."""
        return list(dict.fromkeys(op.source or op for op in self.body.ops))

    @property
    def is_backward(self) -> bool:
        """Whether some of it computes gradients of those ops."""
        return any(op.backward for op in self.body.ops)

    @property
    def kind(self) -> MetaOpKind:
        if len(self.ops) != 2 or self.is_backward:
            return MetaOpKind.GRID
        reduces = [op.op_type is OpType.REDUCE for op in self.ops]
        lone = [len({x for x in op.args if not _is_number(x)}) == 1 for op in self.ops]
        if reduces[0]:
            return MetaOpKind.POSTULATE if lone[1] and not reduces[1] else MetaOpKind.GRID
        if reduces[1]:
            return MetaOpKind.REDUCE
        if lone[0]:
            return MetaOpKind.PREDICATE
        return MetaOpKind.INVERTED_PREDICATE if lone[1] else MetaOpKind.GRID

    @property
    def grid_descriptor(self) -> list[OpDescriptor]:
        return [OpDescriptor(op, _reduced_axes(op)) for op in self.ops]

    @property
    def first_op_descriptor(self) -> OpDescriptor:
        return self._descriptor(0)

    @property
    def second_op_descriptor(self) -> OpDescriptor:
        return self._descriptor(1)

    @property
    def first_op(self) -> DifferentialFunction:
        return self.first_op_descriptor.op

    @property
    def second_op(self) -> DifferentialFunction:
        return self.second_op_descriptor.op

    def _descriptor(self, i: int) -> OpDescriptor:
        if i >= len(self.ops):
            raise ArgumentError(
                f"this MetaOp holds {len(self.ops)} ops, so it has no number {i + 1}"
            )
        return self.grid_descriptor[i]

    def _call_body(self, args: Sequence[SDVariable]) -> list[SDVariable]:
        if len(args) != len(self.body.parameters):
            raise ArgumentError(f"it takes {len(self.body.parameters)} arrays, not {len(args)}")
        replayer = Replayer(dict(zip(self.body.parameters, args)))
        for op in self.body.ops:
            replayer.run([op])
            for y in op.outputs if current_scope().root.expands else ():
                if y not in set(self.body.results):
                    with on_behalf_of(op):
                        replayer.variables[y] = Fused()(replayer.variable(y))
        return [replayer.variable(y) for y in self.body.results]

    def infer(self) -> Sequence[TensorType]:
        return infer_from_body(self, self._call_body)[0]

    def expand(self) -> Sequence[SDVariable]:
        return self._call_body(self.args)

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        gradients: Gradients = differentiation["do_diff"](self, grads)
        return gradients

    def __repr__(self) -> str:
        held = ", ".join(op.own_name or op.op_name for op in self.ops)
        return f"<MetaOp {self.kind.name.lower()}{' backward' * self.is_backward}: {held}>"


def fuse(graph: Graph, first: DifferentialFunction, second: DifferentialFunction) -> MetaOp:
    for op in (first, second):
        if len(op.outputs) != 1 or not (op.op_type is OpType.REDUCE or _is_elementwise(op)):
            raise op.blame(ArgumentError("only elementwise ops and reductions can be fused"))
    if first.op_type is second.op_type is OpType.REDUCE:
        raise second.blame(ArgumentError("two reductions cannot be fused"))
    if first.output not in set(second.args):
        raise second.blame(ArgumentError(f"it does not read the result of {first.own_name!r}"))
    if first.output.watched:
        reason = f"a gradient is taken with respect to {first.output.label}, so it must be kept"
        raise first.blame(ArgumentError(reason))
    result = second.output
    with Rebuilding.of(graph) as edit:
        meta_op, inputs = MetaOp.holding([first, second], [result])
        edit.replace_op(second, meta_op.apply(*inputs))
        edit.drop_if_unread([first])
    second.own_name = result.name
    assert isinstance(result.creator, MetaOp)
    return result.creator


def _is_elementwise(op: DifferentialFunction) -> bool:
    """A composite is, if all of its body is."""
    if not isinstance(op, CompositeOp):
        return isinstance(op, Elementwise)
    with Scope(op.scope, scratch=True).entered():
        body = Body.trace(lambda: leaves(op.call_body(op.args)), [])
    return all(map(_is_elementwise, body.ops))


def _is_number(x: SDVariable) -> bool:
    return x.constant_value is not None and x.type.sizes == () and (x.type.weak or not x.name)


def _reduced_axes(op: DifferentialFunction) -> tuple[int, ...] | None:
    if op.op_type is not OpType.REDUCE or op.args[0].type.sizes is None:
        return None
    return normalize_axes(op.properties.get("axis"), op.args[0].ndim)
