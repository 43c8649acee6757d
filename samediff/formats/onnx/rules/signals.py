"""Fourier transforms. A complex number is a last axis of size 2."""

from typing import Any

import numpy as np

from samediff import ops
from samediff.formats.importing.idioms import along, choice, in_dtype, scalar
from samediff.formats.importing.known import size
from samediff.formats.onnx.dtypes import dtype_of
from samediff.formats.onnx.rules.table import RULES, Node
from samediff.graph.dtypes import FLOAT64
from samediff.graph.variable import SDVariable
from samediff.ops import base


def _as_numbers(x: SDVariable) -> SDVariable:
    is_complex = choice(x.sizes[-1], {1: False, 2: True}, "the size of the last axis")
    return ops.math.complex(x[..., 0], x[..., 1]) if is_complex else x[..., 0]


def _as_parts(z: SDVariable, like: SDVariable) -> SDVariable:
    return in_dtype(base.stack([z.real, z.imag] if z.dtype.kind == "c" else [z], -1), like)


@RULES("DFT", op=ops.fft.fft)
def fourier(
    x: SDVariable,
    length: SDVariable | None = None,
    given: SDVariable | None = None,
    *,
    node: Node,
    axis: int | None = None,
    inverse: int = 0,
    onesided: int = 0,
) -> SDVariable:
    transforms = [[ops.fft.fft, ops.fft.rfft], [ops.fft.ifft, ops.fft.irfft]]
    transform: Any = transforms[bool(inverse)][bool(onesided)]
    count = None if length is None else size(length)
    where: Any = (-2 if node.opset >= 20 else 1) if axis is None else axis
    where = where if given is None else given
    # A negative axis counts the last one too, which the numbers do not have.
    return _as_parts(
        along(_as_numbers(x), where + (where < 0), lambda z, i: transform(z, count, i)), x
    )


@RULES("MelWeightMatrix")
def mel_weights(
    bands: SDVariable,
    length: SDVariable,
    rate: SDVariable,
    low: SDVariable,
    high: SDVariable,
    *,
    output_datatype: int = 1,
) -> SDVariable:
    """Triangles whose corners are whole bins, evenly spaced in log(1 + hertz / 700)."""
    count = size(bands) + 2
    start, end = (np.log1p(scalar(hertz).astype(FLOAT64) / 700) for hertz in (low, high))
    hertz = 700 * np.expm1(start + base.range(count) * (end - start) / count)
    corners = (scalar(length) + 1) * hertz // scalar(rate)
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    bins = base.range(size(length) // 2 + 1)[:, None]
    slopes = np.where(bins < peak, (bins - left) / (peak - left), (right - bins) / (right - peak))
    return in_dtype(np.where(bins == peak, 1, np.maximum(slopes, 0)), dtype_of(output_datatype))


@RULES("STFT")
def short_time_fourier(
    signal: SDVariable,
    step: SDVariable,
    window: SDVariable | None = None,
    length: SDVariable | None = None,
    *,
    onesided: int = 1,
) -> SDVariable:
    z = _as_numbers(signal) if signal.ndim == 3 else signal
    width = window.size if window is not None else z.sizes[1] if length is None else size(length)
    stride = size(step)
    starts = base.range((z.sizes[1] - width) // stride + 1) * stride
    frames = z[:, starts[:, None] + base.range(width)]
    frames = frames if window is None else frames * window
    return _as_parts(ops.fft.rfft(frames) if onesided else ops.fft.fft(frames), signal)
