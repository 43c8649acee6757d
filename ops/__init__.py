"""The ops: primitives, a package for each namespace, and NumPy's functions on variables."""

from samediff.ops import (
    base,
    bitwise,
    cnn,
    compression,
    fft,
    image,
    linalg,
    loss,
    math,
    nn,
    numpy_api,
    random,
    rnn,
)

# The operators read the tables that the imports above fill.
from samediff.ops import operators  # isort: skip

__all__ = [
    "base",
    "bitwise",
    "cnn",
    "compression",
    "fft",
    "image",
    "linalg",
    "loss",
    "math",
    "nn",
    "numpy_api",
    "operators",
    "random",
    "rnn",
]
