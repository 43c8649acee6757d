"""Which variables make up the loss."""

from samediff.autodiff.gradients import DERIVATIVES
from samediff.errors import GradientError
from samediff.graph.dtypes import kind
from samediff.graph.graph import Graph
from samediff.graph.variable import SDVariable


def loss_variables(graph: Graph) -> list[SDVariable]:
    """The marked ones; else the one unconsumed `sd.loss` result; else the one unconsumed float."""
    if graph.losses:
        return list(graph.losses)
    # Taking a gradient neither uses up the loss nor makes a new one.
    ops = [op for op in graph.ops if op.op_name not in DERIVATIVES]
    consumed = {x for op in ops for x in op.args}
    floats = [y for op in ops for y in op.outputs if y not in consumed and kind(y.dtype) == "f"]
    floats = [y for y in floats if y.type.element is None]
    from_loss_ops = [
        y for y in floats if type(y.creator).__module__.startswith("samediff.ops.loss")
    ]
    for candidates in (from_loss_ops, floats):
        if len(candidates) == 1:
            return candidates
    listed = ", ".join(y.label for y in from_loss_ops or floats)
    raise GradientError(
        f"the loss could be any of {listed}" if floats else "the graph has no loss",
        "Mark it with .mark_as_loss() or sd.set_loss_variables(...).",
    )
