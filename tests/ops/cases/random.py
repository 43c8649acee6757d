"""The first draw of a graph with seed 0, against the same generator in Python's integers."""

import numpy as np
import scipy.stats

from samediff.ops import image, random
from tests.ops.table import Case, normal, positive, uniform

SHAPE = (3, 7)


def splitmix(state, counter):
    z = (state + (counter + 1) * 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


KEY = splitmix(splitmix(splitmix(0, 0), 1), 0)


def fractions(key=KEY):
    return np.reshape([(splitmix(key, i) >> 11) / 2**53 for i in range(21)], SHAPE)


def gaussian(mean, stddev, shape):
    radius = scipy.stats.rayleigh.ppf(fractions(splitmix(KEY, 0)))
    return mean + stddev * radius * np.cos(2 * np.pi * fractions(splitmix(KEY, 1)))


def dice(low, high, shape, dtype):
    values = [int(low) + splitmix(KEY, i) % int(high - low) for i in range(21)]
    return np.array(values, dtype).reshape(shape)


def crop(x, shape):
    starts = [splitmix(splitmix(KEY, i), 0) % (x.shape[i] - n + 1) for i, n in enumerate(shape)]
    return x[tuple(slice(start, start + n) for start, n in zip(starts, shape))]


def row(op, reference, inputs, **keywords):
    """Each call draws anew, so finite differences say nothing."""
    return Case(op, reference, inputs, {"shape": SHAPE} | keywords, order=0)


CASES = [
    row(random.uniform, lambda a, b, shape: a + (b - a) * fractions(), [-positive(7), positive()]),
    row(random.uniform, dice, [np.array(-3), np.array(100)], dtype="int8"),
    row(random.normal, gaussian, [normal(7), positive(3, 1)]),
    row(random.log_normal, lambda *a, shape: np.exp(gaussian(*a, shape)), [normal(), positive()]),
    row(
        random.normal_truncated,
        lambda mean, stddev, shape: scipy.stats.truncnorm.ppf(fractions(), -2, 2, mean, stddev),
        [normal(), positive(7)],
    ),
    row(random.exponential, lambda r, shape: scipy.stats.expon.ppf(fractions()) / r, [positive(7)]),
    row(random.bernoulli, lambda p, **_: fractions() < p, [uniform(0, 1, 7)], dtype="bool"),
    Case(
        lambda p: random.binomial(1000, p, SHAPE),
        lambda p: scipy.stats.binom.ppf(fractions(), 1000, float(p)),
        [np.array(0.3)],
        order=0,
        label="binomial",
    ),
    row(image.random_crop, crop, [normal(9, 8, 2)], shape=(3, 4, 2)),
]
