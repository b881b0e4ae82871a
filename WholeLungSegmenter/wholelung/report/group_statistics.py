"""The statistics of the counted cases of one kind of image."""

from dataclasses import dataclass

import numpy as np

from ..results.case_record import CaseRecord
from .measures import MEASURES, get_column_values
from .statistics import Correlation, Summary, compute_correlation, summarise_values

# The columns with which a group's DSC is correlated. Those of CTs are the paper's.
_FACTORS = {"ct": ("effective_diameter_mm", "lung_volume_ml"), "xray": ("confidence",)}
_SCOUT_FACTORS = ("breath_mismatch_mm", "confidence")


@dataclass(frozen=True)
class GroupStatistics:
    """The statistics of `records`.

    Attributes:
        group: A key of `GROUP_TITLES`.
        summaries: One for each key of `MEASURES`.
        correlations: For each factor's column, its correlation with `score_column`.
        volume_error: The predicted lung volume minus the CT's, in ml.
    """

    group: str
    records: list[CaseRecord]
    summaries: dict[str, Summary]
    correlations: dict[str, Correlation]
    volume_error: Summary

    @property
    def score_column(self) -> str:
        return get_score_column(self.group)


def get_score_column(group: str) -> str:
    """Return the column of a group's main DSC. An X-ray's mask usually stops at the diaphragm's dome."""
    return "comparable_dsc" if group == "xray" else "dsc"


def get_factor_values(records: list[CaseRecord], column: str) -> np.ndarray:
    """Return a factor's values. A diameter that the field of view cuts is only a lower bound, so it is NaN."""
    values = get_column_values(records, column)
    if column == "effective_diameter_mm":
        values[[record.body_cut == "yes" for record in records]] = np.nan
    return values


def compute_group_statistics(group: str, records: list[CaseRecord]) -> GroupStatistics:
    """Return the statistics of a group's counted `records`, which may be none."""
    scores = get_column_values(records, get_score_column(group))
    factors = _FACTORS.get(group, _SCOUT_FACTORS)
    volume_errors_ml = get_column_values(records, "predicted_volume_ml") - get_column_values(records, "lung_volume_ml")
    return GroupStatistics(
        group=group,
        records=records,
        summaries={column: summarise_values(get_column_values(records, column)) for column in MEASURES},
        correlations={column: compute_correlation(get_factor_values(records, column), scores) for column in factors},
        volume_error=summarise_values(volume_errors_ml),
    )
