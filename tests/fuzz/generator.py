"""Random well-typed graphs, each with a way to run it."""

from contextlib import suppress
from dataclasses import dataclass

from hypothesis import strategies

import tests.fuzz.control_flow  # noqa: F401 (it adds recipes)
from tests.fuzz.recipes import RECIPES, add_lines
from tests.fuzz.scripts import names_in, without_dead_code
from tests.fuzz.ways import ON_NUMPY, OPTIONAL_PASSES
from tests.fuzz.writer import Bulk, Unsuitable, Writer

SHORT = Bulk(lines=(1, 1, 1, 2, 2, 3), orders=(0,) * 6 + (1,), body_lines=(0, 0, 1), most_bodies=2)
LONG = Bulk(
    lines=(3, 4, 6, 8, 8, 12, 16),
    orders=(0, 0, 0, 1, 1, 1, 1, 2),
    body_lines=(0, 1, 2, 3, 5),
    most_bodies=12,
)
UNCOMPILED = Bulk(
    lines=(2, 3, 4, 6),
    orders=(0, 0, 0, 0, 1, 1, 1, 2),
    body_lines=(0, 1, 2, 3),
    most_bodies=3,
    scales=("small",),
    compiled=False,
)
# Most of the time goes to compiling, and it grows with the graph.
MIX = [SHORT] * 19 + [UNCOMPILED] * 20 + [LONG]


@dataclass(frozen=True)
class Case:
    """The arguments of `check`."""

    source: str
    way: str
    differences: bool

    def __repr__(self):
        return (
            "from tests.fuzz.checks import check\n\n"
            f'check("""\n{self.source}\n""", {self.way!r}, {self.differences})'
        )


def random_case(random, mix=MIX):
    bulk = random.choice(mix)
    w = Writer(random, RECIPES, bulk, smooth=random.randrange(12 if bulk.compiled else 3) == 2)
    w.values.append(w.leaf(w.shape()))
    add_lines(w, w.pick(bulk.lines))
    used = {name for line in w.lines for name in names_in(line.partition(" = ")[2] or line)}
    outputs = [x for x in w.values if x.name not in used or w.chance(0.08)][-4:] or w.values[-1:]
    if w.chance(0.15):  # Perhaps a leaf, or an output for the second time.
        outputs.append(w.pick([*w.leaves, *w.values]))
    if not w.smooth:
        with suppress(Unsuitable):
            outputs = _with_gradients(w, outputs)
        _add_updates(w)
    source = "\n".join([*w.declarations, *w.lines, *(f"output({y})" for y in outputs)])
    return Case(without_dead_code(source), "eager " * w.chance(0.3) + _way(w), w.smooth)


def _way(w):
    if not w.bulk.compiled:
        return w.pick([*ON_NUMPY, "simplified", "fixed sizes", "saved"])
    if w.chance(0.03):
        return "aarch64"
    target = "checked " * w.chance(0.2) + w.pick(["host"] * 6 + ["avx2"] * 2 + ["sse2", "wide"])
    return f"{target} without {w.pick(OPTIONAL_PASSES)}" if w.chance(0.15) else target


def _with_gradients(w, outputs):
    for _ in range(w.pick(w.bulk.orders)):
        ys = [y for y in outputs if y.kind in "fc"][-2:]
        live = set(names_in(without_dead_code("\n".join([*w.lines, *map("({})".format, ys)]))))
        xs = [x for x in w.leaves if x.kind in "fc" and x.name in live][:4]
        if not ys or not xs:
            break
        terms = [w.pick([y, f"{y} * {y}", f"{y} * {w.with_shape(y.shape, y.dtype)}"]) for y in ys]
        loss = w.assign(" + ".join(f"({term}).real.sum()" for term in terms))
        call = f"sd.gradients({loss}, [{', '.join(map(str, xs))}])"
        gradients = w.assign(call, len(xs)) if xs[1:] else [w.assign(f"{call}[0]")]
        outputs = [*w.pick([[], [loss], outputs]), *gradients]
    return outputs


def _add_updates(w):
    for x in w.leaves:
        if x.name.startswith("w") and f"update({x}," not in "".join(w.lines) and w.chance(0.5):
            same = [y for y in (*w.leaves, *w.values) if (y.shape, y.dtype) == (x.shape, x.dtype)]
            options = [w.pick(same), f"{x} + {same[-1]}", f"{x} * {same[-1]}"]
            w.lines.append(f"update({x}, {w.pick(options + [f'{x}[::-1]'] * bool(x.ndim))})")


cases = strategies.randoms(use_true_random=False).map(random_case)
