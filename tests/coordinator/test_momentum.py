"""Server momentum, against its equation."""

import pytest
from safetensors.numpy import load_file

from tests.checks import distance


def stored(run, number):
    folder = run.folder / "checkpoints" / "fcpfl" / "repeat-1" / f"round-{number}"
    return [load_file(path) for path in sorted(folder.glob("model-*.safetensors"))]


@pytest.mark.slow
def test_a_round_repeats_a_share_of_the_last_step_also_after_a_break(study, plain, tmp_path):
    run = study(out=tmp_path, rounds=1, server_momentum=0.5)
    start, first = stored(run, 0), stored(run, 1)
    expected = [
        {name: averaged[name] + 0.5 * (w1[name] - w0[name]) for name in averaged}
        for w0, w1, averaged in zip(start, first, plain.models(), strict=True)
    ]
    second = study(out=tmp_path, rounds=2, server_momentum=0.5, resume=True).models()
    assert distance(second, expected) == pytest.approx(0, abs=1e-5)
    assert distance(second, plain.models()) > 0.01
    resumed = study(out=tmp_path, rounds=3, server_momentum=0.5, resume=True)
    assert distance(resumed.models(), study(rounds=3, server_momentum=0.5).models()) == 0
