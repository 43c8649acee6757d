"""Keeps a zero gradient zero in the rules that users write with plain *, / and @."""

from collections.abc import Callable, Sequence

from samediff.graph.function import DifferentialFunction, Gradients
from samediff.graph.replay import Replayer, alias
from samediff.graph.traversal import ancestors, older_than
from samediff.graph.variable import SDVariable, variables_in
from samediff.ops.primitives.arithmetic import chain_product, chain_quotient, divide, multiply
from samediff.ops.primitives.reduction import Contract


def with_exact_zeros(
    rule: Callable[[list[SDVariable]], Gradients], grads: Sequence[SDVariable]
) -> Gradients:
    """`rule(grads)`, with each product by a slope made 0 where the gradient is."""
    own = list(map(alias, grads))
    found = rule(own)
    replayer = _ExactProducts(own)
    for op in ancestors(variables_in(list(found)), older_than(own))[0]:
        if not replayer.gradients.isdisjoint(op.differentiable_args):
            replayer.run([op])
    return [replayer.variable(g) if isinstance(g, SDVariable) else g for g in found]


class _ExactProducts(Replayer):
    def __init__(self, gradients: Sequence[SDVariable]) -> None:
        super().__init__()
        # The variables that are computed from the incoming gradients.
        self.gradients = set(gradients)

    def replay(self, op: DifferentialFunction) -> Sequence[SDVariable | None]:
        carries = tuple(x in self.gradients for x in op.args)
        if any(carries):
            self.gradients.update(op.outputs)
        if sorted(carries) == [False, True]:
            a, b = map(self.variable, op.args)
            if type(op) is multiply.op_class:
                return [chain_product(a, b) if carries[0] else chain_product(b, a)]
            if type(op) is divide.op_class and carries[0]:
                return [chain_quotient(a, b)]
            if isinstance(op, Contract) and not any(op.exact):
                return op.with_properties(op.properties | {"exact": carries}).apply(a, b)
        return op.replay(self)
