"""Small things that many tests use."""

import numpy as np
import pytest

# For tests of what happens before an executor is chosen, which need not wait for a compiler.
on_numpy = pytest.mark.parametrize("backend", ["numpy"])


def assert_values(sd, expected, feeds=None):
    """Each variable in `expected` has the given shape and values. All are computed in one call."""
    found = sd.output(feeds, *expected)
    for variable, want in expected.items():
        assert found[variable.name].shape == np.shape(want), variable
        np.testing.assert_allclose(found[variable.name], want, rtol=1e-10, err_msg=variable.name)


def primitives(function, *shapes):
    """The ops that `function` comes to for feeds of these shapes."""
    return function.executor_for(shapes).plan.ops
