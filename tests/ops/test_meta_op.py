import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from samediff import MetaOp, MetaOpKind, SameDiff, SameDiffError
from tests.ops.table import normal

X, Y = normal(5, 7), normal(5, 7, seed=1)
PAIRS = {
    MetaOpKind.PREDICATE: (lambda x, y: np.exp(x), lambda a, y: a * y),
    MetaOpKind.INVERTED_PREDICATE: (lambda x, y: x * y, lambda a, y: np.tanh(a)),
    MetaOpKind.POSTULATE: (lambda x, y: x.sum(1), lambda a, y: np.exp(a)),
    MetaOpKind.REDUCE: (lambda x, y: np.sin(x), lambda a, y: a.max(0)),
    MetaOpKind.GRID: (lambda x, y: x * y, lambda a, y: a / y),
}


def placeholders(sd):
    return [sd.placeholder(name, "float64", X.shape) for name in "xy"]


@pytest.mark.parametrize("kind", PAIRS)
def test_two_ops_fused_by_hand_keep_their_value_and_gradient(sd, kind):
    (first, second), (x, y) = PAIRS[kind], placeholders(sd)
    result = second(between := first(x, y), y).rename("result")
    ops = between.creator, result.creator
    f = sd.function([x, y], [result, *sd.gradients(result, [x, y])])
    before = f(X, Y)
    meta_op = sd.fuse(between, result)
    assert (meta_op.kind, meta_op.first_op, meta_op.second_op) == (kind, *ops)
    assert sd["result"].creator is meta_op and ops[0] not in sd.ops()
    assert_allclose(before[0], second(first(X, Y), Y))
    for got, want in zip(f(X, Y), before):
        assert_allclose(got, want, atol=1e-14)


@pytest.mark.parametrize("kind", PAIRS)
def test_the_compiler_runs_a_fused_pair_as_one_meta_op(kind):
    sd = SameDiff()
    (first, second), (x, y) = PAIRS[kind], placeholders(sd)
    result = second(between := first(x, y), y)
    by_hand = sd.fuse(between, result)
    (compiled,) = sd.function([x, y], result).meta_ops()
    assert isinstance(compiled, MetaOp)
    assert (compiled.kind, compiled.ops) == (kind, by_hand.ops)


def test_fusing_overrides_the_compilers_choice_to_store():
    def passes(by_hand):
        sd = SameDiff()
        x, y = sd.placeholder("x", "float32", (7,)), sd.placeholder("y", "float32", (5, 7))
        result = (between := np.exp(x)) * y
        if by_hand:
            sd.fuse(between, result)
        return len(sd.function([x, y], result).meta_ops())

    assert (passes(by_hand=False), passes(by_hand=True)) == (2, 1)


def test_descriptors_give_the_reduced_axes():
    sd = SameDiff()
    x, _ = placeholders(sd)
    meta_op = sd.fuse(between := sd.nn.sigmoid(x), between.sum(-1))
    assert [d.dimensions for d in meta_op.grid_descriptor] == [None, (1,)]
    assert meta_op.second_op_descriptor.op.op_name == "sum"


def test_a_compiled_meta_op_names_its_ops_and_can_be_differentiated(sd):
    x, y = placeholders(sd)
    result = np.sqrt(np.exp(x) + y * y + 1)
    (meta_op,) = sd.function([x, y], result).meta_ops()
    assert [op.own_name for op in meta_op.ops] == ["exp", "multiply", "add", "add_1", "sqrt"]
    assert meta_op.kind is MetaOpKind.GRID
    (slope,) = sd.gradients(meta_op(x, y), [y])
    assert_allclose(slope.eval({x: X, y: Y}), Y / np.sqrt(np.exp(X) + Y * Y + 1))


def test_gradient_passes_are_marked():
    sd = SameDiff()
    x, y = placeholders(sd)
    f = sd.function([x, y], sd.gradients(np.sin(x * y).sum(), [x]))
    assert [meta_op.is_backward for meta_op in f.meta_ops(X, Y)] == [True]


def test_a_fused_graph_survives_saving():
    sd = SameDiff("numpy")
    x, _ = placeholders(sd)
    sd.fuse(between := 2 * x, between.sum(0, name="total"))
    copy = pickle.loads(pickle.dumps(sd))
    assert copy["total"].creator.kind is MetaOpKind.REDUCE
    assert_allclose(copy["total"].eval({"x": X}), 2 * X.sum(0))


def test_what_cannot_be_fused_is_refused_and_changes_nothing():
    sd = SameDiff("numpy")
    x, y = placeholders(sd)
    product, total, unrelated = x @ y.T, x.sum(0), np.exp(y)
    refused = [
        (product, np.exp(product), "only elementwise ops and reductions"),
        (total, total.max(), "two reductions"),
        (total, unrelated, "does not read"),
    ]
    ops = sd.ops()
    for first, second, reason in refused:
        with pytest.raises(SameDiffError, match=reason):
            sd.fuse(first, second)
    assert sd.ops() == ops
