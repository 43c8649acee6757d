"""What must hold for every graph."""

import numpy as np

from samediff import SameDiffError
from samediff.errors import OutOfRangeError
from samediff.graph.dtypes import is_inexact
from tests.fuzz.rounding import distance, noisy_outcomes
from tests.fuzz.scripts import Script, made_up
from tests.fuzz.ways import executor_for

# How many times the largest effect of the noise a difference may be.
_MARGIN = 4


def check(source, way="host", differences=False):
    """Run a script's graph in some way, and compare with NumPy."""
    script = Script(source)
    directions = _add_slope(script) if differences else None
    feeds = tuple(script.feeds.values())
    try:
        reference = script.function.executor_for(script.shapes)
    except OutOfRangeError:  # A constant index.
        return
    # It goes first, so that the memory it is given cannot hold the right results already.
    with executor_for(script, way) as executor:
        found, again = (_outcome(executor, feeds) for _ in range(2))
    expected = _outcome(reference, feeds)
    if _form(found) == _form(again) != SameDiffError:
        assert all(a.tobytes() == b.tobytes() for a, b in zip(found, again)), "two calls differ"
    compare(found, expected, lambda: _outcome(reference, feeds))
    if expected is not SameDiffError:
        _check_types([*script.outputs, *script.updates], expected)
        if directions:
            _check_slope(script.function, feeds, directions)


def _outcome(executor, feeds):
    """The outputs and then the updated variables, which get their old values back."""
    plan = executor.plan
    given = [*feeds, *(x.value for x in plan.stored)]
    before = [x.copy() for x in given]
    try:
        results = [*executor.run(feeds), *(x.value.copy() for x in plan.updates)]
    except SameDiffError:
        results = SameDiffError
    updated = [x.value for x in plan.updates if results is not SameDiffError]
    for array, old in zip(given, before):
        if any(array is x for x in updated):
            array[...] = old
        assert array.tobytes() == old.tobytes(), "a feed or a variable was written to"
    return results


def _form(outcome):
    return outcome if outcome is SameDiffError else [(y.dtype, y.shape) for y in outcome]


def compare(found, expected, run_reference):
    """Every difference must be within what noise of the size of rounding errors brings about."""
    comparable = _form(found) == _form(expected)
    if comparable and expected is SameDiffError:
        return
    gaps = list(map(distance, found, expected)) if comparable else []
    allowed = [np.zeros(gap.shape) for gap in gaps]

    def is_explained():
        return comparable and all((gap <= most).all() for gap, most in zip(gaps, allowed))

    if is_explained():
        return
    for noisy in noisy_outcomes(run_reference):
        if _form(noisy) != _form(expected):  # Rounding decides a size or an error.
            return
        for most, a, b in zip(allowed, *[noisy, expected] * comparable):
            np.maximum(most, _MARGIN * distance(a, b), out=most)
        if is_explained():
            return
    assert comparable, f"got {_form(found)}, but NumPy gives {_form(expected)}"
    for i, (gap, most) in enumerate(zip(gaps, allowed)):
        wrong = np.argwhere(gap > most)
        at = tuple(wrong[0].tolist()) if len(wrong) else None
        assert at is None, (
            f"result {i}, {found[i].dtype}{list(gap.shape)}, is wrong in {len(wrong)} places."
            f" At {at} it is {found[i][at]}, not {expected[i][at]} +- {most[at]:.2g}"
        )


def _check_types(variables, arrays):
    for y, array in zip(variables, arrays):
        assert (y.dtype, len(y.shape)) == (array.dtype, array.ndim), f"{y} was inferred"
        assert all(n == m for n, m in zip(y.shape, array.shape) if isinstance(n, int)), y


def _add_slope(script):
    """Add a loss and its gradients to the outputs. Give a direction for each feed to move in."""
    ys = [y for y in script.outputs if is_inexact(y.dtype)]
    directions = {
        x: made_up(x.dtype, array.shape, "plain", i)
        for i, (x, array) in enumerate(script.feeds.items())
        if is_inexact(x.dtype)
    }
    if not ys or not directions:
        return None
    loss = sum((y.real + 0.7 * y.imag + 0.3 * abs(y) ** 2).sum() for y in ys)
    script.outputs += [loss, *script.sd.gradients(loss, list(directions))]
    return [directions.get(x) for x in script.feeds]


def _check_slope(function, feeds, directions):
    """Where differences on both sides and at two steps agree, the gradient must agree with them."""
    moving = [v for v in directions if v is not None]

    def loss_and_gradients(step):
        moved = [x if v is None else x + step * v for x, v in zip(feeds, directions)]
        return function(*moved)[-len(moving) - 1 :]

    loss, *gradients = loss_and_gradients(0.0)
    with np.errstate(all="ignore"):
        slope = sum(np.vdot(v, g).real for v, g in zip(moving, gradients))
        steps = (1e-6, -1e-6, 1e-7, -1e-7)
        estimates = np.array([(loss_and_gradients(h)[0] - loss) / h for h in steps])
        spread, noise = np.ptp(estimates), 1e-7 * (1 + abs(loss))
    if np.isfinite(slope) and spread < noise + 0.01 * abs(estimates).min():
        doubt = _MARGIN * spread + noise + 1e-7 * abs(slope)
        assert abs(slope - estimates.mean()) <= doubt, f"the slope is {slope}, not {estimates}"
