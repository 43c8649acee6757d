"""Recipes for loops, branches and TensorArrays, whose bodies are random too."""

import math

from tests.fuzz.recipes import add_lines, recipe
from tests.fuzz.writer import Unsuitable, broadcasts

_MOST_STEPS = 34


def _function(w, parameters, results, filler=None):
    """The name and the lines of a random function. `results` gives the text that it returns.

    It starts with `filler` lines of any kind, or with a random number of them.
    """
    name = w.new_name("b")
    with w.body(parameters) as lines:
        add_lines(w, w.pick(w.bulk.body_lines) if filler is None else filler)
        lines.append(f"return {results()}")
    head = f"def {name}({', '.join(map(str, parameters))}):"
    return name, [head, *(f"    {line}" for line in lines)]


def _successor(w, x, step=None):
    """A value with the type of `x`, often one that could be computed in its place."""
    same = [y for y in w.values if (y.shape, y.dtype) == (x.shape, x.dtype)]
    y = w.operand("biufc" if x.kind in "fc" else "biu")
    term = str(y) if broadcasts(y.shape, x.shape) else f"{y}.sum()"
    term = f"np.sin({term}.real * 0.5)" if x.kind in "fc" else term
    term += f".astype({x.dtype!r})"
    options = [f"{x} + {term}", f"{w.pick(same)} * {term}", same[-1], w.pick(same)]
    if x.ndim:
        options += [f"{x}[::-1] + {term}", f"sd.roll({x}, 1, {w.axis(x)}) + {term}"]
    if x.ndim > 1 and x.shape == x.shape[::-1]:
        options += [f"{x}.T", f"{x}.T + {term}"]
    if x.ndim and x.kind == "f" and x.shape[-1] < 300:
        options += [f"np.tanh({x} @ {w.with_shape(x.shape[-1:] * 2, x.dtype)} / 8 + {term})"] * 2
    if x.ndim and x.shape[0] and step:
        here, there = f"{step} % {x.shape[0]}", f"({step} + 1) % {x.shape[0]}"
        row = f"({w.pick(same)} + {term})[{there}]"
        options += [f"{x}.at[{here}].set({row})", f"{x}.at[{here}].add({x}[{there}])"] * 2
    return w.assign(str(w.pick(options)))


def _state(w):
    initial = [w.operand() for _ in range(w.pick([1, 1, 2, 3]))]
    return initial, [w.stand_in(x.shape, x.dtype) for x in initial]


def _listed(values):
    return "".join(f"{x}, " for x in values)


def _steps(w, state):
    few = sum(math.prod(x.shape) for x in state) > 20_000 or w.depth
    return w.pick([0, 1, 2, 3, 3, 4] + [7, 9, 17] * (not few))


@recipe(3)
def scan(w):
    xs = w.operand(ranks=range(1, 5))
    initial, state = _state(w)
    if xs.shape[0] > _MOST_STEPS or w.depth:
        xs = w.with_shape((_steps(w, initial), *initial[0].shape[-1:]))
    row, step = w.stand_in(xs.shape[1:], xs.dtype), w.stand_in((), "int64")
    name, lines = _function(
        w,
        [step, *state, row],
        lambda: f"({_listed(_successor(w, x, step) for x in state)}), {w.operand()}",
    )
    call = f"sd.scan(lambda c, x: {name}(x[0], *c, x[1]), ({_listed(initial)}),"
    call += f" (sd.range({xs}.sizes[0], dtype='int64'), {xs}),"
    call += f" reverse={w.chance(0.3)}, checkpoint={w.chance(0.1)})"
    w.assign(f"(lambda c, y: (*c, y))(*{call})", len(state) + 1, lines)


@recipe(2)
def recurrent_cell(w):
    """The shape of loop whose products the compiler moves out of it."""
    x = w.operand("f", range(2, 4))
    width, dtype = w.pick([8, 12, 17, 32]), x.dtype
    if x.shape[0] > _MOST_STEPS or w.depth:
        raise Unsuitable
    first = w.with_shape((*x.shape[1:-1], width), dtype)
    u, v = (w.with_shape((n, 2 * width), dtype) for n in (x.shape[-1], width))
    gates = f"(lambda z: np.tanh(z[..., :{width}]) * sd.nn.sigmoid(z[..., {width}:]))"
    item = w.pick(["h", "x", f"x @ {u}", f"h @ {v}"])
    step = f"lambda h, x: ({gates}(x @ {u} + h @ {v} / 4), {item})"
    w.assign(f"sd.scan({step}, {first}, {x}, reverse={w.chance(0.3)})", 2)


@recipe(2)
def batch_of_runs(w):
    """Rows that never meet, except in a running total: a loop that is turned inside out."""
    xs = w.operand("f", range(1, 4))
    if xs.shape[0] > _MOST_STEPS or w.depth or 0 in xs.shape:
        raise Unsuitable
    first = w.with_shape(xs.shape[1:], xs.dtype)
    axis = w.pick([None, *range(first.ndim)])
    value = w.pick(["h", "x", "np.cos(h)", "(h / (2 + x * x))"])
    term = f"{value}.{w.pick(['sum', 'sum', 'max', 'prod'])}({axis})"
    total = w.pick([f"t + {term}", f"t - {term}", f"{term} - t", f"t / 2 + {term}"])
    following = w.pick(["h / 2 + x", "np.tanh(h * np.sin(x))"])
    step = f"lambda c, x: (lambda h, t: (({following}, {total}), {w.pick('hxt')}))(*c)"
    call = f"sd.scan({step}, ({first}, {first}.sum({axis})), {xs}, reverse={w.chance(0.3)})"
    w.assign(f"(lambda c, y: (*c, y))(*{call})", 3)


def _shuffled(w, states, nested=False):
    """A next value for each of `states`, made so simply that most of the work is copying."""
    forms = ["{0}", "{0}", "{0} + {1}", "{0} * 2"]
    if states[0].ndim and states[0].shape[0]:
        forms += ["{0}[::-1]", "{0}.cumsum(0).astype({0}.dtype)"]
        forms += ["{0}.ravel()[::-1].reshape({0}.sizes)"]
        forms += ["{0}.at[np.array([-1])].set({1}[:1])", "{0}.at[np.array([0])].add({1}[:1])"]
        forms += ["{0}.at[0].set({1}[-1])", *["{0}.at[np.array([0])].add(1)"] * 8]
    known = list(states)
    for _ in range(w.pick([1, 2, 3, 4])):
        x, y = w.pick([known[-1], w.pick(known)]), w.pick(known)
        if not nested and w.chance(0.15):
            known += w.pick([_branch_of_copies, _loop_of_copies])(w, [x, y], nested=True)[-2:]
        else:
            known.append(w.assign(w.pick(forms).format(x, y)))
    chosen = (w.pick(known[-2:] * 2 + known) for _ in states)
    return [w.assign(f"{x} * 3") if w.chance(0.3) else x for x in chosen]


def _loop_of_copies(w, initial, nested=False):
    state = [w.stand_in(x.shape, x.dtype) for x in initial]
    name, lines = _function(w, state, lambda: _listed(_shuffled(w, state, nested)), filler=0)
    step = f"lambda c, _: ({name}(*c), c[{w.pick([0, -1])}])"
    call = f"sd.scan({step}, ({_listed(initial)}), length={w.pick([1, 2, 3, 4])})"
    return w.assign(f"(lambda c, y: (y, *c))(*{call})", len(state) + 1, lines)


def _branch_of_copies(w, values, nested=False):
    (a, if_true), (b, if_false) = (
        _function(w, [], lambda: _listed(_shuffled(w, values, nested)), filler=0) for _ in range(2)
    )
    call = f"sd.if_cond({w.with_shape((), 'bool')}, {a}, {b})"
    return w.assign(call, len(values), if_true + if_false)


@recipe(3)
def copies_in_a_loop(w):
    x = w.operand("iufc")
    _loop_of_copies(w, [w.with_shape(x.shape, x.dtype) for _ in range(w.pick([2, 3, 4]))])


@recipe(3)
def copies_in_a_branch(w):
    """Only temporaries can change in place, so they go in, and what comes out is used."""
    x = w.operand("iufc", range(1, 4))
    given = (w.with_shape(x.shape, x.dtype) for _ in range(w.pick([2, 3])))
    values = [w.assign(f"{y}.cumsum(0).astype({y}.dtype)") for y in given]
    for y in _branch_of_copies(w, values):
        w.assign(f"{y} + 1")


@recipe(1)
def updates_by_copies(w):
    x = w.operand("fc")
    if w.depth or w.smooth:
        raise Unsuitable
    stored = [w.leaf(x.shape, x.dtype, role="var") for _ in range(w.pick([1, 2, 3]))]
    values = _shuffled(w, [*stored, x])
    w.lines += [f"update({old}, {new})" for old, new in zip(stored, values)]


@recipe(2)
def while_loop(w):
    (initial, state), step = _state(w), w.stand_in((), "int64")
    steps = _steps(w, initial)
    limit = w.pick([steps, w.leaf((), "int64", range(steps, steps + 1))])
    name, lines = _function(
        w, [step, *state], lambda: f"{step} + 1, {_listed(_successor(w, x, step) for x in state)}"
    )
    start = f"(np.int64(0), {_listed(initial)})"
    call = f"sd.while_loop({start}, lambda i, *_: i < {limit}, {name}, checkpoint={w.chance(0.1)})"
    w.assign(call, len(state) + 1, lines)


@recipe(2)
def branch(w):
    likes = [w.operand() for _ in range(2)]
    condition = w.pick([w.with_shape((), "bool"), f"{w.operand()}.real.sum() > 0.1"])
    (a, if_true), (b, if_false) = (
        _function(w, [], lambda: _listed(_successor(w, x) for x in likes)) for _ in range(2)
    )
    w.assign(f"sd.if_cond({condition}, {a}, {b})", len(likes), if_true + if_false)


@recipe(1)
def tensor_array(w):
    x = w.operand(ranks=range(1, 4))
    if not 0 < x.shape[0] <= _MOST_STEPS:
        raise Unsuitable
    slots = f"sd.tensor_array({x.dtype!r}).unstack({x})"
    slots += f".write({w.random.randint(0, x.shape[0])}, {w.with_shape(x.shape[1:], x.dtype)})"
    chosen = w.leaf(w.shape(1)[:1], "int64", range(x.shape[0]))
    uneven = f"sd.tensor_array({x.dtype!r}).write(0, {x}).write(1, {x}[1:]).concat().sum(0)"
    ends = [f"stack()[:{x.shape[0]}].sum(0)", "concat()", "read(0)", f"gather({chosen}[:20])"]
    w.assign(w.pick([uneven, *(f"{slots}.{end}" for end in ends)]))


@recipe(1)
def loop_over_tensor_array(w):
    first, step = w.operand(ranks=range(3)), w.stand_in((), "int64")
    state = w.stand_in(first.shape, first.dtype)
    name, lines = _function(w, [step, state], lambda: _successor(w, state, step))
    start = f"(np.int64(0), sd.tensor_array({first.dtype!r}).write(0, {first}))"
    body = f"lambda i, a: (i + 1, a.write(i + 1, {name}(i, a.read({w.pick(['i', 'i // 2'])}))))"
    slots = f"sd.while_loop({start}, lambda i, a: i < {_steps(w, [first])}, {body})[1]"
    w.assign(f"{slots}.stack(){w.pick(['', '.sum(0)', '[-1]'])}", 1, lines)
