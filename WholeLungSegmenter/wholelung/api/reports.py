"""The facade's values and functions for the study report."""

from ..report.document import Plot
from ..report.writer import Report, write_report
