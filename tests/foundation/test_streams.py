import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from biconjugate.foundation import streams
from biconjugate.foundation.compilation import inline
from biconjugate.foundation.program import Program


@inline
def _draw(bits, uniforms, normals, indices, stream):
    for i in range(len(bits)):
        bits[i] = streams.next_bits(stream)
    for i in range(len(uniforms)):
        uniforms[i] = streams.uniform(stream)
    for i in range(len(normals)):
        normals[i], indices[i] = streams.normal(stream), streams.below(stream, 7)


def draws(stream, count):
    arrays = [np.zeros(count, kind) for kind in (np.uint64, float, float, np.int64)]
    program = Program()
    program.add(_draw, *arrays, stream)
    program.run()
    return arrays


def seeded(seed, purpose):
    with np.errstate(over="ignore"):
        streams.seed_stream(stream := streams.new_stream(), seed, purpose)
    return stream


@given(st.integers(0, 2**63 - 1))
def test_compiled_draws_are_those_of_numpys_sfc64(seed):
    theirs = np.random.SFC64(seed)
    bits, uniforms, _, _ = draws(theirs.state["state"]["state"].copy(), 100)
    assert np.array_equal(bits, theirs.random_raw(100))
    assert np.array_equal(uniforms, np.random.Generator(theirs).random(100))


def test_normals_and_indices_follow_their_distributions():
    _, _, normals, indices = draws(seeded(0, streams.ENVIRONMENT), 100_000)
    assert stats.kstest(normals, "norm").pvalue > 0.001
    assert set(indices) == set(range(7)) and stats.chisquare(np.bincount(indices)).pvalue > 0.001


def test_neighbouring_seeds_and_purposes_are_unrelated():
    first = np.array([[draws(seeded(s, p), 1)[1][0] for p in range(2)] for s in range(1000)])
    assert stats.kstest(first.ravel(), "uniform").pvalue > 0.001
    for pair in first.T, (first[1:, 0], first[:-1, 0]):
        assert np.corrcoef(pair)[0, 1] == pytest.approx(0, abs=0.1)
