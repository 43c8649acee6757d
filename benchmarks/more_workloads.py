"""Further workloads, at sizes that are not round. Each returns (loss, parameters, data)."""

import numpy as np
from workloads import cross_entropy, normal, one_hot, weights


def hierarchical(rng, groups=87, rows=9_731):
    """A varying-intercept, varying-slope Poisson regression."""

    def loss(fw, a, b, log_scale, group, x, y):
        rate = a[group] + b[group] * x
        prior = fw.xp.sum(a * a + b * b) * fw.xp.exp(-2 * log_scale) / 2 + 2 * groups * log_scale
        return fw.xp.sum(fw.xp.exp(rate) - y * rate) + prior

    params = [normal(rng, groups, scale=0.3), normal(rng, groups, scale=0.3), normal(rng)]
    return (
        loss,
        params,
        [rng.integers(groups, size=rows), normal(rng, rows), rng.poisson(2, rows) * 1.0],
    )


def garch(rng, steps=4_973):
    def loss(fw, p, start, returns):
        def step(carry, r):
            variance, total = carry
            total = total + fw.xp.log(variance) + r * r / variance
            return p[0] + p[1] * r * r + p[2] * variance, total

        return fw.fold(step, (start, 0 * start), returns)[1]

    return loss, [np.array([0.1, 0.15, 0.8])], [np.array(1.0), normal(rng, steps)]


def hmm(rng, states=7, steps=1_013):
    def loss(fw, transitions, means, start, ys):
        log_a = fw.log_softmax(transitions, axis=1)

        def step(carry, y):
            return (fw.logsumexp(carry[0][:, None] + log_a, axis=0) - 0.5 * (y - means) ** 2,)

        return fw.logsumexp(fw.fold(step, (start,), ys)[0], axis=0)

    return (
        loss,
        [normal(rng, states, states), normal(rng, states)],
        [np.zeros(states), normal(rng, steps)],
    )


def kalman(rng, n=3, steps=757):
    def loss(fw, a, h, q, mean, covariance, total, ys):
        xp = fw.xp

        def step(carry, y):
            m, p, total = carry
            m, p = a @ m, a @ p @ xp.transpose(a, (1, 0)) + q
            variance, error = h @ p @ h + 0.5, y - h @ m
            gain = p @ h / variance
            return (
                m + gain * error,
                p - gain[:, None] * gain * variance,
                total + xp.log(variance) + error**2 / variance,
            )

        return fw.fold(step, (mean, covariance, total), ys)[2]

    params = [0.8 * np.eye(n) + normal(rng, n, n, scale=0.05), normal(rng, n), 0.1 * np.eye(n)]
    return loss, params, [np.zeros(n), np.eye(n), np.array(0.0), normal(rng, steps)]


def lennard_jones(rng, n=613):
    def loss(fw, x, eye):
        inverse = (1 / (fw.xp.sum((x[:, None] - x) ** 2, axis=2) + eye)) ** 3
        return fw.xp.sum((1 - eye) * (inverse * inverse - inverse))

    lattice = np.stack(np.unravel_index(np.arange(n), (9, 9, 9)), axis=1)
    return loss, [1.1 * lattice + normal(rng, n, 3, scale=0.05)], [np.eye(n)]


def spectrum(rng, lines=23, points=20_011):
    """Damped sinusoids fitted to a signal."""

    def loss(fw, amplitude, frequency, decay, t, y):
        waves = amplitude * fw.xp.exp(-decay * t[:, None]) * fw.xp.sin(frequency * t[:, None])
        return fw.xp.sum(fw.xp.log1p((fw.xp.sum(waves, axis=1) - y) ** 2))

    params = [normal(rng, lines), rng.uniform(1, 30, lines), rng.uniform(0, 1, lines)]
    return loss, params, [np.linspace(0, 5, points), normal(rng, points)]


def factorization(rng, users=943, items=1_682, ratings=100_003, rank=19):
    def loss(fw, u, v, user, item, rating):
        return fw.xp.mean((fw.xp.sum(u[user] * v[item], axis=1) - rating) ** 2)

    pairs = [rng.integers(n, size=ratings) for n in (users, items)]
    return (
        loss,
        [weights(rng, users, rank), weights(rng, items, rank)],
        [*pairs, normal(rng, ratings, dtype="float32")],
    )


def pinn(rng, points=1_021, width=37):
    """A network trained on the residual of u'' + u = 0: nested derivatives."""

    def loss(fw, w1, b1, w2, w3, x):
        def u(x):
            return fw.xp.tanh(fw.xp.tanh(x @ w1 + b1) @ w2) @ w3

        slope = fw.grad(lambda x: fw.xp.sum(u(x)))
        return fw.xp.mean((fw.grad(lambda x: fw.xp.sum(slope(x)))(x) + u(x)) ** 2)

    params = [
        normal(rng, 1, width),
        normal(rng, width),
        normal(rng, width, width, scale=0.2),
        normal(rng, width, 1),
    ]
    return loss, params, [rng.uniform(-1, 1, (points, 1))]


def gaussian(rng, d=53, n=811):
    """A multivariate normal likelihood, with the covariance as its Cholesky factor."""

    def loss(fw, mean, lower, log_diagonal, eye, x):
        factor = fw.xp.tril(lower, -1) + eye * fw.xp.exp(log_diagonal)
        z = fw.solve_lower(factor, fw.xp.transpose(x - mean, (1, 0)))
        return 0.5 * fw.xp.sum(z * z) + n * fw.xp.sum(log_diagonal)

    params = [normal(rng, d), normal(rng, d, d, scale=0.05), normal(rng, d, scale=0.1)]
    return loss, params, [np.eye(d), normal(rng, n, d)]


def gru(rng, steps=71, batch=27, inputs=13, n=45):
    def loss(fw, wx, wh, xs, zero):
        def step(carry, x):
            (h,) = carry
            a, b = x @ wx, h @ wh
            reset, keep = (
                fw.sigmoid(a[:, k * n : (k + 1) * n] + b[:, k * n : (k + 1) * n]) for k in (0, 1)
            )
            return (keep * h + (1 - keep) * fw.xp.tanh(a[:, 2 * n :] + reset * b[:, 2 * n :]),)

        return fw.xp.sum(fw.fold(step, (zero,), xs)[0] ** 2)

    data = [normal(rng, steps, batch, inputs, dtype="float32"), np.zeros((batch, n), "float32")]
    return loss, [weights(rng, inputs, 3 * n), weights(rng, n, 3 * n)], data


def resnet(rng, batch=11, side=30, channels=24):
    def loss(fw, stem, c1, c2, head, x, labels):
        h = fw.relu(fw.conv2d(x, stem))
        h = fw.max_pool(fw.relu(h + fw.conv2d(fw.relu(fw.conv2d(h, c1)), c2)))
        return cross_entropy(fw, fw.xp.mean(h, axis=(1, 2)) @ head, labels)

    kernels = [weights(rng, 3, 3, n, channels) for n in (3, channels, channels)]
    data = [normal(rng, batch, side, side, 3, dtype="float32"), one_hot(rng, batch, 7)]
    return loss, [*kernels, weights(rng, channels, 7)], data


def sinkhorn(rng, n=211, m=173, steps=19):
    def loss(fw, x, y, f, g, temperatures):
        cost = fw.xp.sum((x[:, None] - y) ** 2, axis=2)

        def step(carry, t):
            f = -t * fw.logsumexp((carry[1] - cost) / t, axis=1)
            return f, -t * fw.logsumexp((f[:, None] - cost) / t, axis=0)

        f, g = fw.fold(step, (f, g), temperatures)
        return fw.xp.mean(f) + fw.xp.mean(g)

    return (
        loss,
        [normal(rng, n, 2)],
        [normal(rng, m, 2), np.zeros(n), np.zeros(m), np.linspace(1, 0.3, steps)],
    )


def egarch(rng, steps=3_001):
    """Each step waits for an exponential and a root."""

    def loss(fw, p, zero, returns):
        def step(carry, r):
            level, total = carry
            shock = r * fw.xp.exp(-level / 2)
            following = p[0] + p[1] * level + p[2] * shock + p[3] * fw.xp.sqrt(shock**2 + 1e-6)
            return following, total + level + shock**2

        return fw.fold(step, (zero, zero), returns)[1]

    return loss, [np.array([-0.1, 0.9, -0.05, 0.1])], [np.array(0.0), normal(rng, steps)]


def ensemble(rng, n=301, steps=201):
    """Many runs of the Lorenz system, by the midpoint method."""

    def loss(fw, p, start, dts):
        def slope(s):
            x, y, z = s[:, 0], s[:, 1], s[:, 2]
            return fw.xp.stack([p[0] * (y - x), x * (p[1] - z) - y, x * y - p[2] * z], 1)

        def step(carry, dt):
            (s,) = carry
            return (s + dt * slope(s + dt / 2 * slope(s)),)

        return fw.xp.sum(fw.fold(step, (start,), dts)[0] ** 2)

    return loss, [np.array([10, 28, 2.6])], [normal(rng, n, 3), np.full(steps, 0.002)]


def matrix_cube(rng, n=701):
    def loss(fw, a):
        return fw.xp.sum((a @ fw.xp.transpose(a, (1, 0)) @ a) ** 2)

    return loss, [normal(rng, n, n, scale=0.03)], []


def biquad(rng, steps=20_011):
    """A second-order filter, whose steps are a few multiply-adds."""

    def loss(fw, p, zero, xs):
        def step(carry, x):
            first, second, total = carry
            y = p[0] * x + first
            return p[1] * x - p[3] * y + second, p[2] * x - p[4] * y, total + y * y

        return fw.fold(step, (zero, zero, zero), xs)[2]

    return loss, [np.array([0.2, 0.3, 0.1, -0.5, 0.2])], [np.array(0.0), normal(rng, steps)]


def springs(rng, points=3_001, edges=17_011):
    def loss(fw, x, start, end, rest):
        lengths = fw.xp.sqrt(fw.xp.sum((x[start] - x[end]) ** 2, axis=1) + 1e-9)
        return fw.xp.sum((lengths - rest) ** 2)

    ends = [rng.integers(points, size=edges) for _ in range(2)]
    return loss, [normal(rng, points, 3)], [*ends, rng.uniform(size=edges)]


def kriging(rng, n=211, d=3):
    """The marginal likelihood of a Gaussian process."""

    def loss(fw, log_lengths, log_noise, x, y, eye):
        xp = fw.xp
        z = x * xp.exp(-log_lengths)
        kernel = xp.exp(-0.5 * xp.sum((z[:, None] - z) ** 2, axis=2)) + xp.exp(log_noise) * eye
        factor = xp.linalg.cholesky(kernel)
        return 0.5 * xp.sum(fw.solve_lower(factor, y) ** 2) + xp.sum(xp.log(xp.diagonal(factor)))

    data = [normal(rng, n, d), normal(rng, n, 1), np.eye(n)]
    return loss, [normal(rng, d, scale=0.1), np.array(-1.0)], data


def solve(rng, n=151):
    def loss(fw, a, b):
        return fw.xp.sum(fw.xp.linalg.solve(a, b) ** 2)

    return loss, [normal(rng, n, n) + 20 * np.eye(n), normal(rng, n, 3)], []


WORKLOADS = [hierarchical, garch, hmm, kalman, lennard_jones, spectrum, factorization, pinn]
WORKLOADS += [gaussian, gru, resnet, sinkhorn, egarch, ensemble, matrix_cube]
WORKLOADS += [biquad, springs, kriging, solve]
