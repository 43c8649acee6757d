"""The kinds of line that a script is made of. Each takes the Writer, and adds a line or a few."""

import math
from contextlib import suppress

from tests.fuzz.writer import Unsuitable

RECIPES = []

_SMOOTH = """
    np.tanh({}); np.sin({}); np.cos({}); np.exp(np.sin({})); np.exp(-abs({})); np.arctan({}); -{};
    np.sqrt(abs({}) + 1); np.log1p(abs({})); np.log(abs({}) + 0.5); sd.math.erf({}); {} ** 2;
    {} ** 3; sd.nn.sigmoid({}); sd.nn.gelu({}); sd.nn.softplus({}); sd.nn.relu({}); abs({}); {} * 3;
    {} + 1; 0.5 - {}; {} / 4; np.floor({}); np.sign({}); {}.real; {}.imag; {}.conj(); {} > 0
"""
# The sign of a NaN is not defined.
_ROUGH = """
    np.sqrt({}); np.log({}); np.exp({}); 1 / {}; np.rint({}); np.ceil({}); np.trunc({}); ~{};
    {} != 0; {} // 3; {} % 3; {} * 0; {} ** -2; sd.math.lgamma({}); np.expm1({});
    np.signbit({0}) & ({0} == {0})
"""
_PAIRWISE = """
    {} + {}; {} + {}; {} - {}; {} * {}; {} * {}; {} / (abs({}) + 1); np.maximum({}, {});
    np.minimum({}, {}); {} < {}; {} >= {}
"""
_ROUGH_PAIRWISE = """
    {} / {}; {} // {}; {} % {}; {} == {}; {} != {}; np.hypot({}, {}); np.arctan2({}, {});
    abs({}) ** abs({})
"""
_REDUCTIONS = "sum; sum; sum; sum; mean; mean; max; max; min; prod; any; all; var; argmax; argmin"
_BITWISE = "{} & {}; {} | {}; {} ^ {}; {} << {}; {} >> {}; {} // {}; {} % {}"


def recipe(weight):
    def register(function):
        RECIPES.extend([function] * weight)
        return function

    return register


def add_lines(w, count):
    for _ in range(count):
        with suppress(Unsuitable):
            w.pick(w.favourites if w.chance(w.zeal) else RECIPES)(w)


def _one_of(w, templates, rough=""):
    listed = templates if w.smooth or not rough else f"{templates};{rough}"
    return w.pick([template.strip() for template in listed.split(";")])


def _at(axis, index):
    return ":, " * axis + str(index)


# Elementwise.


@recipe(8)
def unary(w):
    w.assign(_one_of(w, _SMOOTH, _ROUGH).format(w.operand()))


@recipe(12)
def pairwise(w):
    x = w.operand()
    template = _one_of(w, _PAIRWISE, _ROUGH_PAIRWISE)
    if x.kind in "biu" and w.chance(0.4):
        template = _one_of(w, _BITWISE)
    w.assign(template.format(*w.random.sample([x, w.partner(x)], 2)))


@recipe(1)
def outer(w):
    x, y = w.operand(), w.operand(ranks=range(1, 2))
    w.assign(f"{x}[..., None] {w.pick('+-*')} {y}")


@recipe(3)
def select(w):
    x = w.operand()
    mask = w.pick([w.partner(x, "bool"), f"{w.partner(x)}.real > 0"])
    w.assign(f"sd.where({mask}, {x}, {w.pick([0, w.partner(x), w.partner(x)])})")


@recipe(2)
def cast(w):
    x, dtype = w.operand(), w.pick([*w.dtypes, "float32", "int32", "bool"])
    if x.kind in "fc" and "int" in dtype:  # What does not fit has no defined result.
        x = f"sd.where(abs({x}) < 100, abs({x}), 0)"
    w.assign(f"{x}.astype({dtype!r})")


@recipe(1)
def fresh(w):
    w.values.append(w.leaf(w.shape()))


@recipe(1)
def positions(w):
    x = w.operand(ranks=range(1, 6))
    w.assign(f"{x} {w.pick('+*<')} sd.range({x}.sizes[-1], dtype={w.pick([x.dtype, 'int64'])!r})")


@recipe(1)
def dropped_out(w):
    x = w.operand()
    if not w.smooth:  # Each call draws other numbers.
        w.assign(f"{x} * (sd.random.uniform(shape={x}.sizes) < 0.7)")


# Views.


def _slice(w, n):
    ends = ["", "", 1, 2, -1, -3, n // 2]
    return f"{w.pick(ends)}:{w.pick(ends)}:{w.pick(['', '', '', -1, 2, 3, -2, 5])}"


@recipe(4)
def sliced(w):
    x = w.operand(ranks=range(1, 6))
    parts = [w.pick([":", ":", "::-1", _slice(w, n), _slice(w, n), n // 2]) for n in x.shape]
    w.assign(f"{x}[{', '.join(map(str, parts))}{w.pick(['', '', ', None'])}]")


@recipe(1)
def gated(w):
    x = w.operand(ranks=range(1, 6))
    axis = w.axis(x)
    n = x.shape[axis] // 3
    a, b, c = (f"{x}[{_at(axis, f'{i * n}:{(i + 1) * n}')}]" for i in w.random.sample(range(3), 3))
    w.assign(f"{a} * {b} + {c}")


@recipe(4)
def transposed(w):
    x = w.operand(ranks=range(2, 6))
    w.assign(f"{x}.transpose({w.random.sample(range(x.ndim), x.ndim)})")


@recipe(4)
def reshaped(w):
    x = w.operand(ranks=range(1, 6))
    axis = w.axis(x)
    factor = w.pick([n for n in (1, 2, 3, 4, 5, 8, 16) if x.shape[axis] % n == 0][-3:])
    sizes, split = f"{x}.sizes", w.random.sample([factor, x.shape[axis] // factor], 2)
    shapes = [
        f"(*{sizes}[:{axis}], {split[0]}, {split[1]}, *{sizes}[{axis + 1}:])",
        f"(*{sizes}[:{axis}], -1, *{sizes}[{axis + 2}:])",
        f"{sizes}[::-1]",
        "-1",
    ]
    w.assign(f"{x}.reshape({w.pick(shapes)})")


@recipe(1)
def repeated(w):
    x = w.operand(ranks=range(1, 4))
    spread = f"sd.broadcast_to({x}, ({w.pick(w.sizes)}, *{x}.sizes))"
    w.assign(w.pick([spread, f"sd.tile({x}, 2)", f"sd.repeat({x}, 3, {w.axis(x)})"]))


@recipe(3)
def joined(w):
    x = w.operand(ranks=range(1, 5))
    axis, pieces = w.axis(x), [x]
    stacks = w.chance(0.25)
    for _ in range(w.pick([1, 1, 2, 4])):
        length = x.shape[axis] if stacks else w.pick([1, x.shape[axis], *w.sizes])
        pieces.append(w.with_shape((*x.shape[:axis], length, *x.shape[axis + 1 :])))
    listed = ", ".join(map(str, w.random.sample(pieces, len(pieces))))
    w.assign(f"sd.{'stack' if stacks else 'concat'}([{listed}], {axis})")


@recipe(2)
def padded(w):
    x = w.operand(ranks=range(1, 5))
    widths = [(w.pick([0, 0, 1, 2, 9]), w.pick([0, 0, 1, 3])) for _ in x.shape]
    mode = w.pick(["'constant'"] * 3 + ["constant_values=1", "'edge'", "'reflect'", "'wrap'"])
    w.assign(f"sd.pad({x}, {widths}, {mode})")


@recipe(2)
def stencil(w):
    x = w.operand(ranks=range(1, 6))
    axis = w.axis(x)
    rolled = f"sd.roll({x}, {w.pick([1, -1, 2, 5, -17])}, {axis})"
    w.assign(
        w.pick([rolled, f"{x} + {rolled}", f"{x}[{_at(axis, '1:')}] * {x}[{_at(axis, ':-1')}]"])
    )


# Reductions and products.


@recipe(8)
def reduced(w):
    x = w.operand(ranks=range(1, 6))
    axes = tuple(sorted({w.axis(x) for _ in range(w.pick([1, 1, 1, 2, 4]))}))
    name = _one_of(w, _REDUCTIONS)
    if name == "prod" and x.kind in "fc":  # Overflow would depend on the order of the factors.
        x = f"(1 + np.sin({x}.real) / {math.prod(x.shape[axis] for axis in axes) + 1})"
    w.assign(f"{x}.{name}({axes[0] if 'arg' in name else axes}, keepdims={w.chance(0.5)})")


@recipe(3)
def normalized(w):
    x = w.operand("f", range(1, 6))
    templates = "sd.nn.softmax({0}, {1}); sd.nn.layer_norm({0}, axis={1})"
    w.assign(_one_of(w, templates + "; {0} - {0}.mean({1}, keepdims=True)").format(x, w.axis(x)))


@recipe(2)
def running(w):
    x = w.operand(ranks=range(1, 6))
    axis = w.axis(x)
    name = "cumprod" if x.shape[axis] < 20 and w.chance(0.3) else "cumsum"
    w.assign(f"sd.{name}({x}, {axis}, exclusive={w.chance(0.3)}, reverse={w.chance(0.3)})")


@recipe(9)
def product(w):
    x, n = w.operand(ranks=range(1, 5)), w.pick(w.sizes)
    k, dtype = x.shape[-1], x.dtype if w.chance(0.8) else None
    batch = x.shape[:-2] if w.chance(0.4) else ()
    if math.prod(x.shape) * n > (6e8 if x.kind == "f" else 1e7):
        raise Unsuitable
    options = [
        lambda: f"{x} @ {w.with_shape((*batch, k, n), dtype)}",
        lambda: f"{x} @ {w.with_shape((*batch, k, n), dtype)}",
        lambda: f"{x} @ {w.with_shape((*batch, n, k), dtype)}.mT",
        lambda: f"{w.with_shape((n, x.shape[-2:][0]), dtype)} @ {x}",
        lambda: f"{x} @ {w.with_shape((k,), dtype)}",
        lambda: f"{x}.mT @ {x}",
    ]
    w.assign(w.pick(options)())


@recipe(1)
def attention(w):
    x = w.operand("f", range(2, 5))
    if math.prod(x.shape[:-1]) * x.shape[-2] > 2 * w.most_elements:
        raise Unsuitable
    keys, values = (w.with_shape(x.shape, x.dtype) for _ in range(2))
    w.assign(f"sd.nn.scaled_dot_product_attention({x}, {keys}, {values}, causal={w.chance(0.5)})")


@recipe(2)
def einsum(w):
    x = w.operand(ranks=range(1, 5))
    sizes = dict(zip("abcd", x.shape)) | {"z": w.pick(w.sizes)}
    if math.prod(sizes.values()) > 1e7:
        raise Unsuitable
    right, result = (w.random.sample(list(sizes), w.random.randint(1, x.ndim)) for _ in range(2))
    y = w.with_shape([sizes[label] for label in right], x.dtype)
    subscripts = f"{'abcd'[: x.ndim]},{''.join(right)}->{''.join(result)}"
    w.assign(f"sd.einsum({subscripts!r}, {x}, {y})")


@recipe(2)
def triangular_system(w):
    """Its matrix is well conditioned. Libraries spread a NaN or an infinity in different ways."""
    b = w.operand("f", range(2, 5))
    n, finite = b.shape[-2], "sd.where(np.isfinite({0}), {0}, 0)"
    if not 0 < n <= 130:
        raise Unsuitable
    a = finite.format(w.with_shape((*w.pick([(), b.shape[:-2]]), n, n), b.dtype))
    a = f"np.tanh({a}) / {2 * n} + np.eye({n}, dtype={b.dtype!r})"
    flags = ", ".join(str(w.chance(0.5)) for _ in ("lower", "adjoint", "unit_diagonal"))
    w.assign(f"sd.linalg.triangular_solve({a}, {finite.format(b)}, {flags})")


@recipe(5)
def sliding(w):
    x = w.operand("f", range(3, 5))
    form = w.pick(["channels_last", "channels_first"])
    channels = x.shape[-1 if form == "channels_last" else 1]
    kernel = tuple(w.pick([1, 2, 3, 3, 5]) for _ in x.shape[2:])
    keywords = f"stride={w.pick([1, 1, 2, 3])}, padding={w.pick(['same', 'valid'])!r}"
    keywords += f", dilation={w.pick([1, 1, 1, 2])}, data_format={form!r}"
    name = w.pick(["conv", "conv", "conv", "deconv", "max_pooling", "avg_pooling"])
    if "pooling" in name:
        return w.assign(f"sd.cnn.{name}({x}, {kernel}, {keywords})")
    groups = w.pick([n for n in (1, 1, 1, 2, channels) if n and channels % n == 0])
    filters = groups * w.pick([1, 2] if groups > 2 else [1, 3, 8, 16, 17, 32])
    if math.prod(x.shape) * math.prod(kernel) > 2e6:
        raise Unsuitable
    ends = (channels // groups, filters) if name == "conv" else (filters // groups, channels)
    weights = w.with_shape((*kernel, *ends), x.dtype)
    w.assign(f"sd.cnn.{name}({x}, {weights}, groups={groups}, {keywords})")


# Places that depend on data.


def _index(w, x):
    """An index with arrays in it, and the shape of what it selects."""
    axis, shape = w.axis(x), w.shape(w.pick([0, 1, 1, 1, 2]))
    stop = axis + (2 if axis + 1 < x.ndim and w.chance(0.3) else 1)
    arrays = ", ".join(str(w.indices(shape, n)) for n in x.shape[axis:stop])
    return _at(axis, arrays), (*x.shape[:axis], *shape, *x.shape[stop:])


@recipe(3)
def gathered(w):
    x = w.operand(ranks=range(1, 5))
    w.assign(f"{x}[{_index(w, x)[0]}]")


@recipe(1)
def ranked(w):
    x = w.operand("iuf", range(1, 5))
    axis = w.axis(x)
    best = f"sd.take_along_axis({w.with_shape(x.shape)}, {x}.argmax({axis}, keepdims=True), {axis})"
    w.assign(w.pick([best, f"sd.sort({x}, {axis})"]))


@recipe(3)
def scattered(w):
    x = w.operand(ranks=range(1, 5))
    index, shape = _index(w, x)
    if w.chance(0.25):
        index, shape = _slice(w, x.shape[0]), x.shape[1:]
    mode = w.pick(["set", "set", "add", "add", "max", "min"])
    w.assign(f"{x}.at[{index}].{mode}({w.with_shape(shape, x.dtype)})")


@recipe(2)
def masked(w):
    x = w.operand(ranks=range(1, 5))
    mask = w.with_shape(x.shape[: w.axis(x) + 1], "bool")
    templates = "{0}[{1}]; ({0}[{1}] * 2).sum(0); {0}.at[{1}].set(0); {0}[{1}].cumsum(0).sum(0)"
    w.assign(_one_of(w, templates).format(x, mask))
