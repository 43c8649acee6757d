"""A function's value and derivatives at chosen points."""

import numpy as np

INF, NAN = np.inf, np.nan


def derivatives(sd, function, values, order=1):
    x = sd.var(array=values)
    results = [function(x)]
    for _ in range(order):
        results += sd.gradients(results[-1], [x])
    return sd.function([], results)()
