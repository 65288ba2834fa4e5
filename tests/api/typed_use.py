"""mypy checks this file, and nothing runs it: the types must resolve through the top level."""

from pathlib import Path
from typing import assert_type

import numpy as np

import fcpfl_app
from fcpfl_app import Comparison, Score, ScreeningResults, adapt, check, load, screen, sweep, train

run = train("m.csv", out=Path("a"), local_epochs=2, progress=print, config=["a.toml", {"seed": 1}])
assert_type(run.results.methods["fcpfl"].wer, float)
assert_type(sweep("m.csv", out="a", over={"clusters": range(2, 5)}).model, Path)
assert_type(screen("m.csv", out="a").results, ScreeningResults)
assert_type(check("m.csv").excluded[0].row, int)
assert_type(load(run.model).transcribe(np.zeros(9), 8000).text, str)
assert_type(load(run.model).predict("a.wav").probabilities["ad"], float)
adapted = adapt(run.model, "m.csv", out="b").results
assert_type((adapted.after, adapted.comparison), tuple[Score, Comparison])
_ = fcpfl_app.trian  # type: ignore[attr-defined]
