"""What each TensorFlow op is in ours. Importing a family enters its rules in the table."""

from samediff.formats.tensorflow.rules import (
    control,
    convolution,
    elementwise,
    images,
    indexing,
    linalg,
    lists,
    nn,
    random,
    reductions,
    shaping,
)
from samediff.formats.tensorflow.rules.table import RULES

__all__ = [
    "RULES", "control", "convolution", "elementwise", "images", "indexing", "linalg", "lists", "nn",
    "random", "reductions", "shaping",
]  # fmt: skip
