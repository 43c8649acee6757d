"""Random well-typed graphs, each with a way to run it."""

from contextlib import suppress
from dataclasses import dataclass

from hypothesis import strategies

import tests.fuzz.control_flow  # noqa: F401 (it adds recipes)
from tests.fuzz.recipes import RECIPES, add_lines
from tests.fuzz.scripts import names_in, without_dead_code
from tests.fuzz.writer import Unsuitable, Writer


@dataclass(frozen=True)
class Case:
    """The arguments of `check`."""

    source: str
    target: str
    differences: bool

    def __repr__(self):
        return (
            "from tests.fuzz.checks import check\n\n"
            f'check("""\n{self.source}\n""", {self.target!r}, {self.differences})'
        )


def random_case(random):
    w = Writer(random, RECIPES, smooth=random.randrange(6) == 5)
    w.values.append(w.leaf(w.shape()))
    add_lines(w, w.pick([1, 2, 3, 4, 6, 8, 8, 12, 16]))
    used = {name for line in w.lines for name in names_in(line.partition(" = ")[2] or line)}
    outputs = [x for x in w.values if x.name not in used or w.chance(0.08)][-4:] or w.values[-1:]
    if w.chance(0.15):  # Perhaps a leaf, or an output for the second time.
        outputs.append(w.pick([*w.leaves, *w.values]))
    if not w.smooth:
        with suppress(Unsuitable):
            outputs = _with_gradients(w, outputs)
        _add_updates(w)
    source = "\n".join([*w.declarations, *w.lines, *(f"output({y})" for y in outputs)])
    target = w.pick(["host"] * 12 + ["avx2"] * 4 + ["sse2"] * 2 + ["aarch64", "simplified"])
    if target in ("host", "avx2", "sse2") and w.chance(0.4):
        target = f"checked {target}"
    return Case(without_dead_code(source), target, w.smooth)


def _with_gradients(w, outputs):
    for _ in range(w.pick([0, 0, 0, 1, 1, 1, 1, 2])):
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
