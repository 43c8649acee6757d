"""Hamiltonian Monte Carlo, with all its chains, steps and gradients in one compiled call.

`sample` works for any model: give it a log-density written with NumPy. The one here is a linear
regression with a normal prior, so the draws can be set beside the exact posterior.
"""

import numpy as np

from samediff import SameDiff

NOISE, PRIOR = 0.5, 2.0


def sample(log_density, starts, draws=1000, warm_up=300, leaps=10):
    """Draws of shape (chains, draws, dimensions), from one chain for each row of `starts`."""
    sd = SameDiff(seed=0)

    def slope(q):
        return sd.gradients(log_density(q), [q])[0]

    def transition(state, adapts):
        start, step = state
        # A step of random length cannot keep coming back to where it began.
        size = step * sd.random.uniform(0.5, 1.5)
        kick = sd.random.normal(shape=start.shape, dtype=start.dtype)

        def leap(state, _):
            q, p, force = state
            q = q + size * (p + size / 2 * force)
            next_force = slope(q)
            return (q, p + size / 2 * (force + next_force), next_force), None

        (q, p, _), _ = sd.scan(leap, (start, kick, slope(start)), length=leaps)
        gain = log_density(q) - p @ p / 2 - (log_density(start) - kick @ kick / 2)
        chance = np.nan_to_num(np.exp(np.minimum(gain, 0)))
        q = np.where(sd.random.uniform() < chance, q, start)
        return (q, step * np.exp(adapts * (chance - 0.8) / 5)), q

    def chain(start):
        _, visited = sd.scan(transition, (start, 0.01), np.arange(warm_up + draws) < warm_up)
        return visited[warm_up:]

    return sd.vmap(chain)(starts).eval()


def main():
    """Return the draws of all chains, and the exact mean and covariance."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(100, 3)) + 1
    targets = features @ [1.0, -2.0, 0.5] + NOISE * rng.normal(size=100)

    def log_posterior(w):
        return -(np.sum((features @ w - targets) ** 2) / NOISE**2 + w @ w / PRIOR**2) / 2

    draws = sample(log_posterior, rng.normal(size=(4, 3))).reshape(-1, 3)
    covariance = np.linalg.inv(features.T @ features / NOISE**2 + np.eye(3) / PRIOR**2)
    mean = covariance @ features.T @ targets / NOISE**2
    for row in zip(draws.mean(0), draws.std(0), mean, np.sqrt(covariance.diagonal())):
        print("{:6.3f} +- {:.3f}   (exact: {:6.3f} +- {:.3f})".format(*row))
    return draws, mean, covariance


if __name__ == "__main__":
    main()
