import numpy as np
import pytest

from samediff import DifferentialFunction, DynamicCustomOp, SameDiff, SDVariable, composite
from samediff.errors import ArgumentError, DTypeError, ShapeError, UnknownNameError
from samediff.graph.composite import CompositeOp
from samediff.ops.descriptors import Kind
from tests.ops.table import normal

builder = DynamicCustomOp.builder
X, Y = normal(2, 3), normal(3, 3)


@pytest.fixture
def own_registry(monkeypatch):
    monkeypatch.setattr(DifferentialFunction, "registry", dict(DifferentialFunction.registry))


@pytest.mark.parametrize(
    ("made", "expected"),
    [
        (lambda x: builder("mul").add_inputs(x, X), X * X),
        (lambda x: builder("multiply").add_inputs(x).add_floating_point_arguments(2), 2 * X),
        (lambda x: builder("chain_product").add_inputs(x, 3), 3 * X),
        (lambda x: builder("TANH").add_inputs(x), np.tanh(X)),
        (lambda x: builder("mmul").add_inputs(x, Y).add_boolean_arguments(False, True), X @ Y.T),
        (lambda x: builder("max").add_inputs(x).add_integer_arguments(1), X.max(1)),
        (lambda x: builder("math.max").add_inputs(x, 0), np.maximum(X, 0)),
        (lambda x: builder("sum").add_inputs(x).add_integer_arguments(0, 1), X.sum()),
        (lambda x: builder("reshape").add_inputs(x).add_integer_arguments(3, 2), X.reshape(3, 2)),
        (lambda x: builder("concat").add_inputs(x, Y, x), np.concatenate([X, Y, X])),
        (lambda x: builder("cast").add_inputs(x).add_data_type_arguments("int8"), np.int8(X)),
        (
            lambda x: builder("clip_by_value").add_inputs(x).add_floating_point_arguments(-1, 0.5),
            X.clip(-1, 0.5),
        ),
        (
            lambda x: (
                builder("max_pooling2d")
                .add_inputs(x[None, :, :, None])
                .add_integer_arguments(2, 1, 0)
            ),
            np.maximum(X[:, 1:], X[:, :2]).max(0).reshape(1, 1, 2, 1),
        ),
    ],
)
def test_an_op_runs_in_a_graph_and_eagerly(sd, made, expected):
    recorded = made(sd.placeholder("x", "float64", X.shape)).build(name="y").output
    eager = made(X).build().output
    assert recorded is sd["y"] and type(eager) is np.ndarray
    for found in (eager, recorded.eval({"x": X})):
        np.testing.assert_allclose(found, expected, strict=True)


def test_it_keeps_its_arguments_and_all_outputs():
    op = builder("linalg.svd").add_inputs(X).add_boolean_arguments(False).build()
    assert (op.b_args, op.i_args, op.t_args, op.d_args) == ((False,), (), (), ())
    assert [y.shape for y in op.outputs] == [(2, 2), (2,), (2, 3)]


def test_an_op_without_variables_can_be_given_a_graph(sd):
    zeros = builder("zeros").add_integer_arguments(2, 3).add_data_type_arguments("int32")
    assert zeros.build(sd).output.eval().shape == zeros.build().output.shape == (2, 3)


def test_it_is_differentiable_and_works_in_a_loop(sd):
    x = sd.var("x", 2.0)
    y, _ = sd.scan(lambda c, _: (builder("mul").add_inputs(c, x).build().output, None), x, length=2)
    assert sd.gradients(y, x)[0].eval() == 12


def test_a_users_subclass_takes_its_properties_in_order(sd, own_registry):
    class Affine(DifferentialFunction):
        scale: float
        repeats: int = 1
        shift: float = 0.0

        def compute(self, x):
            return [self.scale**self.repeats * x + self.shift]

    made = builder("Affine").add_floating_point_arguments(2, 1).add_integer_arguments(3)
    assert [made.descriptor.count(kind) for kind in Kind] == [
        (1, 1),
        (0, 1),
        (1, 2),
        (0, 0),
        (0, 0),
    ]
    np.testing.assert_allclose(made.add_inputs(sd.constant(X)).build().output.eval(), 8 * X + 1)


def test_a_users_composite_is_read_by_its_defaults(own_registry):
    @composite
    def stretched(x: SDVariable, factor=1.0, flip=False) -> SDVariable:
        return factor * (x[::-1] if flip else x)

    made = builder("stretched").add_inputs(X).add_boolean_arguments(True)
    np.testing.assert_allclose(made.add_floating_point_arguments(3).build().output, 3 * X[::-1])


def test_every_public_composite_has_a_descriptor():
    for name, op in DifferentialFunction.registry.items():
        if issubclass(op, CompositeOp) and not op.definition.__name__.startswith("_"):
            assert builder(name).descriptor.op_name == name


@pytest.mark.parametrize(
    ("attempt", "error", "message"),
    [
        (lambda: builder("matmull"), UnknownNameError, "Did you mean 'matmul'"),
        (lambda: builder("_gather"), UnknownNameError, "no op named '_gather'"),
        (lambda: builder("add").add_inputs(X).build(), ArgumentError, r"2 inputs \(x, y\), but"),
        (
            lambda: builder("exp").add_inputs(X).add_integer_arguments(1).build(),
            ArgumentError,
            "exp: it takes 0 integer arguments, but got 1",
        ),
        (lambda: builder("reshape").add_inputs(X).build(), ArgumentError, "1 or more integer"),
        (lambda: builder("einsum").add_inputs(X).build(), ArgumentError, "give 'subscripts'"),
        (lambda: builder("sum").add_integer_arguments(1.5), DTypeError, "not integer arguments"),
        (lambda: builder("sum").add_boolean_arguments(1), DTypeError, "not boolean arguments"),
        (lambda: builder("matmul").add_inputs(X, X).build(), ShapeError, "3 columns but b has 2"),
    ],
)
def test_mistakes_are_named(attempt, error, message):
    with pytest.raises(error, match=message):
        attempt()


def test_an_eager_op_inside_a_body_leaves_the_graph_alone():
    sd = SameDiff("numpy")
    y = sd.if_cond(True, lambda: builder("neg").add_inputs(1.0).build().output, lambda: np.ones(()))
    assert y.eval() == -1 and len(sd.ops()) == 1
