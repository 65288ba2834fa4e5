"""The MLP, the scalers, the search and the scores, each against another library."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from fcpfl_app.metrics import classification
from fcpfl_app.privacy.minimum import NO_MINIMUM, SpeakerMinimum
from fcpfl_app.screening import mlp, scaling, search
from fcpfl_app.screening.importance import importance
from fcpfl_app.screening.names import Settings
from tests.screening.builders import blobs


def torch_loss(model, cases, masks=(1, 1)):
    states = torch.tensor(cases.values)
    for n, mask in enumerate(masks):
        states = (states @ model[f"weight{n}"] + model[f"bias{n}"]).relu() * torch.tensor(mask)
    margins = states @ model["weight2"] + model["bias2"]
    losses = torch.nn.functional.cross_entropy(
        margins, torch.tensor(cases.labels), reduction="none"
    )
    return (losses * torch.tensor(cases.weights(1))).mean()


def test_the_mlp_trains_as_pytorchs_adamw_does():
    plan = Settings(
        model="mlp", steps=20, learning_rate=0.01, batch_size=64, dropout=0, weight_decay=0.1
    )
    cases, start = blobs(3, 0), mlp.Mlp().start(plan, 6, 3, 0)
    assert start["weight1"].std() == pytest.approx((2 / 64) ** 0.5, rel=0.1)
    model = {name: torch.tensor(value, requires_grad=True) for name, value in start.items()}
    optimiser = torch.optim.AdamW(model.values(), 0.01, weight_decay=0.1)
    for _ in range(20):
        optimiser.zero_grad()
        torch_loss(model, cases).backward()
        optimiser.step()
    for name, value in mlp.Mlp().train(start, cases, plan, 20, 0, NO_MINIMUM).items():
        assert value == pytest.approx(model[name].detach().numpy(), abs=1e-3)


def test_the_gradient_under_dropout_is_autograds():
    cases, random = blobs(3, 0), np.random.default_rng(0)
    start = mlp.Mlp().start(Settings(model="mlp", steps=1, learning_rate=1), 6, 3, 0)
    masks = [(2 * (random.random((60, width)) < 0.5)).astype("f") for width in (64, 32)]
    model = {name: torch.tensor(value, requires_grad=True) for name, value in start.items()}
    torch_loss(model, cases, masks).backward()
    targets = np.eye(3)[cases.labels] * cases.weights(1)[:, None]
    expected = np.concatenate([value.grad.ravel() for value in model.values()])
    assert mlp.gradient(start, cases.values, targets, masks) == pytest.approx(expected, abs=1e-5)


def test_class_weights():
    cases = blobs(4, 0, present=[0, 0, 0, 1, 3])
    assert cases.weights(1) == pytest.approx(compute_sample_weight("balanced", cases.labels))
    assert (cases.weights(0) == 1).all()


@settings(max_examples=10)
@given(st.integers(0, 99), st.lists(st.integers(1, 149), min_size=1, max_size=4, unique=True))
def test_federated_pca_and_scaling_equal_pooled(seed, cuts):
    random = np.random.default_rng(seed)
    values = (random.uniform(size=(150, 100)) * np.geomspace(1, 50, 100) + 20).astype("f")
    parts, exact = np.split(values, sorted(cuts)), values.astype(float)
    pca = scaling.fit([scaling.moments(part, "wav2vec-pca") for part in parts])
    expected = PCA(80, whiten=True, svd_solver="full").fit_transform(exact) * np.sqrt(150 / 149)
    assert scaling.apply(pca, values) == pytest.approx(expected.clip(-4, 4), abs=1e-4)
    plain = scaling.fit([scaling.moments(part, "egemaps") for part in parts])
    assert scaling.apply(plain, values) == pytest.approx(
        StandardScaler().fit_transform(exact), abs=1e-5
    )


def test_a_constant_feature_stays_at_zero():
    values = np.full((7, 2), [0.1, 0], "f")
    assert abs(scaling.apply(scaling.fit([scaling.moments(values, "rhythm")]), values)).max() < 1e-6


def test_the_search_learns_and_paradigms_start_alike():
    past = []
    for _ in range(8):
        trials = search.propose("mlp", "local", past, 5, 0)
        past += [(trial, -abs(np.log10(trial.learning_rate) + 2)) for trial in trials]
    scores = [score for _, score in past]
    assert np.median(scores[-15:]) > -0.5  # at random it would be -1
    shared, own = (search.propose("xgboost", p, [], 4, 0) for p in ("federated", "personalised"))
    assert shared == [trial.model_copy(update={"personal_steps": 0}) for trial in own]
    assert len(set(shared)) == 4


@settings(max_examples=15)
@given(st.integers(0, 999))
def test_scores_are_scikit_learns_over_the_classes_in_the_truth(seed):
    random = np.random.default_rng(seed)
    truth, said = np.r_[0, 2, random.choice([0, 2], 20)], random.integers(3, size=22)
    marks = classification.tested(truth, [said], np.arange(22), 3, b"s", NO_MINIMUM.met)
    options = {"labels": [0, 2], "average": "macro", "zero_division": 0}
    assert marks.macro_f1 == pytest.approx([metrics.f1_score(truth, said, **options)])
    assert marks.uar == pytest.approx(metrics.recall_score(truth, said, **options))
    assert marks.confusion == metrics.confusion_matrix(truth, said, labels=[0, 1, 2]).tolist()
    found = classification.per_class(marks.confusion, "abc")
    precision = metrics.precision_score(truth, said, labels=[0], average="macro", zero_division=0)
    assert ((found["a"]["precision"] or 0), found["b"]["recall"]) == (
        pytest.approx(precision),
        None,
    )


def test_seeds_and_repeated_recordings_do_not_narrow_the_interval():
    random = np.random.default_rng(0)
    truth = random.integers(3, size=30)
    said = np.where(random.random(30) < 0.6, truth, random.integers(3, size=30))

    def interval(copies, seeds):
        columns = [np.tile(column, copies) for column in (truth, said, np.arange(30))]
        marks = classification.tested(
            columns[0], [columns[1]] * seeds, columns[2], 3, b"s", NO_MINIMUM.met
        )
        return classification.describe(classification.estimate([marks], [1]))["ci95"]

    assert interval(5, 10) == pytest.approx(interval(1, 1), abs=1e-3)


@pytest.mark.parametrize("people", [12, 35])
def test_intervals_cover_a_known_macro_f1(people):
    random, covered = np.random.default_rng(0), []
    for study in range(300):  # each class is right 7 times in 10, so macro-F1 is 0.7
        truth = np.arange(people) % 3
        said = np.where(
            random.random(people) < 0.7, truth, (truth + random.integers(1, 3, people)) % 3
        )
        marks = classification.tested(
            truth, [said], np.arange(people), 3, b"%d" % study, NO_MINIMUM.met
        )
        if bounds := classification.describe(classification.estimate([marks], [1]))["ci95"]:
            covered.append(bounds[0] <= 0.7 <= bounds[1])
    print(f"{people} people: {np.mean(covered):.1%} of {len(covered)}")
    assert 0.92 < np.mean(covered) < 0.995


def test_a_class_with_too_few_test_speakers_withholds_the_matrix():
    truth = np.array([0, 0, 0, 1, 1, 1])
    assert (
        classification.tested(
            truth, [truth], np.array([0, 1, 2, 3, 4, 4]), 2, b"s", SpeakerMinimum(3).met
        ).confusion
        is None
    )
    assert (
        classification.tested(
            truth, [truth], np.array([0, 1, 2, 3, 4, 4]), 2, b"s", SpeakerMinimum(3).met
        ).uar
        is None
    )
    assert classification.tested(
        truth, [truth], np.arange(6), 2, b"s", SpeakerMinimum(3).met
    ).confusion


def test_importance_finds_the_columns_that_a_model_reads():
    found = importance(lambda values: 2 * values[:, :3], blobs(3, 0))
    assert min(found[:3]) > 0.1
    assert found[3:] == [0, 0, 0]
