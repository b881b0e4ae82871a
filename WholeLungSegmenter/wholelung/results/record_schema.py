"""The stored form of a CaseRecord, which results.csv, case.json and Slicer's scene share."""

from collections.abc import Callable, Mapping
from typing import Any

from ..errors import check_format_version
from .case_record import FORMAT_VERSION, CaseRecord


def _parse_number(value: Any) -> float | None:
    """A spreadsheet may have saved the table with decimal commas."""
    return None if value in (None, "") else float(str(value).replace(",", "."))


# Each column's parser. A column has the name of its CaseRecord field. New columns go last, so that none moves.
_SCHEMA: dict[str, Callable[[Any], Any]] = {
    "case": str,
    "status": str,
    "message": str,
    "dsc": _parse_number,
    "hd95_mm": _parse_number,
    "effective_diameter_mm": _parse_number,
    "lung_volume_ml": _parse_number,
    "predicted_volume_ml": _parse_number,
    "lung_top_mm": _parse_number,
    "lung_bottom_mm": _parse_number,
    "confidence": _parse_number,
    "body_cut": str,
    "label_method": str,
    "seen_in": str,
    "content_hash": str,
    "model": str,
    "version": str,
    "format_version": int,
    # Format 2.
    "view": str,
    "comparable_dsc": _parse_number,
    "hidden_area_share": _parse_number,
    "hidden_volume_share": _parse_number,
    "hidden_covered_share": _parse_number,
    "margin_mm": _parse_number,
    "scan_top_mm": _parse_number,
    "scan_bottom_mm": _parse_number,
    "overscan_top_mm": _parse_number,
    "overscan_bottom_mm": _parse_number,
    "lung_cut_at": str,
    "dicom_study": str,
    # Format 3.
    "modality": str,
    "patient": str,
    "derived": str,
    "label_version": str,
    "dsc_right": _parse_number,
    "dsc_left": _parse_number,
    "lung_volume_right_ml": _parse_number,
    "lung_volume_left_ml": _parse_number,
    "aerated_volume_ml": _parse_number,
    "pixel_spacing_mm": _parse_number,
    "spacing_source": str,
    "magnification": _parse_number,
    "reference_case": str,
    "top_error_mm": _parse_number,
    "bottom_error_mm": _parse_number,
    "breath_mismatch_mm": _parse_number,
    "breath_mismatch_right_mm": _parse_number,
    "breath_mismatch_left_mm": _parse_number,
    "tube_side": str,
    "ct_top_mm": _parse_number,
    "ct_bottom_mm": _parse_number,
    "ct_lung_top_mm": _parse_number,
    "ct_lung_bottom_mm": _parse_number,
    "scout_group": str,
    "proposed_top_mm": _parse_number,
    "proposed_bottom_mm": _parse_number,
    "review_status": str,
    "review_reason": str,
    "corrected": str,
}
COLUMNS = tuple(_SCHEMA)


def encode_record(record: CaseRecord) -> dict[str, Any]:
    """Return the record's values by column name, in column order."""
    return {column: getattr(record, column) for column in COLUMNS}


def decode_record(row: Mapping[str, Any], source: object) -> CaseRecord:
    """Return the record of a stored row of any released format version. Other keys of `row` are ignored.

    Raises:
        InputError: If the row, which comes from the file or scene `source`, is from a newer release.
        KeyError, TypeError, ValueError: If it is damaged.
    """
    check_format_version(source, int(row["format_version"]), FORMAT_VERSION)
    row = _upgrade_row(row)
    return CaseRecord(**{column: parse(row[column]) for column, parse in _SCHEMA.items() if column in row})


def _upgrade_row(row: Mapping[str, Any]) -> Mapping[str, Any]:
    """Fill in the columns whose value in an earlier format is not the field's default."""
    if int(row["format_version"]) >= 3 or row["status"] != "ok" or row.get("modality"):
        return row
    # Earlier formats do not tell a scout from an X-ray.
    is_ct = row["lung_volume_ml"] not in (None, "")
    return {**row, "modality": "ct" if is_ct else "xray", "label_version": "1" if is_ct else ""}
