"""The two ops of `sd.linalg` that SameDiff also lists under `sd.math`."""

from samediff.ops.linalg.determinants import matrix_determinant
from samediff.ops.linalg.systems import matrix_inverse

__all__ = ["matrix_determinant", "matrix_inverse"]
