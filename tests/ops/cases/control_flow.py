import numpy as np

from samediff.autodiff import gradients, transforms
from samediff.ops.control_flow import if_cond, scan, while_loop
from samediff.ops.execution_state import is_training, random_key
from samediff.ops.meta_op import MetaOp
from samediff.ops.tensor_array import tensor_array
from tests.ops.table import Case, normal, positive

XS, W = normal(6, 3), normal(3, 3)
LENGTHS = np.array([2, 0, 1, 3])


def recurrent(xs, w, **options):
    return scan(lambda h, x: (np.tanh(h @ w + x), h * x), xs[0], xs, **options)


def recurrent_reference(xs, w, reverse=False, checkpoint=False):
    h, ys = xs[0], np.empty_like(xs)
    for t in range(len(xs))[:: -1 if reverse else 1]:
        h, ys[t] = np.tanh(h @ w + xs[t]), h * xs[t]
    return h, ys


def grow(x, **options):
    return while_loop(x, lambda y: y.sum() < 50, lambda y: y + np.sqrt(x * y), **options)


def grow_reference(x, **_):
    y = x
    while y.sum() < 50:
        y = y + np.sqrt(x * y)
    return y


def nested(xs):
    def step(total, x):
        return total + if_cond(x[0] > 0, lambda: grow(x * x + 1).sum(), lambda: total * x[1]), None

    return scan(step, 0, xs)[0]


def nested_reference(xs):
    total = xs.dtype.type(0)
    for x in xs:
        total = total + (grow_reference(x * x + 1).sum() if x[0] > 0 else total * x[1])
    return total


def recurrence_in_slots(x):
    def step(i, slots):
        return i + 1, slots.write(i, np.sin(slots.read(i - 1)) * slots.read(i // 2) + x)

    slots = while_loop((1, tensor_array(x.dtype).write(0, x)), lambda i, _: i < 6, step)[1]
    return slots.stack(), slots.size()


def recurrence_in_slots_reference(x):
    slots = [x]
    for i in range(1, 6):
        slots.append(np.sin(slots[i - 1]) * slots[i // 2] + x)
    return np.stack(slots), np.int32(6)


def ragged(x, lengths):
    def step(i, sums):
        return i + 1, sums.write(i, pieces.read(i) * pieces.read(i).sum())

    pieces = tensor_array(x.dtype).split(x, lengths)
    sums = while_loop((0, tensor_array(x.dtype)), lambda i, _: i < pieces.size(), step)[1]
    return sums.concat(), pieces.read(3)


def ragged_reference(x, lengths):
    pieces = np.split(x, np.cumsum(lengths)[:-1])
    return np.concatenate([p * p.sum() for p in pieces]), pieces[3]


def shuffled(x):
    first = tensor_array(x.dtype).unstack(x)
    second = first.scatter([4, 1], x[:2] ** 2)
    return second.gather([1, 4, 4, 0]), first.concat()


def log1pexp(x):
    one = np.ones_like(x)

    @transforms.custom_gradient
    def stable(x):
        e = np.exp(x)
        return np.log1p(e), lambda g: g * (one - one / (1 + e))

    return stable(x)


def per_example(xs, w):
    return transforms.vmap(lambda x: gradients.gradients([np.sin(x @ w)], [w])[0])(xs)


def fused_by_hand(x, y):
    product = x * y
    meta_op, inputs = MetaOp.holding(
        [product.creator, (result := np.sin(product)).creator], [result]
    )
    return meta_op(*inputs)


CASES = [
    Case(fused_by_hand, lambda x, y: np.sin(x * y), [XS, normal(3)]),
    Case(recurrent, recurrent_reference, [XS, W]),
    Case(recurrent, recurrent_reference, [XS, W], {"reverse": True}),
    Case(recurrent, recurrent_reference, [XS, W], {"checkpoint": True}),
    Case(grow, grow_reference, [positive(3)], order=3),
    Case(grow, grow_reference, [positive(3)], {"checkpoint": True, "max_iterations": 99}),
    Case(nested, nested_reference, [XS]),
    *(
        Case(
            lambda x: if_cond(x.sum() > 0, lambda: np.log(x), lambda: x**3),
            lambda x: np.log(x) if x.sum() > 0 else x**3,
            [sign * positive(4)],
            label="if_cond",
        )
        for sign in (1, -1)
    ),
    Case(recurrence_in_slots, recurrence_in_slots_reference, [normal(3)], order=3),
    Case(ragged, ragged_reference, [XS, LENGTHS]),
    Case(shuffled, lambda x: (np.stack([x[1] ** 2, x[0] ** 2, x[0] ** 2, x[0]]), x.ravel()), [XS]),
    Case(log1pexp, lambda x: np.logaddexp(x, 0), [XS]),
    Case(
        lambda x, w: transforms.checkpoint(lambda x: np.sin(x @ w))(x),
        lambda x, w: np.sin(x @ w),
        [XS, W],
        label="checkpoint",
    ),
    Case(per_example, lambda xs, w: xs[:, :, None] * np.cos(xs @ w)[:, None], [XS, W]),
    Case(
        lambda x, w: gradients.jacobian(np.sin(x @ w), x),
        lambda x, w: np.cos(x @ w)[:, None] * w.T,
        [normal(3), W],
        label="jacobian",
    ),
    Case(
        lambda x, v: gradients.jvp([np.sin(x @ x)], [x], [v]),
        lambda x, v: np.cos(x @ x) * (x @ v + v @ x),
        [W, normal(3, 3, seed=1)],
        label="jvp",
    ),
    Case(lambda: is_training(), lambda: False, label="is_training"),
    Case(lambda: random_key() == random_key(), lambda: False, label="random_key"),
]
