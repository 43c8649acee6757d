"""Each way of calling samediff, on a small and a large input, beside JAX and PyTorch.

Every framework gets a process of its own. A result that disagrees with a peer's is an error.
"""

import argparse
import pickle
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import frameworks
import numpy as np
from compare import agree
from timing import best, once


class SameDiff(frameworks.SameDiff):
    def jacobian(self, f, forward=False):
        return lambda x: self.sd.jacobian(f(x), x)

    def hessian(self, f):
        return lambda x: self.sd.hessian(f(x), x)

    def jvp(self, f, x, tangent):
        return self.sd.jvp(f(x), x, tangent)

    def hvp(self, f, x, tangent):
        return self.sd.hvp(f(x), x, tangent)

    def vmap(self, f, in_axes=0):
        return self.sd.vmap(f, in_axes)

    def checkpoint(self, f):
        return self.sd.checkpoint(f)

    def prepared(self, f, arrays, through):
        sd = self.sd
        xs = [sd.placeholder(f"in{i}", a.dtype, a.shape) for i, a in enumerate(arrays)]
        feeds = {x.name: a for x, a in zip(xs, arrays)}
        if through == "calculate_gradients":
            f(*xs).mark_as_loss()
            return lambda: sd.calculate_gradients(feeds, "in0")["in0"]
        y = f(*xs).rename("y")
        calls = {
            "function": partial(sd.function(xs, y), *arrays),
            "eval": lambda: y.eval(feeds),
            "output": lambda: sd.output(feeds, "y")["y"],
        }
        return calls[through]


class Functional:
    """JAX and torch.func have the same transformations."""

    def jacobian(self, f, forward=False):
        return self.func.jacfwd(f) if forward else self.func.jacrev(f)

    def hessian(self, f):
        return self.func.hessian(f)

    def jvp(self, f, x, tangent):
        return self.func.jvp(f, (x,), (tangent,))[1]

    def hvp(self, f, x, tangent):
        return self.jvp(self.grad(f), x, tangent)

    def vmap(self, f, in_axes=0):
        return self.func.vmap(f, in_axes)

    def prepared(self, f, arrays, through):
        return self.call(self.grad(f) if through == "calculate_gradients" else f, arrays)


class Jax(Functional, frameworks.Jax):
    @property
    def func(self):
        return self.jax

    def checkpoint(self, f):
        return self.jax.checkpoint(f)

    def call(self, f, arrays):
        f, arrays = self.jax.jit(f), [self.xp.asarray(a) for a in arrays]
        return lambda: f(*arrays).block_until_ready()


class Torch(Functional, frameworks.Torch):
    @property
    def func(self):
        return self.torch.func

    def checkpoint(self, f):
        """torch.func cannot checkpoint, so PyTorch keeps all values, which is the faster."""
        return f

    def call(self, f, arrays):
        return partial(f, *map(self.torch.tensor, arrays))


FRAMEWORKS = {"samediff": SameDiff, "jax": Jax, "torch": Torch}

# A case takes a framework and a size. It gives a function and the shapes of its arguments.


def network(fw, n):
    def f(w, v, x):
        return (fw.xp.tanh(x @ w / n) @ v).mean()

    return f, [(n, n + 3), (n + 3, 7), (3 * n, n)]


def layers(fw, w, x):
    for _ in range(3):
        x = fw.xp.tanh(x @ w / w.shape[0] ** 0.5)
    return x


def oscillators(fw, x, times):
    def step(state, t):
        q, p = state
        p = p - 0.01 * (fw.xp.sin(q) + q - fw.xp.roll(q, 1, 0)) + 0.01 * t
        return q + 0.01 * p, p

    return fw.fold(step, (x, x * 0), times)[0]


def jacobian_of_layers(fw, n):
    return lambda x, w: fw.jacobian(partial(layers, fw, w))(x), [(n,), (n, n)]


def jacobian_of_fit(fw, n):
    """Few parameters and many residuals, as in a least-squares solver."""

    def f(p, t):
        def curve(p):
            return p[0] * fw.xp.exp(-((t - p[1]) ** 2) * p[2] ** 2) + p[3] * fw.xp.sin(p[4] * t)

        return fw.jacobian(curve, forward=True)(p)

    return f, [(5,), (n,)]


def jacobian_of_stencil(fw, n):
    def residual(u):
        return u[2:] - 2 * u[1:-1] + u[:-2] + fw.xp.exp(u[1:-1])

    return fw.jacobian(residual), [(n,)]


def jacobian_of_loop(fw, n):
    return lambda x, t: fw.jacobian(lambda x: oscillators(fw, x, t), forward=True)(x), [(n,), (50,)]


def hessian_of_regression(fw, n):
    def f(w, x):
        return fw.hessian(lambda w: fw.softplus(x @ w / n).sum())(w)

    return f, [(n,), (11 * n, n)]


def hessian_of_rosenbrock(fw, n):
    def f(x):
        return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()

    return fw.hessian(f), [(n,)]


def hessian_of_pairs(fw, n):
    def energy(x):
        return (1 / fw.xp.sqrt(((x[:, None] - x) ** 2).sum(-1) + 1)).sum()

    return fw.hessian(energy), [(n, 3)]


def jvp_of_layers(fw, n):
    return lambda w, dw, x: fw.jvp(lambda w: layers(fw, w, x), w, dw), [(n, n), (n, n), (2 * n, n)]


def jvp_of_loop(fw, n):
    return lambda x, dx, t: fw.jvp(lambda x: oscillators(fw, x, t), x, dx), [(n,), (n,), (300,)]


def hvp_of_layers(fw, n):
    def f(w, dw, x):
        return fw.hvp(lambda w: (layers(fw, w, x) ** 2).sum(), w, dw)

    return f, [(n, n), (n, n), (2 * n, n)]


def vmap_of_layers(fw, n):
    return fw.vmap(partial(layers, fw), (None, 0)), [(n, n), (5 * n, n)]


def vmap_of_loop(fw, n):
    return fw.vmap(partial(oscillators, fw), (0, None)), [(n, 6), (100,)]


def vmap_of_solve(fw, n):
    return fw.vmap(lambda a, b: fw.xp.linalg.solve(a @ a.T + a[0] ** 2, b)), [(n, 3, 3), (n, 3)]


def per_example_gradients(fw, n):
    def one(w, x):
        return fw.grad(lambda w: (layers(fw, w, x) ** 2).sum())(w)

    return fw.vmap(one, (None, 0)), [(n, n), (n // 2, n)]


def per_example_norms(fw, n):
    """What differentially private training needs of each example's gradient."""
    gradients, shapes = per_example_gradients(fw, n)
    return lambda w, x: (gradients(w, x) ** 2).sum((1, 2)), shapes


def checkpointed_layers(fw, n):
    def loss(w, x):
        for _ in range(3):
            x = fw.checkpoint(partial(layers, fw))(w, x)
        return (x**2).sum()

    return lambda w, x: fw.grad(lambda w: loss(w, x))(w), [(n, n), (3 * n, n)]


# name: the case, a small and a large size, and the interface that samediff is called through.
CASES = {
    **{
        through: (network, 5, 301, through)
        for through in ("function", "eval", "output", "calculate_gradients")
    },
    **{
        case.__name__: (case, small, large, "function")
        for case, small, large in [
            (jacobian_of_layers, 9, 301),
            (jacobian_of_fit, 50, 100_001),
            (jacobian_of_stencil, 21, 1_001),
            (jacobian_of_loop, 6, 101),
            (hessian_of_regression, 7, 201),
            (hessian_of_rosenbrock, 11, 701),
            (hessian_of_pairs, 5, 55),
            (jvp_of_layers, 9, 301),
            (jvp_of_loop, 6, 10_001),
            (hvp_of_layers, 9, 301),
            (vmap_of_layers, 9, 301),
            (vmap_of_loop, 9, 5_001),
            (vmap_of_solve, 9, 20_001),
            (per_example_gradients, 10, 150),
            (per_example_norms, 10, 150),
            (checkpointed_layers, 9, 301),
        ]
    },
}


def measure(framework, name, n):
    """The seconds to the first result, those of a later call, and the result."""
    case, *_, through = CASES[name]
    fw, rng, found = FRAMEWORKS[framework](), np.random.default_rng(0), {}
    f, shapes = case(fw, n)
    arrays = [rng.standard_normal(shape) for shape in shapes]

    def first_call():
        found["call"] = fw.prepared(f, arrays, through)
        found["result"] = found["call"]()

    return once(first_call), best(found["call"], 0.2), np.asarray(found["result"])


def measure_all(framework, names, out):
    measure(framework, "function", 2)  # Each framework loads its compiler on first use.
    rows = {(name, n): measure(framework, name, n) for name in names for n in CASES[name][1:3]}
    Path(out).write_bytes(pickle.dumps(rows))


def compare(names, peer_python, scratch):
    found = {}
    for framework in FRAMEWORKS:
        python, out = sys.executable if framework == "samediff" else peer_python, scratch / "rows"
        command = [python, __file__, "--only", ",".join(names), "--measure", framework, out]
        subprocess.run(command, check=True)
        found[framework] = pickle.loads(out.read_bytes())
    print(f"{'':24}{'size':>8}{'us':>11}  fastest peer{'speed-up':>9}   first result: s, JAX's")
    for case, (first, seconds, result) in found.pop("samediff").items():
        peer = min(found, key=lambda name: found[name][case][1])
        _, theirs, expected = found[peer][case]
        ratio = f"{theirs / seconds:.2f}" if agree([result], [expected]) else "WRONG"
        print(
            f"{case[0]:24}{case[1]:8}{1e6 * seconds:11,.1f}  {peer:12}{ratio:>9}"
            f"{first:18.2f}{found['jax'][case][0]:8.2f}"
        )


def whole_processes(peer_python, scratch):
    """Imports and the command line, on a model of 10 layers and one of 1,000."""
    import samediff

    def show(label, *command):
        run = partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL)
        print(f"{label:44}{min(once(run) for _ in range(3)):6.2f} s")

    for module in ("numpy", "samediff", "jax", "torch"):
        python = peer_python if module in ("jax", "torch") else sys.executable
        show(f"import {module}", python, "-c", f"import {module}")
    for depth in (10, 1_000):
        sd = samediff.SameDiff()
        x = sd.placeholder("x", "float32", ("batch", 32))
        for i in range(depth):
            x = np.tanh(x @ sd.var(f"w{i}", shape=(32, 32)) + sd.var(f"b{i}", shape=32))
        saved, onnx = scratch / "model.sd", scratch / "model.onnx"
        sd.save(saved)
        for arguments in [("inspect", saved), ("convert", saved, onnx), ("inspect", onnx)]:
            label = " ".join(getattr(argument, "name", argument) for argument in arguments)
            show(f"{label}, {depth} layers", sys.executable, "-m", "samediff", *arguments)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--only", default=",".join([*CASES, "processes"]))
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    wanted = args.only.split(",")
    names = [name for name in wanted if name != "processes"]
    if args.measure:
        return measure_all(args.measure[0], names, args.measure[1])
    with tempfile.TemporaryDirectory() as scratch:
        if names:
            compare(names, args.peer_python, Path(scratch))
        if "processes" in wanted:
            whole_processes(args.peer_python, Path(scratch))


if __name__ == "__main__":
    main()
