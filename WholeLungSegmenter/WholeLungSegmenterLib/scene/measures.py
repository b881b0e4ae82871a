"""A result's measures as text."""

from typing import Any

from .i18n import tr as _


def formatHeadline(measures: dict[str, Any]) -> str:
    """Return the DSC or the confidence, and which masks have been edited."""
    if measures["dsc"] is not None:
        headline = _("DSC {dsc:.3f}")
    elif measures["confidence"] is not None:
        headline = _("Confidence {confidence:.3f}")
    else:
        headline = _("No DSC") if measures["model"] else _("No prediction")
    flags = {"corrected": _("corrected label"), "prediction_edited": _("edited prediction")}
    edits = ", ".join(text for key, text in flags.items() if measures[key])
    return str(headline.format(**measures)) + (f" ({edits})" if edits else "")


def getWarnings(measures: dict[str, Any]) -> list[str]:
    """Return what a reader of the measures must know."""
    warnings = [measures["message"]]
    if measures["body_cut"] == "yes":
        warnings.append(_("The body extends beyond the field of view, so the effective diameter is too low."))
    if measures["seen_in"]:
        warnings.append(_("The model was trained or validated on this patient, so these measures are optimistic."))
    if measures["prediction_edited"]:
        warnings.append(_("The prediction has been edited, so the measures are not the model's."))
    return [warning for warning in warnings if warning]


def formatTableRows(measures: dict[str, Any]) -> list[tuple[str, str]]:
    """Return the name and the value of each measure that the result has, followed by its warnings."""
    formats = (
        ("case", _("Case"), ""),
        ("dsc", _("DSC"), ".4f"),
        ("reference_case", _("Label from the CT"), ""),
        ("breath_mismatch_mm", _("Breath mismatch at the diaphragm (mm)"), "+.1f"),
        ("top_error_mm", _("Error of the lung top (mm, + outward)"), "+.1f"),
        ("bottom_error_mm", _("Error of the lung bottom (mm, + outward)"), "+.1f"),
        ("dsc_right", _("DSC, right lung"), ".4f"),
        ("dsc_left", _("DSC, left lung"), ".4f"),
        ("comparable_dsc", _("Comparable DSC"), ".4f"),
        ("hd95_mm", _("95% Hausdorff distance (mm)"), ".1f"),
        ("confidence", _("Confidence"), ".3f"),
        ("lung_volume_ml", _("Lung volume (ml)"), ".0f"),
        ("lung_volume_right_ml", _("Right lung volume (ml)"), ".0f"),
        ("lung_volume_left_ml", _("Left lung volume (ml)"), ".0f"),
        ("aerated_volume_ml", _("Aerated lung volume (ml)"), ".0f"),
        ("predicted_volume_ml", _("Predicted lung volume (ml)"), ".0f"),
        ("hidden_area_share", _("Hidden lung, fraction of the area"), ".0%"),
        ("hidden_volume_share", _("Hidden lung, fraction of the volume"), ".0%"),
        ("hidden_covered_share", _("Hidden lung that is predicted"), ".1%"),
        ("scan_top_mm", _("Scan range, top (mm)"), ".1f"),
        ("scan_bottom_mm", _("Scan range, bottom (mm)"), ".1f"),
        ("proposed_top_mm", _("Proposed from all scouts, top (mm)"), ".1f"),
        ("proposed_bottom_mm", _("Proposed from all scouts, bottom (mm)"), ".1f"),
        ("ct_top_mm", _("Scanned range, top (mm)"), ".1f"),
        ("ct_bottom_mm", _("Scanned range, bottom (mm)"), ".1f"),
        ("overscan_top_mm", _("Over-scan at the top (mm)"), ".0f"),
        ("overscan_bottom_mm", _("Over-scan at the bottom (mm)"), ".0f"),
        ("effective_diameter_mm", _("Effective diameter (mm)"), ".0f"),
        ("pixel_spacing_mm", _("Pixel spacing (mm)"), ".3f"),
        ("magnification", _("Magnification"), ".2f"),
        ("model", _("Model"), ""),
    )
    rows = [(name, format(measures[key], spec)) for key, name, spec in formats if measures[key] not in (None, "")]
    return rows + [(_("Warning"), warning) for warning in getWarnings(measures)]
