"""A linear map on every array that has a single 1, which gives its matrix."""

from collections.abc import Sequence

from samediff.autodiff.batching import Batcher, call_batched
from samediff.graph.function import DifferentialFunction
from samediff.graph.replay import Alias, Body
from samediff.graph.sizes import Dim
from samediff.graph.variable import SDVariable
from samediff.ops.primitives import arithmetic as ops
from samediff.ops.primitives.elementwise import Cast
from samediff.ops.primitives.indexing import iota
from samediff.ops.primitives.movement import Reshape, filled, reshaped, uniform_value
from samediff.ops.primitives.reduction import Contract

# Ops that keep each element in its place, and give 0 wherever these arguments are all 0.
_KEEP_ZEROS: dict[type[DifferentialFunction], tuple[int, ...]] = {
    Alias: (0,),
    Cast: (0,),
    Reshape: (0,),
    ops.Where: (1, 2),
    ops.add.op_class: (0, 1),
    ops.subtract.op_class: (0, 1),
    ops.negative.op_class: (0,),
    ops.chain_product.op_class: (0,),
    ops.chain_quotient.op_class: (0,),
}


def on_basis(body: Body) -> SDVariable:
    """The stacked results of `body` as its one parameter has a 1 in each place in turn."""
    (unit,) = body.parameters
    batcher = _Diagonals(unit.size, {unit: filled(1, unit.sizes, unit.dtype)})
    return call_batched(body, [_basis(unit)], batcher)[0]


def _basis(like: SDVariable) -> SDVariable:
    places = iota(like.size)
    return reshaped((places[:, None] == places).astype(like.dtype), (like.size, *like.sizes))


class _Diagonals(Batcher):
    """Follows the variables whose i-th example is 0 but for its i-th element.

    A matrix product with one of them only scales the other operand, and so needs no sums.
    """

    def __init__(self, size: Dim, diagonals: dict[SDVariable, SDVariable]) -> None:
        super().__init__(size)
        # For each such variable, one array that holds those elements.
        self._diagonals = diagonals

    def replay(self, op: DifferentialFunction) -> Sequence[SDVariable | None]:
        if isinstance(op, Contract):
            for side, (x, other) in enumerate([op.args, op.args[::-1]]):
                if x in self._diagonals and op.exact[side] and other not in self.batched:
                    self.batched.add(op.output)
                    return [self._product(op, side)]
        elif self._stays_diagonal(op):
            args = [self._diagonals.get(x, self.variable(x)) for x in op.args]
            self._diagonals[op.output] = op.with_properties(self.properties(op))(*args)
        return super().replay(op)

    def _stays_diagonal(self, op: DifferentialFunction) -> bool:
        linear = _KEEP_ZEROS.get(type(op), ())

        def fits(i: int, x: SDVariable) -> bool:
            if i in linear and x in self._diagonals:
                return isinstance(op, Reshape) or x.sizes == op.output.sizes
            return x not in self.batched and (i not in linear or bool(uniform_value(x) == 0))

        is_reached = any(op.args[i] in self._diagonals for i in linear)
        return is_reached and all(fits(i, x) for i, x in enumerate(op.args))

    def _product(self, op: Contract, side: int) -> SDVariable:
        own, others = (op.right, op.left) if side else (op.left, op.right)
        diagonal, other = self._diagonals[op.args[side]], self.variable(op.args[1 - side])
        kept = tuple(label for label in own if label in op.result)
        free = tuple(label for label in op.result if label not in own)
        exact = (True, op.exact[1 - side])
        scaled = Contract(left=own, right=others, result=own + free, exact=exact)(diagonal, other)
        rows: SDVariable = reshaped(scaled, (self.batch, *scaled.sizes[len(own) :]))
        if not kept:
            return rows
        # Along the axes that the result shares with it, each example has only its own place.
        summed = tuple(axis for axis, label in enumerate(own, 1) if label not in kept)
        places, example = _basis(diagonal).sum(summed), (max(own + others) + 1,)
        left, right, result = (example + labels for labels in (kept, free, op.result))
        spread = Contract(left=left, right=right, result=result, exact=(True, False))
        return spread.apply(places, rows)[0]
