"""What it costs to leave the first axis of all data open: `open_axes.py [workload ...]`.

The two functions take turns in one process, so that a noisy machine slows both alike.
"""

import statistics
import sys

import frameworks
import numpy as np
from compare import WORKLOADS
from timing import best


class OpenSameDiff(frameworks.SameDiff):
    def declared(self, data):
        return [(None, *a.shape[1:]) if a.ndim else () for a in data]


def slowdown(workload):
    problem = workload(np.random.default_rng(0))
    declared, opened = (fw().value_and_grad(*problem) for fw in (frameworks.SameDiff, OpenSameDiff))
    return statistics.median(best(opened, 0.03) / best(declared, 0.03) for _ in range(9))


if __name__ == "__main__":
    for name in sys.argv[1:] or WORKLOADS:
        print(f"{name:14} {slowdown(WORKLOADS[name]) - 1:+.0%}", flush=True)
