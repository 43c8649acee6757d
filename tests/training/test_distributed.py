"""Real MPI processes, running the jobs in ranks.py."""

import json
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose

from samediff import SameDiff
from samediff import training as t
from samediff.training.objective import Objective
from tests.training.launching import on_ranks

COMPARED = ["same_batches", "summed_loss", "uneven_shards"]
OTHERS = ["running_mean", "dropout_masks", "one_rank_stops", "poisoned", "conserved", "resumable"]


def launch(count, folder, *jobs):
    return on_ranks(count, "-m", "tests.training.ranks", folder, *jobs)


def results(count, folder, *jobs):
    process = launch(count, folder, *jobs)
    assert process.returncode == 0, process.stderr
    return [json.loads((folder / f"rank{rank}.json").read_text()) for rank in range(count)]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return results(1, tmp_path_factory.mktemp("alone"), *COMPARED, "threads")[0]


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    """By job, the results of both ranks."""
    first, second = results(2, tmp_path_factory.mktemp("pair"), *COMPARED, *OTHERS, "threads")
    return {job: (first[job], second[job]) for job in first}


@pytest.mark.parametrize("job", COMPARED)
def test_two_ranks_match_one_process(alone, pair, job):
    first, second = pair[job]
    for name in alone[job].keys() - {"seconds"}:
        assert first[name] == second[name]
        assert_allclose(first[name], alone[job][name], rtol=1e-5, atol=1e-6, err_msg=name)


def test_running_statistics_are_averaged_by_examples(pair):
    assert pair["running_mean"] == pytest.approx((2, 2))


def test_each_rank_and_step_has_its_own_dropout_mask(pair):
    assert len(np.unique(np.reshape(pair["dropout_masks"], (4, 30)), axis=0)) == 4


def test_a_listener_on_one_rank_stops_both(pair):
    assert pair["one_rank_stops"] == (3, 3)


def test_a_nan_on_one_rank_is_raised_on_both_with_good_weights(pair):
    first, second = pair["poisoned"]
    assert first == second and first["iteration"] == 4 and np.isfinite(first["weights"]).all()


def test_no_update_is_lost_when_the_encoding_changes(pair):
    found = pair["conserved"][0]
    assert {(0, 1), (1, 0)} <= set(pairwise(found["formats"]))
    assert found["lost"] < 1e-12


def test_ranks_on_one_host_share_its_cores(alone, pair):
    assert pair["threads"] == (max(alone["threads"] // 2, 1),) * 2


@pytest.mark.slow
def test_a_failed_rank_ends_the_job_which_resumes_to_the_same_bits(pair, tmp_path):
    failed = launch(2, tmp_path, "failing")
    assert failed.returncode != 0
    assert "Rank 1 of 2 failed" in failed.stderr and "the disk is on fire" in failed.stderr
    for resumed, straight in zip(results(2, tmp_path, "resumable"), pair["resumable"]):
        assert resumed["resumable"]["weights"] == straight["weights"]
        assert resumed["resumable"]["loss"] == straight["loss"][1:]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("job", "reason"), [("failing_outside_fit", "no such key"), ("different_data", "sharded=True")]
)
def test_other_failures_end_the_job_too(tmp_path, job, reason):
    failed = launch(2, tmp_path, job)
    assert failed.returncode != 0 and reason in failed.stderr


def test_a_rank_that_fails_before_it_joins_ends_the_job():
    script = "import os, samediff; 1 / int(os.environ['PMI_RANK']); samediff.training.world()"
    failed = on_ranks(2, "-c", script)
    assert failed.returncode != 0 and "ZeroDivisionError" in failed.stderr
    assert "TIMED OUT" not in failed.stdout + failed.stderr


@pytest.mark.slow
def test_compression_sends_a_tenth_and_ends_within_a_point(tmp_path):
    found = results(2, tmp_path, "digits")[0]["digits"]
    (exact, all_bytes), (compressed, few_bytes) = found["AllReduce"], found["GradientSharing"]
    assert exact > 0.95 and abs(compressed - exact) < 0.01
    assert few_bytes * 10 <= all_bytes


@pytest.mark.parametrize(
    ("loss", "is_sum"),
    [
        (lambda sd, e: e, True),
        (lambda sd, e: e.sum(0).sum() / 64 + sd["w"].squared_difference(1).sum(), True),
        (lambda sd, e: sd.loss.l2_loss(e), True),
        (lambda sd, e: sd.loss.huber_loss(0 * e, e, reduction="sum"), True),
        (lambda sd, e: sd.loss.huber_loss(0 * e, e), False),
        (lambda sd, e: e.sum(1).mean(), False),
        (lambda sd, e: e.mean(0).sum(), False),
        (lambda sd, e: e.sum() / e.sizes[0], False),
        (lambda sd, e: e.mean() + (sd["w"] ** 2).sum(), False),
    ],
)
def test_a_sum_over_examples_is_told_from_a_mean(loss, is_sum):
    sd = SameDiff()
    loss(sd, sd.placeholder("x", "float32", (None, 2)) * sd.var("w", [1.0, 2.0])).mark_as_loss()
    assert Objective(sd.graph, t.TrainingConfig()).sums_examples() == is_sum
