"""Each family of ops, forward and backward, at a small and a large size, beside PyTorch eager.

op_families.py --peer-python PATH [--only name,name]
"""

import argparse
import json
import subprocess
import sys

import numpy as np
from timing import best

# Each row: the shapes of its float32 inputs for a side n, the small and large n, and the op in
# samediff and in PyTorch. `i` is a vector of n random indices below n.
MATRIX, PAIR, IMAGES = "[(n, n)]", "[(n, n), (n, n)]", "[(8, n, n, 16)]"
CHANNELS_FIRST = "x.permute(0, 3, 1, 2)"
POSITIVE_DEFINITE = "(x @ x.T + 4 * n * eye)"
FAMILIES = {
    "arithmetic": (PAIR, 32, 1500, "x * y + x", "x * y + x"),
    "transcendental": (MATRIX, 32, 1500, "np.tanh(x)", "torch.tanh(x)"),
    "special": (MATRIX, 32, 700, "sd.math.lgamma(abs(x) + 1)", "torch.lgamma(abs(x) + 1)"),
    "reduction": (MATRIX, 32, 1500, "x.sum(0)", "x.sum(0)"),
    "extreme": (MATRIX, 32, 1500, "x.max(1)", "x.amax(1)"),
    "norm": (MATRIX, 32, 1500, "sd.norm2(x, 1)", "x.norm(dim=1)"),
    "product": (MATRIX, 32, 1000, "np.prod(1 + x / n, 1)", "(1 + x / n).prod(1)"),
    "cumulative": (MATRIX, 32, 1500, "x.cumsum(1)", "x.cumsum(1)"),
    "transpose": (MATRIX, 32, 1500, "x.T", "x.T.contiguous()"),
    "concat": (PAIR, 32, 1500, "np.concatenate([x, y], 1)", "torch.cat([x, y], 1)"),
    "pad": (MATRIX, 32, 1500, "np.pad(x, 3, 'reflect')", "F.pad(x[None], (3,) * 4, 'reflect')"),
    "gather": (MATRIX, 32, 1500, "x[i]", "x[i]"),
    "mask": (MATRIX, 32, 1000, "x[x > 0]", "x[x > 0]"),
    "scatter": (PAIR, 32, 1500, "x.at[i].add(y)", "x.index_add(0, i, y)"),
    "segment": (MATRIX, 32, 1000, "sd.unsorted_segment_max(x, i, n)", "torch.zeros(n, n).index_reduce(0, i, x, 'amax', include_self=False)"),
    "sort": (MATRIX, 32, 700, "np.sort(x, 1)", "x.sort(1)[0]"),
    "top_k": (MATRIX, 32, 1500, "sd.nn.top_k(x, 5)[0]", "x.topk(5)[0]"),
    "matmul": (PAIR, 32, 700, "x @ y", "x @ y"),
    "einsum": ("[(9, n, n), (9, n, n)]", 16, 200, "np.einsum('bij,bkj->bik', x, y)", "torch.einsum('bij,bkj->bik', x, y)"),
    "softmax": (MATRIX, 32, 1500, "sd.nn.softmax(x)", "x.softmax(1)"),
    "layer_norm": (MATRIX, 32, 1500, "sd.nn.layer_norm(x)", "F.layer_norm(x, (n,))"),
    "attention": ("[(2, 4, n, 32)] * 2", 16, 400, "sd.nn.scaled_dot_product_attention(x, y, y)", "F.scaled_dot_product_attention(x, y, y)"),
    "loss": (MATRIX, 32, 1500, "sd.loss.sparse_softmax_cross_entropy(x, i)", "F.cross_entropy(x, i, reduction='none')"),
    "conv": ("[(8, n, n, 16), (3, 3, 16, 32)]", 8, 60, "sd.cnn.conv2d(x, y)", f"F.conv2d({CHANNELS_FIRST}, y.permute(3, 2, 0, 1), padding=1)"),
    "strided conv": ("[(8, n, n, 16), (3, 3, 16, 32)]", 9, 91, "sd.cnn.conv2d(x, y, stride=2, padding='valid')", f"F.conv2d({CHANNELS_FIRST}, y.permute(3, 2, 0, 1), stride=2)"),
    "pooling": (IMAGES, 9, 101, "sd.cnn.max_pooling2d(x, kernel=3, stride=2)", f"F.max_pool2d({CHANNELS_FIRST}, 3, 2)"),
    "resize": (IMAGES, 8, 60, "sd.image.resize(x, (2 * n, 2 * n))", f"F.interpolate({CHANNELS_FIRST}, scale_factor=2, mode='bilinear')"),
    "rnn": ("[(n, 16, n), (n, 4 * n)]", 8, 100, "sd.rnn.lstm_layer(x, None, None, y / n, y / n)[0]", "torch.lstm(x, [torch.zeros(1, 16, n)] * 2, [(y / n).T] * 2, False, 1, 0, True, False, False)[0]"),
    "random": (MATRIX, 32, 1000, "x * sd.random.normal(shape=(n, n))", "x * torch.randn(n, n)"),
    "cholesky": (MATRIX, 8, 500, f"np.linalg.cholesky({POSITIVE_DEFINITE})", f"torch.linalg.cholesky({POSITIVE_DEFINITE})"),
    "solve": (PAIR, 8, 500, "np.linalg.solve(x + n * eye, y)", "torch.linalg.solve(x + n * eye, y)"),
    "eigh": (MATRIX, 8, 300, "np.linalg.eigvalsh(x + x.T)", "torch.linalg.eigvalsh(x + x.T)"),
    "svd": (MATRIX, 8, 300, "np.linalg.svdvals(x)", "torch.linalg.svdvals(x)"),
    "fft": (MATRIX, 32, 1024, "abs(np.fft.rfft(x))", "abs(torch.fft.rfft(x))"),
    "bitwise": (MATRIX, 32, 1500, "(x.astype('int32') << 3 ^ 5) * x", "(x.int() << 3 ^ 5) * x"),
}  # fmt: skip


def inputs(shapes, n):
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(shape).astype("float32") for shape in eval(shapes, {"n": n})]
    return arrays, rng.integers(n, size=n), np.eye(n, dtype="float32")


def time_samediff(shapes, n, expression):
    from samediff import SameDiff

    sd, (arrays, i, eye) = SameDiff(), inputs(shapes, n)
    xs = [sd.placeholder(name, "float32", a.shape) for name, a in zip("xy", arrays)]
    fed = [*xs, sd.placeholder("i", "int64", (n,))]
    y = eval(expression, {"np": np, "sd": sd, "n": n, "eye": eye, **{x.name: x for x in fed}})
    forward = sd.function(fed, y)
    both = sd.function(fed, [y, *sd.gradients(y * y, xs)])
    return best(lambda: forward(*arrays, i)), best(lambda: both(*arrays, i))


def time_torch(shapes, n, expression):
    import torch

    arrays, i, eye = inputs(shapes, n)
    xs = [torch.tensor(a, requires_grad=True) for a in arrays]
    names = {"torch": torch, "F": torch.nn.functional, "n": n, **dict(zip("xy", xs))}
    op = eval(f"lambda: {expression}", names | {"i": torch.tensor(i), "eye": torch.tensor(eye)})

    def both():
        y = op()
        return torch.autograd.grad(y, xs, 2 * y.detach())

    return best(torch.no_grad()(op)), best(both)


def measure(framework, names):
    timer, column = {"samediff": (time_samediff, 0), "torch": (time_torch, 1)}[framework]
    rows = ((name, *FAMILIES[name]) for name in names)
    return {
        name: [seconds for n in (small, large) for seconds in timer(shapes, n, expressions[column])]
        for name, shapes, small, large, *expressions in rows
    }


def run(python, framework, names):
    command = [python, __file__, "--only", names, "--measure", framework]
    return json.loads(subprocess.check_output(command))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--only", default=",".join(FAMILIES))
    parser.add_argument("--rounds", type=int, default=2, help="of which the fastest counts")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        return print(json.dumps(measure(args.measure, args.only.split(","))))
    rounds = [
        (run(sys.executable, "samediff", args.only), run(args.peer_python, "torch", args.only))
        for _ in range(args.rounds)
    ]
    ours, theirs = (
        {name: np.min([times[name] for times in runs], 0) for name in runs[0]}
        for runs in zip(*rounds)
    )
    print("Times as fast as PyTorch (our microseconds): small, with gradient; large, with gradient")
    for name, times in ours.items():
        cells = (f"{peer / own:7.2f} ({1e6 * own:8,.1f})" for own, peer in zip(times, theirs[name]))
        print(f"{name:15}", *cells)


if __name__ == "__main__":
    main()
