"""Maximum likelihood with scipy.optimize, and standard errors from the exact Hessian.

`fit` works for any model: give it a log-likelihood written with NumPy. The one here is a Weibull
regression of lifetimes, some of which outlast the study and so are censored.
"""

import numpy as np
from scipy.optimize import minimize

from samediff import SameDiff

NAMES = ("log shape", "intercept", "dose", "age")
TRUE_PARAMETERS = np.array([0.4, 1.0, 0.5, -0.3])


def fit(log_likelihood, start):
    """The parameters that maximise `log_likelihood(parameters)`, and their standard errors."""
    sd = SameDiff()
    parameters = sd.placeholder("parameters", "float64", np.shape(start))
    loss = -log_likelihood(parameters)
    loss_and_gradient = sd.function(parameters, [loss, *sd.gradients(loss, parameters)])
    hessian = sd.function(parameters, sd.hessian(loss, parameters))
    result = minimize(loss_and_gradient, start, jac=True, hess=hessian, method="trust-exact")
    if not result.success:
        raise RuntimeError(result.message)
    return result.x, np.sqrt(np.diag(np.linalg.inv(hessian(result.x))))


def weibull_log_likelihood(parameters, features, times, observed):
    log_shape, log_scale = parameters[0], features @ parameters[1:]
    z = np.exp(log_shape) * (np.log(times) - log_scale)
    return np.sum(observed * (log_shape + z - np.log(times)) - np.exp(z))


def simulate(subjects: int = 2000, study_length: float = 4.0):
    """Each subject's features, its time in the study, and whether its end was observed."""
    rng = np.random.default_rng(0)
    features = np.column_stack([np.ones(subjects), rng.normal(size=(subjects, 2))])
    scale = np.exp(features @ TRUE_PARAMETERS[1:])
    lifetimes = scale * rng.weibull(np.exp(TRUE_PARAMETERS[0]), subjects)
    return features, np.minimum(lifetimes, study_length), lifetimes < study_length


def main():
    """Return the estimates and their standard errors."""
    data = simulate()
    estimates, errors = fit(lambda p: weibull_log_likelihood(p, *data), np.zeros(len(NAMES)))
    for name, estimate, error, truth in zip(NAMES, estimates, errors, TRUE_PARAMETERS):
        print(f"{name:10} {estimate:6.3f} +- {error:.3f}   (true: {truth})")
    return estimates, errors


if __name__ == "__main__":
    main()
