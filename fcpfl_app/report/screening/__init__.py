"""The report of a screening run."""

from fcpfl_app.report.screening.finding import describe
from fcpfl_app.report.screening.tables import every_table

__all__ = ["describe", "every_table"]
