"""The public functions and their types. Importing them loads neither torch nor Flower."""

from fcpfl_app.api.adapting import Adaptation as Adaptation
from fcpfl_app.api.adapting import adapt as adapt
from fcpfl_app.api.checking import check as check
from fcpfl_app.api.evaluating import Evaluation as Evaluation
from fcpfl_app.api.evaluating import evaluate as evaluate
from fcpfl_app.api.exporting import Export as Export
from fcpfl_app.api.exporting import export as export
from fcpfl_app.api.models import Model as Model
from fcpfl_app.api.models import Prediction as Prediction
from fcpfl_app.api.models import load as load
from fcpfl_app.api.runs import Run as Run
from fcpfl_app.api.runs import compare as compare
from fcpfl_app.api.runs import screen as screen
from fcpfl_app.api.runs import sweep as sweep
from fcpfl_app.api.runs import train as train
from fcpfl_app.base.errors import InputError as InputError
from fcpfl_app.base.errors import RunError as RunError
from fcpfl_app.launch.events import ProgressEvent as ProgressEvent
from fcpfl_app.metrics.results import Comparison as Comparison
from fcpfl_app.metrics.results import RecognitionResults as RecognitionResults
from fcpfl_app.metrics.results import Score as Score
from fcpfl_app.metrics.results import ScreeningResults as ScreeningResults
from fcpfl_app.recognition.transcript import Segment as Segment
from fcpfl_app.recognition.transcript import Transcript as Transcript
from fcpfl_app.recognition.words import Word as Word
from fcpfl_app.site.checking.result import CheckResult as CheckResult
