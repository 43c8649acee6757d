"""The primitives that `scipy.fft` computes. The gradient of each is another of them."""

from collections.abc import Sequence
from typing import Any

from samediff.cores import thread_count
from samediff.graph.dtypes import COMPLEX64, Array, DataType, promote, real_dtype
from samediff.graph.function import Gradients, OutputShapes
from samediff.graph.shapes import replace_axis
from samediff.graph.sizes import Dim, Shape
from samediff.graph.variable import SDVariable
from samediff.ops.base.indexing import positions
from samediff.ops.primitives.arithmetic import where
from samediff.ops.primitives.base import LibraryCall, Primitive
from samediff.ops.sizes import size_value

# For each of NumPy's norms, the one with which the opposite transform has the same factor.
OPPOSITE_NORM = {"backward": "forward", "ortho": "ortho", "forward": "backward"}
_FEWEST_FOR_THREADS = 1 << 17


class Transform(LibraryCall, Primitive):
    """A transform along `axes`, none of which is empty."""

    threaded_from = 0
    axes: tuple[int, ...]
    norm: str

    def calculate_output_data_types(self, dtypes: list[DataType]) -> Sequence[DataType]:
        return [promote(dtypes[0], COMPLEX64)]

    def by_scipy(self, name: str, x: Array, lengths: Sequence[Any] | None = None) -> list[Array]:
        import scipy.fft

        workers = thread_count() if x.size >= _FEWEST_FOR_THREADS else 1
        if len(self.axes) == 1:  # The one-dimensional forms check their arguments faster.
            transform, length = getattr(scipy.fft, name), lengths[0] if lengths else None
            return [transform(x, length, self.axes[0], self.norm, workers=workers)]
        return [getattr(scipy.fft, f"{name}n")(x, lengths, self.axes, self.norm, workers=workers)]

    def adjoint_settings(self) -> dict[str, Any]:
        return {"axes": self.axes, "norm": OPPOSITE_NORM[self.norm]}


class Fourier(Transform):
    op_name = "_fourier"
    inverse: bool

    def compute(self, *arrays: Any) -> Sequence[Array]:
        return self.by_scipy("ifft" if self.inverse else "fft", arrays[0])

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        return Fourier(**self.adjoint_settings(), inverse=not self.inverse).apply(*grads)


class RealFourier(Transform):
    """Of real input. The last of `axes` keeps only the frequencies that are not negative."""

    op_name = "_real_fourier"

    def calculate_output_shape(self, shapes: list[Shape]) -> OutputShapes:
        return [replace_axis(shapes[0], self.axes[-1], shapes[0][self.axes[-1]] // 2 + 1)]

    def compute(self, *arrays: Any) -> Sequence[Array]:
        return self.by_scipy("rfft", arrays[0])

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        (g,), length = grads, self.args[0].sizes[self.axes[-1]]
        adjoint = InverseRealFourier(**self.adjoint_settings(), length=length)
        return adjoint.apply(where(_has_mirror(g, self.axes[-1], length), 0.5 * g, g))


class InverseRealFourier(Transform):
    """From length // 2 + 1 frequencies along the last of `axes` to `length` real samples."""

    op_name = "_inverse_real_fourier"
    length: Dim

    def calculate_output_data_types(self, dtypes: list[DataType]) -> Sequence[DataType]:
        return [real_dtype(dtypes[0])]

    def calculate_output_shape(self, shapes: list[Shape]) -> OutputShapes:
        return [replace_axis(shapes[0], self.axes[-1], self.length)]

    def compute(self, *arrays: Any) -> Sequence[Array]:
        (x,) = arrays
        return self.by_scipy("irfft", x, [*(x.shape[i] for i in self.axes[:-1]), self.length])

    def do_diff(self, grads: list[SDVariable]) -> Gradients:
        g = RealFourier(**self.adjoint_settings())(*grads)
        return [where(_has_mirror(g, self.axes[-1], self.length), 2 * g, g)]


def _has_mirror(spectrum: SDVariable, axis: int, length: Dim) -> SDVariable:
    """Which frequencies also stand for their negative: all but 0 and the Nyquist frequency."""
    frequency = positions(spectrum.sizes, axis)
    return (frequency != 0) & (2 * frequency != size_value(length))
