"""Work grows no faster than the job. Calls are counted, since times vary."""

import cProfile
import pstats

import numpy as np
import pytest

from samediff import SameDiff


def calls_of(job):
    with cProfile.Profile() as profile:
        job()
    return pstats.Stats(profile).total_calls


def layers(h, count):
    for _ in range(count):
        h = np.exp(-h)
    return h


def edits(size):
    sd = SameDiff("numpy")
    c = sd.constant([1.0, 2.0], "c")
    layers(sd.placeholder("x", "float64", (2,)) * c, size)

    def job():
        for op in sd.ops():
            op.replace_arg(0, -op.args[0])
            op.output.rename(f"new_{op.own_name}")
            c.set_array([3.0, 4.0])

    return job


def gradient_of_a_long_body(size):
    sd = SameDiff("numpy")
    x = sd.var("x", [1.0, 2.0])
    y, _ = sd.scan(lambda h, _: (layers(h, size), None), x, length=1)
    return sd.gradients(y, x)[0].eval


@pytest.mark.parametrize("prepare", [edits, gradient_of_a_long_body])
def test_four_times_the_job_takes_four_times_the_calls(prepare):
    prepare(1)()
    assert calls_of(prepare(120)) < 4.2 * calls_of(prepare(30))
