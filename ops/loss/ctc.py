"""Connectionist temporal classification."""

import math

from samediff.errors import ArgumentError
from samediff.graph.composite import Floating, composite
from samediff.graph.shapes import require_at_least, require_equal, require_rank
from samediff.graph.variable import SDVariable, constant
from samediff.ops.base.indexing import checked_indices, positions
from samediff.ops.base.padding import pad
from samediff.ops.base.shaping import stack
from samediff.ops.control_flow import scan
from samediff.ops.math.reductions import log_sum_exp
from samediff.ops.nn.activations import log_softmax
from samediff.ops.primitives.arithmetic import where
from samediff.ops.primitives.indexing import Gather, checked, iota
from samediff.ops.primitives.movement import broadcast, narrowed, reshaped
from samediff.ops.rnn.sequences import checked_lengths
from samediff.ops.sizes import size_value

__all__ = ["ctc_loss"]


@composite
def ctc_loss(
    labels: SDVariable,
    logits: Floating,
    label_lengths: SDVariable | None = None,
    logit_lengths: SDVariable | None = None,
    blank_index: int = 0,
) -> SDVariable:
    """For each example, -log of the chance that its frames spell its labels, by any alignment.

    Integer `labels` (batch, length) and `logits` (batch, time, classes) give (batch,). What lies
    beyond the lengths (batch,) is ignored. Labels that no alignment spells have an infinite loss,
    whose gradient is 0.
    """
    require_rank(labels.sizes, 2, "labels")
    require_rank(logits.sizes, 3, "logits")
    (_, length), (batch, time, classes) = labels.sizes, logits.sizes
    require_equal(labels.sizes[0], batch, "there are labels for {0} examples but logits for {1}")
    needed = blank_index + 1 if blank_index >= 0 else -blank_index
    require_at_least(classes, needed, f"blank_index {blank_index} is not one of {{0}} classes")
    blank = size_value(blank_index if blank_index >= 0 else classes + blank_index)
    label_lengths = checked_lengths(label_lengths, batch, length, "label_lengths")[:, None]
    logit_lengths = checked_lengths(logit_lengths, batch, time, "logit_lengths")[:, None]

    counts = iota(length) < label_lengths
    labels = checked_indices(where(counts, labels, blank), classes, 2, wrap=False)
    labels = checked(
        labels, ~(counts & (labels == blank)).any(), ArgumentError, "a label is the blank"
    )
    # An alignment moves along the states blank, label, blank, ..., label, blank.
    pairs = reshaped(stack([broadcast(blank, labels.sizes), labels], -1), (batch, 2 * length))
    states = pad(pairs, ((0, 0), (0, 1)), constant_values=blank)
    may_skip = states != _delayed(states, 2, blank)
    by_class = log_softmax(logits).swapaxes(1, 2)
    emitted = Gather()(by_class, positions(states.sizes, 0), states).transpose(2, 0, 1)
    never = constant(-math.inf, logits.dtype)

    def step(reached: SDVariable, frame: tuple[SDVariable, SDVariable]) -> tuple[SDVariable, None]:
        t, chances = frame
        skipping = where(may_skip, _delayed(reached, 2, never), never)
        arriving = log_sum_exp(stack([reached, _delayed(reached, 1, never), skipping]), 0)
        return where(t < logit_lengths, arriving + chances, reached), None

    place = broadcast(positions(states.sizes, 1), states.sizes)
    reached, _ = scan(step, where(place == 0, 0, never), (iota(time), emitted))
    is_final = (place == 2 * label_lengths) | (place == 2 * label_lengths - 1)
    total = log_sum_exp(where(is_final, reached, never), 1)
    return where(total == never, math.inf, -total)


def _delayed(rows: SDVariable, places: int, fill: SDVariable) -> SDVariable:
    return narrowed(pad(rows, ((0, 0), (places, 0)), constant_values=fill), 1, 0, rows.sizes[1])
