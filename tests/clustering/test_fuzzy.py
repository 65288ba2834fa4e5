import itertools

import numpy as np
import pytest
import skfuzzy
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA

from fcpfl_app.clustering import fuzzy, space
from fcpfl_app.clustering.router import Router, memberships
from fcpfl_app.errors import InputError


def blobs(count, seed=0, spread=0.4):
    random = np.random.default_rng(seed)
    return np.vstack([random.normal(4 * np.eye(5)[k], spread, (40, 5)) for k in range(count)])


@given(st.integers(0, 999), st.integers(2, 6), st.floats(1.1, 3))
def test_equation_2(seed, clusters, m):
    random = np.random.default_rng(seed)
    points, centres = random.normal(size=(6, 3)), random.normal(size=(clusters, 3))
    d = np.linalg.norm(points[:, None] - centres, axis=2)
    written_out = [[1 / sum((own / other) ** (2 / (m - 1)) for other in r) for own in r] for r in d]
    ours = memberships(points, centres, m)
    assert ours == pytest.approx(np.array(written_out))
    assert ours == pytest.approx(skfuzzy.cmeans_predict(points.T, centres, m, 1e-9, 5, seed=0)[0].T)


def test_a_point_on_a_centre_belongs_to_it():
    assert memberships(np.ones((1, 2)), np.array([[1.0, 1], [0, 0]]), 1.01).tolist() == [[1, 0]]


def test_the_centres_satisfy_equation_3_and_minimise_equation_1():
    points = blobs(3, spread=1.2)
    centres = fuzzy.partition(points, 3, 5, 1.7, 0).centres
    weights = memberships(points, centres, 1.7) ** 1.7
    assert centres == pytest.approx(weights.T @ points / weights.sum(axis=0)[:, None], abs=1e-6)

    def objective(v):
        return (memberships(points, v, 1.7) ** 1.7 * np.square(points[:, None] - v).sum(2)).sum()

    nudges = np.random.default_rng(0).normal(0, 0.02, (20, *centres.shape))
    assert all(objective(centres + nudge) > objective(centres) for nudge in nudges)


def test_equation_4():
    points, centres = blobs(2), np.random.default_rng(0).normal(size=(3, 5))
    u = memberships(points, centres, 1.5)
    total = sum(
        u[i, j] ** 1.5 * np.sum((y - v) ** 2)
        for (i, y), (j, v) in itertools.product(enumerate(points), enumerate(centres))
    )
    closest = min(np.sum((a - b) ** 2) for a, b in itertools.combinations(centres, 2))
    assert fuzzy.xie_beni(points, centres, 1.5) == pytest.approx(total / (len(points) * closest))


@pytest.mark.parametrize("planted", [2, 3, 5])
def test_xie_beni_finds_the_planted_count(planted):
    assert len(fuzzy.partition(blobs(planted), None, 6, None, 0).centres) == planted


def test_merging_centres_are_refused_or_kept_apart():
    points = np.random.default_rng(0).normal(size=(200, 15))
    assert pdist(skfuzzy.cmeans(points.T, 3, 2.0, 1e-7, 1000, seed=0)[0]).max() < 1e-3
    with pytest.raises(InputError, match="centres merge"):
        fuzzy.partition(points, 3, 5, 2.0, 0)
    found = fuzzy.partition(points, 3, 5, None, 0)
    assert memberships(points, found.centres, found.fuzzifier).max(axis=1).mean() > 0.45


def test_more_clusters_than_values_is_refused():
    with pytest.raises(InputError, match="2 distinct feature values, too few for 3"):
        fuzzy.partition(np.array([[0.0], [1.0]] * 9), 3, 5, None, 0)


@given(st.integers(0, 999), st.integers(2, 9))
def test_the_automatic_threshold_gives_the_papers_ratio(seed, clusters):
    degrees = np.random.default_rng(seed).dirichlet(np.ones(clusters), 90)
    router = Router(threshold=fuzzy.automatic_threshold(degrees))
    assert 90 / np.count_nonzero(router.training_weights(degrees)) == 0.75


def test_every_block_weighs_the_same():
    random = np.random.default_rng(0)
    for name, width in [("mfcc", 13), ("pause-rate", 1), ("embedding", 50)]:
        values = random.uniform(size=(100, width)) * random.uniform(1, 100, width)
        assert space.standardised(name, values).place(values).var(axis=0).sum() == pytest.approx(1)


def test_the_embedding_is_reduced_by_pca():
    values = np.random.default_rng(0).uniform(size=(60, 20)) * np.arange(1, 21)
    expected = PCA(8, whiten=True).fit_transform(values) * np.sqrt(60 / 59 / 8)
    assert abs(space.standardised("embedding", values).place(values)) == pytest.approx(
        abs(expected)
    )


def test_an_undefined_value_is_placed_at_the_mean():
    block = space.standardised("f0-std", np.array([[1.0], [np.nan], [3.0]]))
    assert block.place(np.array([[np.nan], [2.0]])).tolist() == [[0], [0]]
