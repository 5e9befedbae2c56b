import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from biconjugate.foundation.program import Program
from biconjugate.networks.arrays import LANES, staggered
from biconjugate.networks.liveness import add_liveness
from biconjugate.networks.products import (
    GATE,
    RECTIFY,
    Finish,
    add_live_rows_product,
    add_product,
    transpose,
)

seeds = st.integers(0, 2**32 - 1)
# Few distinct block shapes, because each one is compiled.
heights = st.sampled_from([1, 8, 24, 25, 64])
widths = st.sampled_from([2 * LANES, 4 * LANES, 8 * LANES, 10 * LANES])


def matrix(random, rows, width, dead=0.0):
    out = staggered(rows, width)
    out[:] = random.normal(size=out.shape) * (random.random(out.shape[1]) >= dead)
    return out


def computed(add, out, *arguments):
    program = Program()
    add(program, out, *arguments)
    program.run()
    return out


@given(seeds, heights, st.integers(1, 70), widths, st.sampled_from([0.0, 0.01]))
def test_product_matches_numpy_with_each_finish(seed, height, depth, width, slope):
    random, slope = np.random.default_rng(seed), np.float32(slope)
    a, b = matrix(random, height, depth)[:, :depth], matrix(random, depth, width)
    bias, activations = matrix(random, 1, width), matrix(random, height, width)
    sums = a.astype(float) @ b + bias
    for finish, gate in (
        (Finish(RECTIFY, slope), sums),
        (Finish(GATE, slope, activations), activations),
    ):
        out = computed(add_product, matrix(random, height, width), a, b, bias, finish)
        assert_allclose(out, np.where(gate > 0, sums, slope * sums), atol=1e-4)


@given(seeds, heights, widths, st.sampled_from([0.0, 0.5, 0.95, 1.0]))
def test_skipping_dead_units_changes_no_bit(seed, height, width, dead):
    random = np.random.default_rng(seed)
    x, weights = matrix(random, height, 3 * LANES, dead), matrix(random, 3 * LANES, width)
    gradient, program = matrix(random, height, width), Program()
    live = add_liveness(program, x)
    program.run()
    assert_array_equal(live.order[: live.size[0]], np.flatnonzero(x.any(axis=0)))

    whole = computed(add_product, matrix(random, height, width), x, weights)
    skipping = computed(
        add_product, matrix(random, height, width), x, weights, None, Finish(), live
    )
    assert_array_equal(skipping, whole)

    whole = computed(add_product, matrix(random, 3 * LANES, width), x.T, gradient)
    stale = matrix(random, 3 * LANES, width)
    assert_array_equal(computed(add_live_rows_product, stale, x.T, gradient, live, False), whole)


def test_relu_lets_nan_through_so_that_divergence_shows():
    a, b = np.full((8, 2), np.nan, np.float32), staggered(2, 2 * LANES)
    out = computed(add_product, staggered(8, 2 * LANES), a, b, None, Finish(RECTIFY))
    assert np.isnan(out).all()


@given(seeds, widths, widths)
def test_transpose(seed, height, width):
    source, out = matrix(np.random.default_rng(seed), height, width), staggered(width, height)
    program = Program()
    program.add(transpose, out, source)
    program.run()
    assert_array_equal(out, source.T)
