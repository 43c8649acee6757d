import numpy as np
import pytest

from samediff import SameDiff
from samediff.passes.expand import expand
from samediff.passes.simplify import simplify


@pytest.mark.parametrize(
    ("index", "is_joined"),
    [(np.s_[:, 2:], False), (np.s_[:, 3:4], False), (np.s_[:, 1:3], True), (np.s_[:, ::2], True)],
)
def test_a_slice_within_one_piece_skips_the_concatenation(index, is_joined):
    sd, arrays = SameDiff(), [np.arange(4.0).reshape(2, 2), -np.arange(6.0).reshape(2, 3)]
    pieces = [sd.placeholder(name, "float64", a.shape) for name, a in zip("ab", arrays)]
    function = sd.function(pieces, np.concatenate(pieces, 1)[index])
    plan = simplify(expand(function.request, [a.shape for a in arrays]))
    assert any(op.op_name == "_concat" for op in plan.ops) == is_joined
    np.testing.assert_array_equal(function(*arrays), np.concatenate(arrays, 1)[index])
