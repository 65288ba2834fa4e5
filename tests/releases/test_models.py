"""A release's exported models give what they gave then."""

from tests.releases import stored
from tests.releases.checks import (
    assert_same,
    assert_same_weights,
    assert_still_writes,
    differences,
    every,
    every_release,
)


@every_release
def test_every_model_transcribes_or_predicts_as_it_did(release):
    given = release.expected["uses"]
    assert_same({use: stored.use(release.root, *use.split()) for use in given}, given)


@every_release
def test_the_recordings_tell_the_models_apart(release):
    """Or the test above would pass with the wrong site's model, or with no training at all."""
    given = release.expected["uses"]
    for one, other in [
        ("transcribe runs/local/model --site north", "transcribe runs/local/model --site south"),
        ("transcribe runs/fltac/model --site north", "transcribe runs/fltac/model --site south"),
        ("transcribe runs/fcpfl/model", "transcribe adapted/fcpfl/model"),
        ("transcribe runs/fcpfl-plus/model", "transcribe adapted/fcpfl-plus/model"),
        ("predict runs/xgboost/model", "predict runs/xgboost/sites/south/own-model"),
    ]:
        assert list(differences(given[one], given[other])), (one, other)


@every("adaptations")
def test_a_model_is_adapted_as_it_was(release, name, tmp_path):
    (model, *options), out = release.expected["adaptations"][name], tmp_path / "adapted"
    results = stored.adapt(release.root, model, out, *options)
    assert_same(results, stored.read_json(release.original / name / "adaptation.json"))
    assert_same_weights(out / "model", release.original / name / "model")
    assert_still_writes(out, release.surface["written"][name])
