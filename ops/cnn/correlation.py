"""The core of every convolution: a correlation over any number of axes, and its two adjoints.

Images are (batch, *space, in) and weights (*kernel, in, out). With groups they are
(batch, *space, group, in) and (*kernel, in, group, out).
"""

from typing import NamedTuple

from samediff.graph.composite import composite
from samediff.graph.sizes import Shape
from samediff.graph.variable import SDVariable
from samediff.ops.base.shaping import reverse, swapaxes
from samediff.ops.cnn.sliding import Sliding
from samediff.ops.primitives.arithmetic import conjugated
from samediff.ops.primitives.reduction import Contract, Labels

# As for `Contract`: whether a zero in the image, or in the weights, silences the other factor.
Exact = tuple[bool, bool]


class Roles(NamedTuple):
    """The labels of the axes of the three arrays that a correlation relates."""

    windows: Labels
    weights: Labels
    result: Labels

    @classmethod
    def of(cls, weights: SDVariable, sliding: Sliding) -> Roles:
        rank = len(sliding.kernel)
        batch, inputs, outputs = 0, 1, 2
        group = [3] if weights.ndim > rank + 2 else []
        positions, offsets = range(4, 4 + rank), range(4 + rank, 4 + 2 * rank)
        return cls(
            (batch, *positions, *group, inputs, *offsets),
            (*offsets, inputs, *group, outputs),
            (batch, *positions, *group, outputs),
        )


@composite(op_name="_correlate")
def _correlate(
    x: SDVariable, weights: SDVariable, sliding: Sliding, exact: Exact = (False, False)
) -> SDVariable:
    """Each window of `x` times `weights`."""
    roles = Roles.of(weights, sliding)
    product = Contract(left=roles.windows, right=roles.weights, result=roles.result, exact=exact)
    return product.apply(sliding.windows(x), weights)[0]


correlate = _correlate


@_correlate.gradient
def _(
    g: SDVariable, y: SDVariable, x: SDVariable, weights: SDVariable, sliding: Sliding, exact: Exact
) -> tuple[SDVariable, SDVariable]:
    x, weights = conjugated(x), conjugated(weights)
    roles, space = Roles.of(weights, sliding), tuple(x.sizes[i] for i in sliding.axes)
    to_weights = Contract(
        left=roles.result, right=roles.windows, result=roles.weights, exact=(True, exact[0])
    )
    return spread(g, weights, sliding, space, (True, exact[1])), to_weights(g, sliding.windows(x))


def spread(
    y: SDVariable,
    weights: SDVariable,
    sliding: Sliding,
    space: Shape,
    exact: Exact = (False, False),
) -> SDVariable:
    """The adjoint of `correlate` for images of `space`: each of `y` adds a window of `weights`."""
    rank = len(space)
    if set(sliding.strides) == {1}:
        # A correlation with the flipped weights writes each element once, so it is faster.
        margins = tuple(
            (span - 1 - before, n + before - count)
            for span, (before, _), n, count in zip(
                sliding.spans, sliding.margins, space, y.sizes[1:]
            )
        )
        flipped = swapaxes(reverse(weights, range(rank)), rank, -1)
        return correlate(y, flipped, sliding._replace(margins=margins), exact)
    roles = Roles.of(weights, sliding)
    product = Contract(left=roles.result, right=roles.weights, result=roles.windows, exact=exact)
    return sliding.overlapped(product(y, weights), space)
