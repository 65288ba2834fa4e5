"""How an export scored beside the model that it was made from."""

from fcpfl_app.metrics.results.common import Comparison, Frozen
from fcpfl_app.metrics.results.recognition import Decoding, Metric, Question, Score


class ExportScores(Frozen):
    """The scores on a manifest's test rows, or on all its rows if none is marked as test.

    Attributes:
        rows_of: Whose rows they are, in words.
        export: That of the written files, run by transformers or ONNX Runtime. They are greedy.
        greedy: That of the model in fcpfl with all its clusters, under greedy decoding.
        decoded: The same under its own `decoder`.
        comparison: The paired test of `export` against `greedy`.
        same_transcripts: On how many utterances those two wrote the same.
        decoder, lead_metric, lead_question, marked_test, synthetic: See `Evaluation`.
    """

    rows_of: str
    export: Score
    greedy: Score
    decoded: Score
    comparison: Comparison
    same_transcripts: int
    decoder: Decoding
    lead_metric: Metric
    lead_question: Question
    marked_test: bool
    synthetic: bool
