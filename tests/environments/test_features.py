import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import biconjugate as bc
from biconjugate.environments import features


def test_the_nineteen_state_maps():
    on = features.dependent(19) > 0
    assert on.sum(axis=1).tolist() == [*range(1, 11), *range(9, 0, -1)]
    assert on[2, :3].all() and on[-3, -3:].all()
    assert features.aggregation(19).sum(axis=0).tolist() == [9, 10]
    tiled = features.tile_coding(19, draws=3)
    assert tiled.shape == (3, 19, 16) and (tiled.reshape(3, 19, 4, 4).sum(axis=-1) == 1).all()


def test_network_features_have_the_scale_of_sparse_xavier_weights():
    drawn = features.relu_network(19, 9, draws=400)
    # Each layer keeps 3/4 of its weights, of variance 2/(fan in + fan out). ReLU halves squares.
    expected = (0.75 * 2 / 95 / 2) * 76 * (0.75 * 2 / 85) / 2
    assert_allclose(np.mean(drawn**2), expected, rtol=0.06)
    assert drawn.min() == 0
    assert_array_equal(features.relu_network(5, 2, seed=3), features.relu_network(5, 2, seed=3))


def test_tiles_by_hand():
    coder = bc.TileCoder([0, 10], [1, 20], tilings=2, tiles=3)
    # (0.2, 20) is (0.4, 2) in tiles. Offsets of ¼ and ¾ put it in cells (0, 2) and (1, 2).
    assert coder.active([0.2, 20]).indices.tolist() == [6, 9 + 7]
    assert coder.active([0.2, 99]).indices.tolist() == [6, 9 + 7]


@given(st.lists(st.floats(-2, 2), min_size=3, max_size=3), st.booleans())
def test_each_tiling_has_one_active_tile(point, joint):
    coder = bc.TileCoder([-1] * 3, [1] * 3, 4, 5, joint=joint, seed=0)
    row = coder([point]).toarray()[0]
    assert (row.reshape(4 if joint else 12, -1).sum(axis=1) == 1).all()
    assert_array_equal(np.flatnonzero(row), coder.active(point).indices)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bc.TileCoder([0, 0], [1, np.inf]), "Input 1"),
        (lambda: bc.TileCoder([0] * 20, [1] * 20), "joint=False"),
        (lambda: bc.TileCoder(0, 1).active(np.nan), "is nan"),
        (lambda: bc.TileCoder(0, 1)([[0, 1]]), "shape"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(bc.InputError, match=message):
        make()
