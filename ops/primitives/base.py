"""What all primitives share."""

from collections.abc import Sequence

from samediff.graph.dtypes import FLOAT32, DataType, is_half
from samediff.graph.function import DifferentialFunction
from samediff.graph.types import TensorType
from samediff.graph.variable import SDVariable


class Primitive(DifferentialFunction):
    """A built-in op that cannot fail at run time, so it may be moved or computed again."""

    def calculate_output_data_types(self, dtypes: list[DataType]) -> Sequence[DataType]:
        return dtypes[:1]


class LibraryCall(DifferentialFunction):
    """An op that LAPACK or an FFT computes, which is too costly to compute twice.

    It takes any number of leading batch axes.
    """

    # The elements of a matrix from which BLAS may use its threads. See `runtime/blas_threads.py`.
    threaded_from = 2048 * 2048


class Selecting(Primitive):
    """A primitive that only picks and places elements, so it can also carry TensorArrays."""

    def infer(self) -> Sequence[TensorType]:
        return [t._replace(element=self.args[0].type.element) for t in super().infer()]


class Arithmetic(Primitive):
    """A primitive that does its work on float16 and bfloat16 in float32."""

    def expand(self) -> Sequence[SDVariable] | None:
        half = self.args[0].dtype
        if not is_half(half):
            return None
        return [self(*[x.astype(FLOAT32) for x in self.args]).astype(half)]
