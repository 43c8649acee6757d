"""What is minimised, and over which variables."""

from collections.abc import Sequence
from functools import reduce

from samediff.autodiff.gradients import gradients
from samediff.autodiff.loss import loss_variables
from samediff.errors import DTypeError, GradientError
from samediff.graph.dtypes import kind, widened
from samediff.graph.graph import Graph
from samediff.graph.traversal import ancestors
from samediff.graph.variable import SDVariable, VariableType, as_tuple
from samediff.ops.base.shaping import as_type
from samediff.ops.primitives.arithmetic import add
from samediff.ops.primitives.indexing import SizeValue
from samediff.training.config import TrainingConfig
from samediff.training.settings import variables_named

_LINEAR = ("add", "cast", "identity", "negative", "subtract", "sum")
_SCALING = ("divide", "multiply")
_NORMS = ("l2_loss", "norm1", "squared_norm")


def configured_losses(graph: Graph, config: TrainingConfig) -> list[SDVariable]:
    if not config.loss_variables:
        return loss_variables(graph)
    losses = [graph.find(name) for name in as_tuple(config.loss_variables)]
    for loss in losses:
        if kind(loss.dtype) != "f":
            raise DTypeError(f"a loss must be a float, but {loss.label} is {loss.dtype}")
    return losses


def total(losses: Sequence[SDVariable]) -> SDVariable:
    return reduce(add, [as_type(y, widened(y.dtype)).sum() for y in losses])


class Objective:
    """The losses, the `weights` that they train, and the next value of each other `statistic`."""

    def __init__(self, graph: Graph, config: TrainingConfig) -> None:
        self.config, self.losses = config, configured_losses(graph, config)
        self.regularized = [set(r.applies_to(graph)) for r in config.regularizers]
        ops, leaves = ancestors(self.losses)
        self.statistics = {
            old: new
            for op in ops
            if op.op_name == "running_batch_norm"
            for old, new in zip(op.args[1:3], op.outputs[1:])
            if old.variable_type is VariableType.VARIABLE
        }
        for target, value in dict(config.updates).items():
            self.statistics[graph.find(target)] = graph.find(value)
        named = config.trainable
        chosen = set(leaves if named is None else variables_named(graph, named))
        self.weights = [w for w in graph.trainable() if w in chosen and w not in self.statistics]
        if not self.weights:
            listed = ", ".join(y.label for y in self.losses)
            raise GradientError(f"there is no variable to train on the loss {listed}")

    def gradients(self) -> list[SDVariable]:
        """For each weight the direction to move against, in at least single precision."""
        signs = [1 if self.config.minimize else -1] * len(self.losses)
        return [as_type(g, widened(g.dtype)) for g in gradients(self.losses, self.weights, signs)]

    def sums_examples(self) -> bool:
        """Whether the loss is seen to add up its examples, as opposed to averaging them."""
        terms = list(self.losses)
        while terms:
            y = terms.pop()
            op = y.creator
            if op is None or not _depends_on_data(y) or _has_examples(y):
                continue
            varying = [x for x in op.args if _depends_on_data(x)]
            if op.op_name in _LINEAR or (op.op_name in _SCALING and len(varying) == 1):
                terms += varying
            elif getattr(op, "reduction", None) != "sum" and not (
                op.op_name in _NORMS and _has_examples(varying[0])
            ):
                return False
        return True


def _depends_on_data(y: SDVariable) -> bool:
    ops, leaves = ancestors([y])
    return any(x.value is None for x in leaves) or any(isinstance(op, SizeValue) for op in ops)


def _has_examples(y: SDVariable) -> bool:
    """Whether `y` still has an axis of examples: an open one, if any of its feeds has one."""
    return _is_open(y) or (y.shape != () and not any(map(_is_open, ancestors([y])[1])))


def _is_open(x: SDVariable) -> bool:
    return x.shape is None or not isinstance(x.size, int)
