"""What the fuzzer puts down to rounding, where half precision hides how far a value has moved."""

from unittest import mock

import numpy as np
import pytest

from samediff import SameDiff
from samediff.compiler.llvm import halves
from tests.fuzz.checks import check, compare

ULP = 2.0**-7  # Of a bfloat16 from 1 to 2.


def compare_with_lower_neighbour(above_tie):
    """The first sum is a tie that rounds down, so noise can only raise the second, by ULP / 8."""
    sd = SameDiff("numpy")
    x = sd.placeholder("x", "float32", ())
    rounded = (x + ULP / 2).astype("bfloat16").astype("float32")
    y = ((rounded - 1) / 8 + (1 + ULP / 2 + above_tie)).astype("bfloat16")
    expected = y.eval({x: 1})
    assert expected == 1 + ULP
    compare([np.ones_like(expected)], [expected], lambda: [y.eval({x: 1})])


def test_a_tie_within_reach_of_the_noise_may_round_either_way():
    compare_with_lower_neighbour(ULP / 16)


def test_a_tie_beyond_its_reach_may_not():
    with pytest.raises(AssertionError, match="wrong in 1 places"):
        compare_with_lower_neighbour(ULP / 6)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_code_that_rounds_a_few_results_the_wrong_way_is_caught(dtype):
    def late_by_a_sixteenth(bits, places):
        return (bits + (7 << places - 4)) >> places

    source = f"output(np.exp(feed({dtype!r}, (200,), 'plain', 0)))"
    with (
        mock.patch.object(halves, "_shifted_to_nearest", late_by_a_sixteenth),
        pytest.raises(AssertionError, match="is wrong in"),
    ):
        check(source)
