import itertools

import numpy as np
import pytest
import skfuzzy
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

from fcpfl_app.clustering import fitting, fuzzy, scaling, search
from fcpfl_app.clustering.router import ClusteringError, Router, memberships
from tests.clustering.parties import Parties, as_is

dealings = st.lists(st.integers(0, 4), min_size=120, max_size=120)


def blobs(count, seed=0, spread=0.4):
    random = np.random.default_rng(seed)
    points = np.vstack([random.normal(4 * np.eye(5)[k], spread, (40, 5)) for k in range(count)])
    return points - points.mean(axis=0)


def partition(points, counts, fuzzifier=None):
    algorithm = fuzzy.partition([as_is(points)], counts, fuzzifier, fitting.LONG.final, 0)
    return Parties({"x": points}).run(algorithm)


def descended(points, sites, start, m, exchanges, accelerate):
    scale = as_is(points)
    descent = search.Descent(start, m, scale.spread, 0)
    algorithm = search.descend([scale.block], [descent], exchanges, accelerate=accelerate)
    Parties({"x": points}, sites).run(algorithm)
    return descent


def reference(points, start, m, steps):
    initial = skfuzzy.cmeans_predict(points.T, start, m, 1e-12, 5, seed=0)[0]
    return skfuzzy.cmeans(points.T, len(start), m, 1e-13, steps, init=initial)[0]


def standardised(name, values, sites=None):
    algorithm = scaling.measure(name, values.shape[1], standardise=True)
    return Parties({name: values}, sites).run(algorithm).block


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


@given(st.integers(0, 999), dealings, st.integers(2, 5), st.floats(1.3, 3), st.integers(1, 8))
def test_each_step_is_scikit_fuzzys_however_rows_are_dealt(seed, sites, clusters, m, steps):
    random = np.random.default_rng(seed)
    points, start = random.normal(size=(120, 4)), random.normal(size=(clusters, 4))
    ours = descended(points, sites, start, m, steps, accelerate=False).next
    assert ours == pytest.approx(reference(points, start, m, steps), abs=1e-6)


@given(st.integers(0, 999), dealings, st.floats(1.2, 2))
def test_acceleration_ends_where_scikit_fuzzy_does_however_rows_are_dealt(seed, sites, m):
    points = blobs(3, seed, spread=1.0)
    start = 2 * np.eye(5)[:3] + np.random.default_rng(seed).normal(0, 0.3, (3, 5))
    ours = descended(points, sites, start, m, 15, accelerate=True).best.centres
    assert ours == pytest.approx(reference(points, start, m, 1000), abs=1e-6)


def test_the_centres_satisfy_equation_3_and_minimise_equation_1():
    points = blobs(3, spread=1.2)
    centres = partition(points, [3], 1.7).centres
    weights = memberships(points, centres, 1.7) ** 1.7
    assert centres == pytest.approx(weights.T @ points / weights.sum(axis=0)[:, None], abs=1e-4)

    def objective(v):
        return (memberships(points, v, 1.7) ** 1.7 * np.square(points[:, None] - v).sum(2)).sum()

    nudges = np.random.default_rng(0).normal(0, 0.02, (20, *centres.shape))
    assert all(objective(centres + nudge) > objective(centres) for nudge in nudges)


@pytest.mark.parametrize("count", [2, 4, 5])
def test_k_means_is_as_good_as_scikit_learns(count):
    points = blobs(4, spread=1.2)
    centres = partition(points, [count]).hard_centres
    inertia = np.square(points[:, None] - centres).sum(axis=2).min(axis=1).sum()
    assert inertia < 1.02 * KMeans(count, n_init=10, random_state=0).fit(points).inertia_


def test_equation_4():
    points = blobs(3, spread=1.0)
    found = partition(points, [3], 1.5)
    u = memberships(points, found.centres, 1.5)
    total = sum(
        u[i, j] ** 1.5 * np.sum((y - v) ** 2)
        for (i, y), (j, v) in itertools.product(enumerate(points), enumerate(found.centres))
    )
    closest = min(np.sum((a - b) ** 2) for a, b in itertools.combinations(found.centres, 2))
    assert found.xie_beni[3] == pytest.approx(total / (len(points) * closest))


@pytest.mark.parametrize("planted", [2, 3, 5])
def test_xie_beni_finds_the_planted_count(planted):
    assert len(partition(blobs(planted), range(2, 7)).centres) == planted


def test_xie_beni_is_not_drawn_to_one_cluster_for_each_value():
    assert list(partition(np.array([[-3.0], [-2], [2], [3]] * 9), range(2, 6)).xie_beni) == [2]


def test_merging_centres_are_refused_or_kept_apart():
    points = np.random.default_rng(0).normal(size=(200, 15))
    assert pdist(skfuzzy.cmeans(points.T, 3, 2.0, 1e-7, 1000, seed=0)[0]).max() < 1e-3
    with pytest.raises(ClusteringError, match="centres merge"):
        partition(points, [3], 2.0)
    found = partition(points, [3])
    assert memberships(points, found.centres, found.fuzzifier).max(axis=1).mean() > 0.45
    in_the_end = reference(points, found.centres, found.fuzzifier, 1000)
    assert pdist(in_the_end).min() > 0.4 * pdist(found.hard_centres).min()


def test_more_clusters_than_values_is_refused():
    with pytest.raises(ClusteringError, match="too few for 3 clusters"):
        partition(np.array([[-1.0], [1.0]] * 9), [3])


@pytest.mark.parametrize("clusters", [2, 3, 6])
def test_the_automatic_threshold_gives_the_papers_ratio(clusters):
    random = np.random.default_rng(clusters)
    points, centres = random.normal(size=(900, 3)), random.normal(size=(clusters, 3))
    router = Router(blocks=[as_is(points).block], centres=centres.tolist(), fuzzifier=1.6)
    parties = Parties({"x": points}, np.arange(900) % 3, np.arange(900) % 30, min_speakers=3)
    threshold = parties.run(fuzzy.threshold(router, None, 900))
    pairs = (memberships(points, centres, 1.6) >= threshold).sum()
    assert 900 / pairs == pytest.approx(0.75, abs=0.01)


def test_every_block_weighs_the_same():
    random = np.random.default_rng(0)
    for name, width in [("mfcc", 13), ("pause-rate", 1), ("embedding", 50)]:
        values = random.uniform(size=(100, width)) * random.uniform(1, 100, width)
        assert standardised(name, values).place(values).var(axis=0).sum() == pytest.approx(1)


def test_the_embedding_is_reduced_by_the_pooled_datas_pca():
    values = np.random.default_rng(0).uniform(size=(60, 20)) * np.arange(1, 21)
    expected = PCA(8, whiten=True).fit_transform(values) * np.sqrt(60 / 59 / 8)
    block = standardised("embedding", values, sites=values[:, -1] > 10)
    assert abs(block.place(values)) == pytest.approx(abs(expected))


def test_an_undefined_value_is_placed_at_the_mean():
    block = standardised("f0-std", np.array([[1.0], [np.nan], [3.0]]))
    assert block.place(np.array([[np.nan], [2.0]])).tolist() == [[0], [0]]


def test_rounding_error_in_a_constant_is_not_scaled_up():
    values = np.full((77, 1), -31.7)
    assert standardised("energy-mean", values).place(values) == pytest.approx(0, abs=1e-9)
