"""NumPy code as scientists write it. Each program takes a vector of 12 and must run unchanged."""

import numpy as np
import pytest
import scipy.special as sp
from numpy.lib.stride_tricks import sliding_window_view

from tests.ops.table import normal, positive

T, DATA = np.linspace(0.1, 3, 12), normal(20, 3)


def lennard_jones(v):
    points = 3 * v.reshape(-1, 3)
    distances = np.sqrt(((points[:, np.newaxis] - points) ** 2).sum(axis=-1))
    r = distances[np.triu_indices_from(distances, k=1)]
    return 4 * np.sum(r**-12 - r**-6)


def gravity(v):
    points = v.reshape(4, 3)
    apart = points[None] - points[:, None]
    r = np.linalg.norm(apart, axis=2)
    pull = np.divide(1.0, r**3, out=np.zeros_like(r), where=r > 0)
    return np.einsum("ij,ijk->ik", pull, apart)


def gaussian_process(v):
    kernel = v[0] ** 2 * np.exp(-0.5 * np.subtract.outer(T, T) ** 2 / v[1] ** 2)
    low = np.linalg.cholesky(kernel + np.diag(v))
    alpha = np.linalg.solve(low.T, np.linalg.solve(low, np.sin(T)))
    return -0.5 * np.dot(np.sin(T), alpha) - np.log(np.diagonal(low)).sum()


def mixture(v):
    means, weights = v[:9].reshape(3, 3), v[9:] / v[9:].sum()
    logs = np.log(weights) - 0.5 * np.square(DATA[:, None, :] - means).sum(2)
    return np.logaddexp.reduce(logs, axis=1).mean()


def heat_equation(v):
    u = v.reshape(3, 4)
    for _ in range(3):
        ghost = np.pad(u, 1, mode="linear_ramp", end_values=1)
        u = u + 0.1 * (ghost[2:, 1:-1] + ghost[:-2, 1:-1] - 2 * u)
    return np.hypot(*np.gradient(u, 0.5, 0.25))


def power_spectrum(v):
    detrended = v - np.polyval(np.polyfit(T, v, 2), T)
    power = np.abs(np.fft.rfft(detrended * np.hanning(len(v)))) ** 2
    frequencies = np.fft.rfftfreq(v.size, d=T[1] - T[0])
    return np.trapezoid(power[frequencies > 0.5], frequencies[frequencies > 0.5])


def kalman_filter(v):
    step, noise = np.eye(2) + 0.1 * v[:4].reshape(2, 2), np.diag(v[4:6])
    state, spread = np.zeros(2), np.eye(2)
    for seen in DATA[:2, :2]:
        state, spread = step @ state, step @ spread @ step.T + noise
        gain = spread @ np.linalg.inv(spread + v[6] * np.eye(2))
        state, spread = state + gain @ (seen - state), (np.identity(2) - gain) @ spread
    return np.append(state, np.linalg.slogdet(spread)[1])


def alignment(v):
    moving, fixed = v.reshape(4, 3) - v.reshape(4, 3).mean(axis=0), DATA[:4] - DATA[:4].mean(0)
    u, _, vt = np.linalg.svd(moving.T @ fixed)
    mirror = np.diag(np.hstack([1, 1, np.sign(np.linalg.det(u @ vt))]))
    return np.sqrt(np.mean(np.sum((moving @ u @ mirror @ vt - fixed) ** 2, axis=1)))


def quantum_well(v):
    hamiltonian = np.diag(v + 2) - np.eye(12, k=1) - np.eye(12, k=-1)
    energies, states = np.linalg.eigh(hamiltonian)
    later = states @ (np.exp(-1j * energies) * states[5].conj())
    return np.vdot(later, T * later).real


def diffraction(v):
    x, y = np.meshgrid(v[:3], v[3:7], indexing="ij")
    r = np.hypot(x, y)
    return (2 * sp.j1(r) / r) ** 2 * sp.voigt_profile(r - 2, v[7], v[8])


def robust_statistics(v):
    smooth = sliding_window_view(v, 3).mean(axis=-1)
    deviation = np.median(np.abs(smooth - np.median(smooth)))
    low, high = np.percentile(v, [10, 90])
    return np.add.reduceat(np.clip(v, low, high), np.arange(0, 12, 5)) / deviation


def grouped_regression(v):
    labels = np.stack([v > 1, v > 1.5], axis=1).astype(int)
    _, group, counts = np.unique(labels, axis=0, return_inverse=True, return_counts=True)
    centred = v - (np.bincount(group, weights=v) / counts)[group]
    design = np.column_stack([np.ones_like(v), T])
    slope, *_ = np.linalg.lstsq(design, centred, rcond=None)
    return sp.stdtr(10, slope[1] / centred.std(ddof=1))


PROGRAMS = [
    lennard_jones, gravity, gaussian_process, mixture, heat_equation, power_spectrum,
    kalman_filter, alignment, quantum_well, diffraction, robust_statistics, grouped_regression,
]  # fmt: skip


@pytest.mark.parametrize("program", PROGRAMS)
def test_value_and_gradient(sd, program):
    v, step = positive(12), 1e-6 * normal(12)
    x = sd.placeholder("v", v.dtype, v.shape)
    y = program(x)
    value, gradient = sd.function([x], [y, *sd.gradients(y * y, [x])])(v)
    np.testing.assert_allclose(value, program(v), 1e-9, strict=True)
    change = np.sum(program(v + step) ** 2 - program(v - step) ** 2) / 2
    np.testing.assert_allclose(gradient @ step, change, 1e-5)
