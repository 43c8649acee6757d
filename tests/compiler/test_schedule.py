"""Each pass of the compiler makes the decision that it is there for."""

import numpy as np
import pytest

from samediff import SameDiff
from samediff.compiler.llvm.entry import emit_module
from samediff.compiler.pipeline import scheduled_program
from samediff.compiler.printing import format_program
from samediff.compiler.schedule import segments, sweeps
from samediff.compiler.schedule.blocks import blocks_of
from samediff.compiler.schedule.memory import plan_memory
from samediff.compiler.schedule.packing import Pack
from samediff.compiler.steps import (
    Once,
    Region,
    Repeat,
    Segment,
    Stage,
    Swap,
    all_stages,
    nested_steps,
)
from tests.compiler.support import (
    AVX2,
    assert_executors_agree,
    function_of,
    plan_of,
    program_of,
    steps_of,
)

LARGE = (2000, 64)


@pytest.mark.parametrize(
    ("build", "stages"),
    [
        (lambda sd, x: np.tanh(x.T[::2] * 2) + 1, 1),
        (lambda sd, x: np.exp(np.roll(x, 1, 0) - x).sum(0), 1),
        # A cheap value is computed twice; a costly one is stored.
        (lambda sd, x: ((x + 1).sum(0), (x + 1).max(1)), 2),
        (lambda sd, x: (np.exp(x).sum(0), np.exp(x).max(1)), 3),
        # So is one that a broadcast would repeat.
        (lambda sd, x: np.exp(x[0]) * x, 2),
        (lambda sd, x: x.mean(1), 1),
    ],
)
def test_fusion(build, stages):
    assert len(all_stages(program_of(build, (8, 16)))) == stages


def test_a_row_goes_through_softmax_and_its_gradient_in_one_region():
    program = program_of(lambda sd, x: sd.gradients(sd.nn.softmax(x) ** 2, x), LARGE)
    (region,) = program.steps
    assert region.rows == 2000 and region.tile < 500
    assert all(stage.target.window for stage in list(region.members)[:-1])


def test_a_result_that_all_rows_need_ends_the_region():
    program = program_of(lambda sd, x: np.exp(x - x.max()), LARGE)
    assert [type(step) for step in program.steps] == [Region, Stage, Region]


def test_small_work_stays_on_one_thread():
    assert not steps_of(program_of(lambda sd, x: np.exp(x), (8, 16)), Region)


def test_rows_become_the_vector_axis_when_the_last_axis_is_narrow():
    def build(sd, x, y):
        return np.exp(-((x[:, None] - y) ** 2).sum(-1)).sum(1)

    (region,) = steps_of(program_of(build, (5000, 3), (3, 3)), Region)
    assert all(stage.tiling.vector is axis for stage, axis in region.members.items())


def test_a_temporary_is_laid_out_like_its_operand():
    program = program_of(lambda sd, x: (np.exp(x.T).sum(0), np.exp(x.T).max(1)), (8, 16))
    assert all_stages(program)[0].target.order == (1, 0)


def test_a_product_keeps_a_tile_in_registers_and_packs_a_transposed_operand():
    program = program_of(lambda sd, a, b: a @ b.T, (200, 300), (400, 300))
    pack, product = all_stages(program)
    assert isinstance(pack, Pack) and pack.target.panel == product.tiling.width(
        product.tiling.vector
    )
    assert 8 <= np.prod(list(product.tiling.unroll.values())) <= AVX2.registers - 2


@pytest.mark.parametrize("shapes", [((70, 600), (130, 600)), ((9, 257), (50, 257))])
def test_packed_products_with_ragged_edges(shapes):
    assert_executors_agree(
        lambda sd, a, b: [a @ b.T, *sd.gradients(np.sin(a @ b.T), [a, b])], *shapes
    )


def test_packing_leaves_a_loop():
    def build(sd, h, w):
        return sd.scan(lambda h, _: (np.tanh(h @ w.T), None), h, length=50)[0]

    program = program_of(build, (2, 64), (64, 64))
    (loop,) = steps_of(program, Repeat)
    (pack,) = [
        s for s in all_stages(program) if isinstance(s, Pack) and program.inputs[1] in s.reads
    ]
    assert pack.target in loop.reads and pack.target not in loop.writes


def test_loop_state_changes_in_place_or_trades_places():
    def loop_of(step):
        program = program_of(
            lambda sd, x: sd.scan(lambda c, _: (step(c), None), x, length=9)[0], (500,)
        )
        return steps_of(program, Repeat)[0]

    assert loop_of(np.sin).write_back == []
    assert [type(step) for step in loop_of(lambda c: c + c[::-1]).write_back] == [Swap]


def test_writing_one_element_of_loop_state_copies_nothing():
    def build(sd, x):
        return sd.while_loop(
            [1, x], lambda i, _: i < 500, lambda i, y: [i + 1, y.at[i].set(y[i - 1])]
        )[1]

    (loop,) = steps_of(program_of(build, (500,)), Repeat)
    assert all(not step.axes for step in loop.inner() if isinstance(step, Stage))


def test_updates_are_written_in_place_after_the_last_check():
    def build(sd, x):
        w = sd.var("w", shape=(8, 16))
        return {w: w - x[x[0].argmax()] * x}

    program = program_of(build, (8, 16))
    assert program.write_back == []
    assert program.commit[-1].target.memory in program.stored


def layers(count):
    def build(sd, x, w):
        for _ in range(count):
            x = np.tanh(x @ w)
        return x

    return build


def test_deep_graphs_reuse_memory_and_kernels():
    def measured(count):
        shapes = (8, 64), (64, 64)
        plan, program = plan_of(layers(count), *shapes), program_of(layers(count), *shapes)
        return plan_memory(program).arena_bytes, len(emit_module(plan, program, AVX2).kernels)

    assert measured(30) == measured(3)


def test_a_program_prints():
    program = program_of(lambda sd, x: np.exp(x).sum(), (8,))
    assert format_program(program) == "for | i0<8v8: b1[0] add= exp(b2[i0])"


def branching_updates(sd, x):
    def step(i, y):
        return i + 1, sd.if_cond(y[i] > 0, lambda: y.at[i].set(y[i - 1] ** 2), lambda: y)

    y = sd.while_loop([1, x], lambda i, _: i < 500, step)[1]
    return [y, *sd.gradients(np.sin(y), x)]


def test_a_branch_changes_loop_state_in_place():
    loops = steps_of(program_of(branching_updates, (500,)), Repeat)
    stages = [step for step in nested_steps(loops) if isinstance(step, Stage | Region)]
    assert len(loops) == 2 and all(isinstance(step, Stage) and not step.axes for step in stages)
    assert_executors_agree(lambda sd, x: branching_updates(sd, np.tanh(x)), (500,))


def test_a_long_program_runs_in_segments(monkeypatch):
    def build(sd, x):
        def step(y, _):
            for _ in range(4):
                y = np.tanh(y[::-1] - y[y > 0].sum())
            return y, y.max()

        y, peaks = sd.scan(step, x, length=3)
        return [y[y > 0], *sd.gradients([y * y, peaks], x)]

    monkeypatch.setattr(segments, "_LONGEST_FUNCTION", 6)
    monkeypatch.setattr(segments, "_SEGMENT", 3)
    (forward, *_) = steps_of(program_of(build, (100,)), Repeat)
    assert all(isinstance(step, Segment) for step in forward.body)
    assert_executors_agree(build, (100,))


def oscillator(sd, a, x, forces):
    def step(state, force):
        return np.stack([state[1], force - state[0], state[2]]) @ a, None

    return sd.gradients(sd.scan(step, x, forces)[0], [a, x])


def test_tiny_stages_in_a_loop_are_written_out_and_skip_their_zero_tests():
    shapes = (3, 3), (3,), (9,)
    loops = steps_of(program_of(oscillator, *shapes), Repeat)
    stages = [stage for loop in loops for stage in loop.body]
    assert not any(stage.tiling.has_loops for stage in stages)
    assert not any("chain_product" in str(stage.value) for stage in stages)
    assert_executors_agree(oscillator, *shapes)


def test_a_zero_gradient_stays_zero_in_a_loop_that_skips_the_test():
    def build(sd, x):
        final, _ = sd.scan(lambda c, _: (np.where(c > 0, np.sqrt(c), c), None), x, length=2)
        return sd.gradients(final, x)

    (gradient,) = function_of(build, [(3,)])(np.float32([-1, 0, 1]))
    assert gradient.tolist() == [1, 1, 0.25]


@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize(("a", "b"), [((29, 29), (29, 150)), ((2, 13, 13), (1, 13, 1))])
def test_substitution_is_a_stage(lower, a, b):
    def build(sd, a, b):
        x = sd.linalg.triangular_solve(a + 9 * np.eye(a.shape[-1]), np.sin(b), lower=lower)
        return x, *sd.gradients(x * x, [a, b])

    assert sum(bool(stage.triangle) for stage in all_stages(program_of(build, a, b))) == 2
    assert_executors_agree(build, a, b)


def test_constant_weights_are_packed_once_and_a_single_row_is_shared_out():
    w = np.random.default_rng(0).standard_normal((128, 256))

    constants = []

    def build(sd, x):
        constants.append(sd.constant(w))
        return np.tanh(x @ constants[-1])

    shape = ("batch", 100, 128)
    once, region = scheduled_program(plan_of(build, shape, dtype="float64"), AVX2, 2).steps
    assert isinstance(once, Once) and region.splits
    f = function_of(build, [shape], dtype="float64")
    for batch, scale in (1, 1), (3, 1), (1, 2):
        if scale != 1:
            constants[-1].set_array(scale * w)
        x = np.random.default_rng(batch).standard_normal((batch, *shape[1:]))
        np.testing.assert_allclose(f(x)[0], np.tanh(x @ w * scale), atol=1e-12)


def test_open_axes_are_planned_for_the_first_call():
    f = function_of(lambda sd, x: np.exp(x), [(None,)])
    f(np.zeros(100_000, "float32"))
    assert f.program(np.zeros(3, "float32")).startswith("in parallel")


@pytest.mark.parametrize("mode", ["set", "add", "max"])
def test_threads_share_a_scatter_of_long_rows_by_their_target(mode):
    rows = np.random.default_rng(0).integers(300, size=700)

    def build(sd, x, y):
        return getattr(x.at[rows], mode)(y)

    shapes = (300, 400), (700, 400)
    assert steps_of(program_of(build, *shapes), Region)[-1].stages[0].place.guard
    assert_executors_agree(build, *shapes)


def recurrent_layer(sd, w, b, h, xs):
    def step(h, x):
        h = np.tanh(h @ (w / 9) + x + b)
        return h, h[:, ::2]

    final, ys = sd.scan(step, h, xs)
    return final, ys, *sd.gradients((final**2).sum() + np.sin(ys).sum(), [w, b, h])


@pytest.mark.parametrize("most_work", [1 << 28, 300_000])
def test_each_tile_of_a_batch_goes_through_a_loop_alone(most_work, monkeypatch):
    monkeypatch.setattr(sweeps, "_MOST_SWEPT_WORK", most_work)
    shapes = (24, 24), (24,), (90, 24), (17, 90, 24)
    loops = steps_of(program_of(recurrent_layer, *shapes), Repeat)
    assert len(loops) == 2 and all(loop.body[0].sweep for loop in loops)
    assert (loops[0].limit == 1) == (most_work == 1 << 28)
    assert_executors_agree(
        recurrent_layer, *(shapes if loops[0].limit == 1 else (*shapes[:3], (19, 90, 24)))
    )


def test_a_loop_that_mixes_its_rows_is_no_sweep():
    def build(sd, x):
        return sd.scan(lambda x, _: (np.tanh(x - x.mean()), None), x, length=50)[0]

    assert not any(region.sweep for region in steps_of(program_of(build, LARGE), Region))


def test_regions_and_functions_take_a_bounded_number_of_addresses():
    def build(sd, x):
        for i in range(1000):
            x = np.sin(x) * sd.var(None, np.full(3, 1 + i / 1000, x.dtype))
        return x

    program = program_of(build, (400, 3))
    assert steps_of(program, Segment)
    assert max(len(set(region.reads)) for region in steps_of(program, Region)) < 250


def test_a_sum_over_rows_reads_several_lines_of_each():
    (stage,) = all_stages(program_of(lambda sd, x: x.sum(0), (20, 1024), threads=1))
    assert stage.tiling.width(stage.tiling.vector) >= 32


def test_a_product_uses_all_sixteen_registers():
    *_, product = all_stages(program_of(lambda sd, a, b: a.T @ b, (300, 512), (300, 480)))
    assert np.prod([product.tiling.unroll.get(s.axis, 1) for s in product.tiling.outer]) == 12


def test_known_tails_are_stored_without_masks():
    plan = plan_of(lambda sd, x: np.exp(x[:, :13]) * x[:, -1:], (50, 20))
    (text,) = emit_module(plan, scheduled_program(plan, AVX2, 1), AVX2).parts()
    assert "masked.store" not in text and "store <8 x float>" in text


def test_running_sums_of_several_rows_go_side_by_side():
    running = next(s for s in all_stages(program_of(lambda sd, x: x.cumsum(1), LARGE)) if s.running)
    assert np.prod([*running.tiling.unroll.values(), running.tiling.lanes]) >= 4
    assert_executors_agree(lambda sd, x: [x.cumsum(1), x.cumprod(1)], (203, 300))


def test_tasks_keep_their_memory_apart():
    (region,) = steps_of(program_of(lambda sd, x: sd.nn.softmax(x).sum(0), LARGE), Region)
    *tiles, parts = (stage.target for stage in region.members)
    assert set(region.scratch) == set(tiles)
    assert region.scratch_bytes > max(at + b.nbytes for b, at in region.scratch.items()) + 16384
    assert parts.strides[0] * parts.dtype.itemsize >= 64 * parts.dtype.itemsize + 2048


def test_each_task_packs_a_small_operand_for_itself():
    (region,) = program_of(lambda sd, a, b: a @ b.T, LARGE, (40, 64)).steps
    (pack,) = region.setup
    assert isinstance(pack, Pack) and pack.target in region.scratch


def test_weights_that_tasks_pack_are_not_updated_meanwhile():
    sd, rng = SameDiff(), np.random.default_rng(0)
    w = sd.var("w", start := rng.standard_normal((96, 96)) / 10)
    step = sd.function([], [], {w: w @ w.T})
    for _ in range(50):
        w.set_array(start)
        step()
        np.testing.assert_allclose(w.get_arr(), start @ start.T, atol=1e-12)


def test_the_tape_of_a_sweep_has_the_rows_outermost():
    def build(sd, w, h, xs):
        final, _ = sd.scan(lambda h, x: (np.tanh(h @ w / 7 + x), None), h, xs)
        return sd.gradients(final**2, [w, h, xs])

    shapes = (45, 45), (27, 45), (30, 27, 45)
    regions = steps_of(program_of(build, *shapes), Region)
    stacks = [s.target for r in regions if r.sweep for s in r.members if len(s.index) == 3]
    assert (1, 0, 2) in {stack.order for stack in stacks}
    assert_executors_agree(build, *shapes)


def test_a_product_that_walks_across_rows_is_cut_into_blocks_that_fit_the_cache():
    def blocks(build, *shapes):
        stage = next(s for s in all_stages(program_of(build, *shapes, threads=1)) if s.combine)
        return blocks_of(stage, stage.tiling)

    cut = blocks(lambda sd, a, b: a.T @ b, (400, 83), (400, 83))
    assert cut.in_target and 64 <= cut.length <= 128
    assert blocks(lambda sd, a, b: a @ b, (83, 400), (400, 16)) is None
    assert_executors_agree(lambda sd, a, b: [a.T @ b], (400, 83), (400, 83))


@pytest.mark.parametrize("columns", [9, 21, 25, 45])
def test_a_last_vector_that_overlaps_counts_each_element_once(columns):
    def build(sd, a, b):
        added = a.at[np.arange(300) % 7].add(a)
        return [a.T @ b, a.sum(0), a.sum(1), added, np.exp(a)[:, ::-1] + b[:, :1], a.cumsum(0)]

    assert_executors_agree(build, (300, columns), (300, columns))


def test_an_elementary_function_takes_several_vectors_at_once():
    plan = plan_of(lambda sd, x: np.exp(x), LARGE)
    (text,) = emit_module(plan, scheduled_program(plan, AVX2, 1), AVX2).parts()
    assert "llvm.fma.v32f32" in text
    assert_executors_agree(
        lambda sd, x: [np.exp(x), np.sin(x).sum(1), np.tanh(x[:, :7])], (999, 53)
    )


def test_pairs_of_points_are_stored_with_the_coordinates_outside():
    def build(sd, x):
        return sd.gradients(np.exp(-((x[:, None] - x) ** 2).sum(-1)), [x])

    targets = [stage.target for stage in all_stages(program_of(build, (300, 3)))]
    assert {b.order for b in targets if b.shape == (300, 300, 3)} == {(0, 2, 1)}
    assert_executors_agree(build, (300, 3))


def test_stages_that_read_the_same_rows_share_a_region():
    program = program_of(lambda sd, x: (x.min(), x.max()), LARGE)
    assert len(steps_of(program, Region)) == 1


def test_a_scatter_of_short_rows_is_not_shared_out_by_columns():
    def build(sd, x):
        return x.at[np.arange(20_000) * 7 % 3000].add(x[np.arange(20_000) % 3000] ** 2)

    assert 3 not in [region.rows for region in steps_of(program_of(build, (3000, 3)), Region)]
    assert_executors_agree(build, (3000, 3))


def test_a_large_product_does_not_share_out_an_odd_few_images():
    def build(sd, x, w):
        return sd.cnn.conv2d(x, w, padding="same", data_format="NHWC")

    program = program_of(build, (3, 14, 14, 48), (3, 3, 48, 72))
    regions = (r for r in steps_of(program, Region) if any(s.sums_products for s in r.members))
    assert [region.rows % 2 for region in regions] == [0]


def test_tiny_rows_that_exceed_a_vector_still_use_vectors():
    def build(sd, h):
        return sd.scan(lambda h, _: (h * h + 1, None), h, length=50)[0]

    (loop,) = steps_of(program_of(build, (37,)), Repeat)
    assert [(s.tiling.lanes, *s.tiling.unroll.values()) for s in loop.body] == [(8, 5)]


def test_work_on_feeds_alone_is_worth_threads_sooner():
    def pace_for_work(build):
        (region,) = steps_of(program_of(build, (1000, 40)), Region)
        return region.pace / region.work

    assert pace_for_work(lambda sd, x: (x * x + x).sum()) == 3
    assert pace_for_work(lambda sd, x: x * x + x) == 1


def test_scratch_that_exceeds_the_cache_takes_turns_with_other_temporaries():
    def build(sd, a):
        return sd.gradients((a @ a.T @ a) ** 2, [a])

    program = program_of(build, (1001, 1001))
    homes = [home for region in steps_of(program, Region) for home in region.homes.values()]
    assert homes and set(homes) <= set(plan_memory(program).offsets)
    assert_executors_agree(build, (701, 701))


def test_products_in_one_region_share_a_packed_operand():
    def build(sd, x, w):
        return [np.tanh(x @ w.T) @ w.T @ w]

    packs = [s for s in all_stages(program_of(build, LARGE, (64, 64))) if isinstance(s, Pack)]
    assert len(packs) == 1
    assert_executors_agree(build, LARGE, (64, 64))
