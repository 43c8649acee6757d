import numpy as np

from samediff.ops import fft
from tests.ops.table import Case, complex_normal, integers, normal, same

REAL, COMPLEX = normal(3, 5, 6), complex_normal(3, 4, 5)

CASES = [
    same(np.fft.fft, COMPLEX),
    same(np.fft.fft, REAL, n=7, axis=0, norm="ortho"),
    same(np.fft.fft, integers(-5, 5, 4)),
    same(np.fft.ifft, COMPLEX, n=3, norm="forward"),
    *(same(np.fft.rfft, REAL, axis=axis) for axis in (1, 2)),
    same(np.fft.irfft, COMPLEX),
    same(np.fft.irfft, COMPLEX, n=9, axis=1, norm="ortho"),
    same(np.fft.irfft, REAL, n=4),
    same(np.fft.hfft, COMPLEX, n=7),
    same(np.fft.ihfft, REAL, norm="forward"),
    same(np.fft.fft2, COMPLEX),
    same(np.fft.ifft2, COMPLEX, s=(5, 3)),
    same(np.fft.rfft2, REAL, axes=(2, 0)),
    same(np.fft.irfft2, COMPLEX, norm="forward"),
    same(np.fft.fftn, REAL, s=(-1, 4), axes=(0, 1)),
    same(np.fft.ifftn, COMPLEX),
    same(np.fft.rfftn, REAL),
    same(np.fft.irfftn, COMPLEX, s=(6, 5), axes=(2, 1)),
    same(np.fft.fftshift, REAL),
    same(np.fft.ifftshift, REAL, axes=1),
    Case(
        lambda x: [f(n, 0.1) for f in (fft.fftfreq, fft.rfftfreq) for n in x.sizes],
        lambda x: [f(n, 0.1) for f in (np.fft.fftfreq, np.fft.rfftfreq) for n in x.shape],
        [normal(5, 6)],
        order=0,
        label="frequencies",
    ),
]
