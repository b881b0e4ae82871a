"""The columns, the order and the filters of the Batch tab's table."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any

from wholelung.api.imaging import CaseRecord
from wholelung.api.studies import ACCEPTED, EXCLUDED, get_case_warnings

from .i18n import tr as _


@dataclass(frozen=True)
class Column:
    """`getValue` gives a row's sort key, which is None or "" for an empty cell. `formatSpec` formats a number."""

    title: str
    toolTip: str
    getValue: Callable[[CaseRecord], Any]
    formatSpec: str = ""

    def formatCell(self, record: CaseRecord) -> str:
        """Return the text of a row's cell."""
        value = self.getValue(record)
        return "" if value is None else format(value, self.formatSpec)


def _formatModality(record: CaseRecord) -> str:
    return {"ct": _("CT"), "scout": _("Scout"), "xray": _("X-ray")}.get(record.modality, "")


def _formatStatus(record: CaseRecord) -> str:
    if record.review_status == EXCLUDED:
        return _("Excluded")
    if record.review_status == ACCEPTED:
        return _("Accepted*") if record.corrected else _("Accepted")
    if not record.is_ok:
        return _("Failed")
    if record.corrected:
        return _("Corrected")
    return _("Warning") if record.message else ""


def formatRemark(record: CaseRecord) -> str:
    """Return the reason for an exclusion, followed by a failure's cause or the warnings."""
    remark = replace(record, message=get_case_warnings(record)).remark if record.corrected else record.remark
    return " ".join(filter(None, (record.review_reason and f"{record.review_reason.rstrip('.')}.", remark)))


CASE_COLUMN = Column(_("Case"), _("The case name. Its tooltip gives the input."), attrgetter("case"))
STATUS_COLUMN = Column(
    _("Status"), _("Your decision, or else a failure or warning. * marks a correction."), _formatStatus
)
_TYPE_COLUMN = Column(_("Type"), _("The kind of image."), _formatModality)
_REMARK_COLUMN = Column(_("Remark"), _("The reason for an exclusion, a failure's cause, and warnings."), formatRemark)
# The title, tooltip, field and format of each measure, and the modalities that it is shown for.
_MEASURES = (
    (_("DSC"), _("The overlap of the prediction with the label."), "dsc", ".3f", ("ct", "scout", "xray")),
    (_("Comp."), _("Comparable DSC, for a mask of the visible lung."), "comparable_dsc", ".3f", ("xray",)),
    (_("Conf."), _("The network's confidence."), "confidence", ".3f", ("scout", "xray")),
    (_("HD95"), _("95% Hausdorff distance in mm."), "hd95_mm", ".1f", ("ct",)),
    (_("Volume"), _("The CT's lung volume in ml."), "lung_volume_ml", ".0f", ("ct",)),
    (_("Pred. vol."), _("The predicted lung volume in ml."), "predicted_volume_ml", ".0f", ("xray",)),
    (_("Top"), _("Error of the lung's top in mm. Negative falls short of the CT."), "top_error_mm", "+.0f", ("scout",)),
    (_("Bottom"), _("The same for the lung's bottom."), "bottom_error_mm", "+.0f", ("scout",)),
    (_("Breath"), _("Breath mismatch between the scout and its CT in mm."), "breath_mismatch_mm", "+.0f", ("scout",)),
)

# The first filter passes every row.
FILTERS: dict[str, Callable[[CaseRecord], bool]] = {
    _("All cases"): lambda _record: True,
    _("Not reviewed"): lambda record: record.is_ok and not record.review_status,
    _("With a warning"): lambda record: record.is_ok and bool(get_case_warnings(record)),
    _("Accepted"): lambda record: record.review_status == ACCEPTED,
    _("Excluded"): lambda record: record.review_status == EXCLUDED,
    _("Corrected"): lambda record: bool(record.corrected),
    _("Failed"): lambda record: not record.is_ok,
    _("CTs"): lambda record: record.modality == "ct",
    _("Scouts"): lambda record: record.modality == "scout",
    _("X-rays"): lambda record: record.modality == "xray",
}


def selectColumns(records: Collection[CaseRecord]) -> list[Column]:
    """Return the columns that suit these cases. A measure appears only if one of them has it."""
    columns = [CASE_COLUMN, STATUS_COLUMN]
    if len({record.modality for record in records if record.is_ok}) > 1:
        columns.append(_TYPE_COLUMN)
    for title, toolTip, field, formatSpec, modalities in _MEASURES:
        if any(record.modality in modalities and getattr(record, field) is not None for record in records):
            columns.append(Column(title, toolTip, attrgetter(field), formatSpec))
    return [*columns, _REMARK_COLUMN]


def filterRecords(records: Iterable[CaseRecord], filterName: str, searchText: str = "") -> list[CaseRecord]:
    """Return the rows that pass one of FILTERS, and have `searchText` in their case name or remark."""
    searchText = searchText.strip().casefold()
    return [
        record
        for record in filter(FILTERS[filterName], records)
        if searchText in record.case.casefold() or searchText in formatRemark(record).casefold()
    ]


def sortRecords(
    records: Iterable[CaseRecord], column: Column | None = None, *, isDescending: bool = False
) -> list[CaseRecord]:
    """Sort rows by a column, with empty cells last.

    Without a column, failed cases come first, then those with a warning, then the rest. Within each group the lowest
    DSC, or without a label the lowest confidence, comes first.
    """
    records = sorted(records, key=_getReviewPriority)
    if column is None:
        return records
    filledRecords = [record for record in records if column.getValue(record) not in (None, "")]
    emptyRecords = [record for record in records if column.getValue(record) in (None, "")]
    return sorted(filledRecords, key=column.getValue, reverse=isDescending) + emptyRecords


def formatReviewSummary(records: Collection[CaseRecord]) -> str:
    """Return how many of the successful cases have a decision."""
    return _("{reviewed} of {total} reviewed").format(
        reviewed=sum(bool(record.review_status) for record in records), total=sum(record.is_ok for record in records)
    )


def _getReviewPriority(record: CaseRecord) -> tuple[bool, bool, float, str]:
    score = (record.confidence or 0) if record.dsc is None else record.dsc
    return record.is_ok, not get_case_warnings(record), score, record.case
