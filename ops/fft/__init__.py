"""Discrete Fourier transforms, with NumPy's names and conventions: `sd.fft`."""

from samediff.ops.fft.frequencies import *
from samediff.ops.fft.transforms import *
