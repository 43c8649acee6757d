"""Where a sliding window goes: layouts, strides, dilation and padding, for any number of axes.

Inside this package an image is (batch, *space, channels).
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from samediff.errors import ArgumentError, one_of
from samediff.graph.shapes import as_int, require_at_least, require_rank
from samediff.graph.sizes import Dim, Shape, ceil_divide, positive
from samediff.graph.variable import SDVariable, SizeLike, constant
from samediff.ops.base.padding import pad_with
from samediff.ops.primitives.movement import OverlapAdd, Windows, narrowed, permuted
from samediff.ops.sizes import as_shape

# One number for all the axes of space, or one for each.
type PerAxis = int | Sequence[int]
# A name in `PADDINGS`; a width for all sides; or for each axis a width or a (before, after) pair.
type Padding = str | SizeLike | Sequence[SizeLike | Sequence[SizeLike]]
type Margins = tuple[tuple[Dim, Dim], ...]

# Where "same" cannot split its padding evenly, the extra goes after; for "same_lower", before.
PADDINGS = ("valid", "same", "same_lower", "causal")


class Layout(NamedTuple):
    """How many axes of space an image has, and whether its channels come before them."""

    rank: int
    channels_first: bool

    @classmethod
    def named(cls, data_format: str, rank: int) -> Layout:
        if rank < 1:
            raise ArgumentError("an image needs a batch axis, channels and an axis of space")
        space = "DHW"[-rank:]
        names = {"channels_last": False, "channels_first": True}
        names |= {f"N{space}C": False, f"NC{space}": True} if rank <= 3 else {}
        return cls(rank, names[one_of(data_format, names, "data_format")])

    def inward(self, x: SDVariable) -> SDVariable:
        """`x` with its channels last."""
        require_rank(x.sizes, self.rank + 2, "x")
        return permuted(x, [0, *range(2, x.ndim), 1]) if self.channels_first else x

    def outward(self, y: SDVariable) -> SDVariable:
        """`y`, whose channels are last, in this layout."""
        return permuted(y, [0, y.ndim - 1, *range(1, y.ndim - 1)]) if self.channels_first else y


def per_axis(value: PerAxis, rank: int, role: str) -> tuple[int, ...]:
    """A positive integer for each axis of space."""
    listed = value if isinstance(value, Sequence) else [value] * rank
    numbers = tuple(as_int(n, role) for n in listed)
    if len(numbers) != rank or min(numbers) < 1:
        raise ArgumentError(f"{role} must be a positive integer or {rank} of them, not {value}")
    return numbers


def explicit_margins(padding: Any, rank: int) -> Margins:
    listed = padding if isinstance(padding, Sequence) else [padding] * rank
    pairs = [as_shape(entry) for entry in listed]
    if len(pairs) != rank or any(len(pair) not in (1, 2) for pair in pairs):
        raise ArgumentError(f"padding needs a width or a (before, after) for each of {rank} axes")
    return tuple((pair[0], pair[-1]) for pair in pairs)


class Sliding(NamedTuple):
    """A window's path over the axes that follow the batch. A negative margin crops."""

    kernel: Shape
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    margins: Margins

    @classmethod
    def over(
        cls, space: Shape, kernel: Shape, stride: PerAxis, dilation: PerAxis, padding: Padding
    ) -> Sliding:
        rank = len(kernel)
        for size in kernel:
            require_at_least(size, 1, "the kernel has an axis of size {0}")
        strides = per_axis(stride, rank, "stride")
        bare = cls(kernel, strides, per_axis(dilation, rank, "dilation"), ((0, 0),) * rank)
        if not isinstance(padding, str):
            return bare._replace(margins=explicit_margins(padding, rank))
        mode = one_of(padding.lower(), PADDINGS, "padding, unless it holds widths,")
        if mode == "valid":
            return bare
        margins = []
        covered = bare.covered([ceil_divide(n, s) for n, s in zip(space, strides)])
        for n, reach, span in zip(space, covered, bare.spans):
            extra = positive(reach - n)
            before = {"same": extra // 2, "same_lower": (extra + 1) // 2, "causal": span - 1}[mode]
            margins.append((before, reach - n - before))
        return bare._replace(margins=tuple(margins))

    @property
    def axes(self) -> tuple[int, ...]:
        return tuple(range(1, len(self.kernel) + 1))

    @property
    def spans(self) -> Shape:
        """How far one window reaches."""
        return tuple((k - 1) * d + 1 for k, d in zip(self.kernel, self.dilations))

    def covered(self, counts: Sequence[Dim]) -> Shape:
        """How far that many windows reach together."""
        return tuple((n - 1) * s + span for n, s, span in zip(counts, self.strides, self.spans))

    def windows(self, x: SDVariable, fill: Any = 0) -> SDVariable:
        """(batch, *space, ...) as (batch, *positions, ..., *kernel), with `fill` in the margins."""
        view = Windows(
            axes=self.axes, steps=self.strides, dilations=self.dilations, window=self.kernel
        )
        return view.apply(with_margins(x, self.margins, fill))[0]

    def overlapped(self, windows: SDVariable, space: Shape) -> SDVariable:
        """The adjoint of `windows`: each one added at its place in an image of `space`."""
        rank = len(space)
        covered = self.covered(windows.sizes[1 : rank + 1])
        shape = (windows.sizes[0], *covered, *windows.sizes[rank + 1 : -rank])
        total = OverlapAdd(
            axes=self.axes, steps=self.strides, dilations=self.dilations, shape=shape
        )(windows)
        pieces = zip(self.margins, space, covered)
        return with_margins(total, [(-m[0], n + m[0] - reach) for m, n, reach in pieces])


def with_margins(x: SDVariable, margins: Sequence[tuple[Dim, Dim]], fill: Any = 0) -> SDVariable:
    """`x` padded, or cropped where a margin is negative, along the axes that follow the batch."""
    widths: list[tuple[Dim, Dim]] = [(0, 0)] * x.ndim
    for axis, (before, after) in enumerate(margins, 1):
        widths[axis] = positive(before), positive(after)
        kept = before + x.sizes[axis] + after - sum(widths[axis])
        x = narrowed(x, axis, positive(-before), kept)
    if all(pair == (0, 0) for pair in widths):
        return x
    return pad_with(x, widths, constant(fill, x.dtype))
