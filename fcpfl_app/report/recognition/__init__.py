"""The report of a speech recognition run."""

from fcpfl_app.report.recognition.finding import describe
from fcpfl_app.report.recognition.tables import every_table

__all__ = ["describe", "every_table"]
