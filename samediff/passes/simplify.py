"""Rewrites a plan into a cheaper one with the same results, for the native executor."""

from samediff.graph.function import DifferentialFunction
from samediff.graph.variable import SDVariable
from samediff.ops.primitives.control import Branch, Loop, nested_ops
from samediff.passes.plan import Plan
from samediff.passes.prune import copy_plan
from samediff.passes.rewrites import rules_for
from samediff.passes.workbench import Outputs, Workbench


class Simplifier(Workbench):
    """Tries the rules on each op as it is recorded. What they record is simplified in turn."""

    def improved(self, op: DifferentialFunction) -> Outputs:
        types = [(y.dtype, y.ndim) for y in op.outputs]
        with op.scope.entered():
            for rule in rules_for(op):
                replacement = rule(op)
                if replacement is not None:
                    outputs = (
                        (replacement,)
                        if isinstance(replacement, SDVariable)
                        else tuple(replacement)
                    )
                    assert [(y.dtype, y.ndim) for y in outputs] == types, rule
                    return outputs
        return op.outputs


def simplify(plan: Plan) -> Plan:
    plan = copy_plan(plan, Simplifier())
    # Simplifying a loop or a branch can leave state and results that nothing reads.
    if any(isinstance(op, Loop | Branch) for op in nested_ops(plan.ops)):
        plan = copy_plan(plan, Workbench())
    return plan
