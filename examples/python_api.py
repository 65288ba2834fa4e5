"""Check a manifest, train FCPFL on it, and transcribe a recording with the result.

python examples/python_api.py MANIFEST RUN RECORDING [BACKBONE]
"""

import sys

from fcpfl_app import check, load, train

manifest, out, recording, *named = sys.argv[1:]
backbone = named[0] if named else "facebook/wav2vec2-base-960h"  # small; "auto" takes the best

checked = check(manifest)
print(f"{checked.usable} of {checked.rows} rows are usable.")
if checked.problems:
    sys.exit(checked.problems[0])

# With resume=True, running this script again carries on from where it stopped.
run = train(manifest, out=out, backbone=backbone, local_epochs=1, resume=True, progress=print)
for name, score in run.results.methods.items():
    print(f"{name} made {score.errors} errors in {score.words} words: WER {score.wer:.3f}.")
print(f"The report is {run.report}.")

transcript = load(run.model).transcribe(recording)
print(f"The model heard: {transcript.text}")
