"""Fit the parameters of a predator-prey model by differentiating through an adaptive ODE solver.

The solver is a while loop that takes as many steps as its error control asks for. Its gradient
needs no bound on that number.
"""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

from samediff import SameDiff

TRUE_RATES = np.array([1.5, 1.0, 3.0, 1.0])
START = np.array([1.0, 1.0])


def lotka_volterra(state, rates):
    """The rates of change. It is plain NumPy, so it takes arrays and variables alike."""
    prey, predators = state
    return np.stack(
        [prey * (rates[0] - rates[1] * predators), predators * (rates[3] * prey - rates[2])]
    )


def bogacki_shampine(slope, y, dt):
    """One third-order step, and an estimate of its error."""
    k1 = slope(y)
    k2 = slope(y + dt / 2 * k1)
    k3 = slope(y + 3 * dt / 4 * k2)
    after = y + dt * (2 * k1 + 3 * k2 + 4 * k3) / 9
    return after, dt * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * slope(after)) / 72


def odeint(sd, slope, start, times, tolerance=1e-7):
    """The solution of y' = slope(y) at each of `times`, from `start` at time 0."""

    def solve_until(state, end):
        def attempt(t, y, dt):
            step = np.minimum(dt, end - t)
            after, error = bogacki_shampine(slope, y, step)
            # Step sizes are the solver's choices, not part of the solution, so get no gradient.
            excess = sd.stop_gradient(np.max(abs(error) / (1 + abs(y))) / tolerance)
            accepted = excess <= 1
            dt = step * np.clip(0.9 * excess ** (-1 / 3), 0.2, 5)
            return np.where(accepted, t + step, t), np.where(accepted, after, y), dt

        t, y, dt = sd.while_loop(state, lambda t, *_: t < end, attempt, max_iterations=100_000)
        return (t, y, dt), y

    return sd.scan(solve_until, (0.0, start, 0.01), times)[1]


def main() -> np.ndarray:
    """Recover the rates from noisy counts, and return them."""
    times = np.linspace(0.1, 5, 50)
    exact = solve_ivp(
        lambda _, y: lotka_volterra(y, TRUE_RATES), (0, 5), START, t_eval=times, rtol=1e-9
    ).y.T
    observed = exact + np.random.default_rng(0).normal(0, 0.02, exact.shape)

    sd = SameDiff()
    rates = sd.placeholder("rates", "float64", (4,))
    solution = odeint(sd, lambda y: lotka_volterra(y, rates), START, times)
    misfit = (solution - observed).ravel()
    residuals, jacobian = (sd.function(rates, y) for y in (misfit, sd.jacobian(misfit, rates)))

    fitted = least_squares(residuals, [1.2, 0.8, 2.5, 0.8], jacobian, bounds=(0, 10)).x
    print(f"true rates:   {TRUE_RATES}\nfitted rates: {fitted.round(3)}")
    return fitted


if __name__ == "__main__":
    main()
