"""A row of results.csv, and how a result fills it."""

from dataclasses import dataclass, replace
from typing import Any

from .. import __version__
from ..cases.input_case import InputCase
from ..cases.scout_pairing import compute_scout_group
from ..evaluation.metrics import Metrics, compute_metrics
from ..evaluation.scan_range import ScanRange, find_scan_range, get_superior_range_mm
from ..image.masks import HiddenLung
from ..image.radiograph import Radiograph
from ..image.xray import XRay
from ..options import DEFAULT_MARGIN_MM
from ..pipeline import Result
from ..reference.examination import Examination
from ..reference.scout_label import ScoutReference, find_known_pixels
from .case_images import CaseImages

FORMAT_VERSION = 3
_LUNG_MEASURES = ("lung_volume_ml", "lung_volume_right_ml", "lung_volume_left_ml", "aerated_volume_ml")


@dataclass(frozen=True)
class CaseRecord:
    """One case. docs/formats.md defines the fields, and `record_schema` gives their stored form."""

    case: str
    status: str
    message: str = ""
    modality: str = ""
    view: str = "frontal"
    # Provenance.
    model: str = ""
    label_method: str = ""
    label_version: str = ""
    version: str = __version__
    format_version: int = FORMAT_VERSION
    # Identity.
    content_hash: str = ""
    patient: str = ""
    dicom_study: str = ""
    derived: str = ""
    seen_in: str = ""
    # The scale of a radiograph without a CT.
    pixel_spacing_mm: float | None = None
    spacing_source: str = ""
    magnification: float | None = None
    # The reference.
    effective_diameter_mm: float | None = None
    body_cut: str = ""
    lung_volume_ml: float | None = None
    lung_volume_right_ml: float | None = None
    lung_volume_left_ml: float | None = None
    aerated_volume_ml: float | None = None
    lung_cut_at: str = ""
    hidden_area_share: float | None = None
    hidden_volume_share: float | None = None
    # The prediction.
    confidence: float | None = None
    predicted_volume_ml: float | None = None
    lung_top_mm: float | None = None
    lung_bottom_mm: float | None = None
    margin_mm: float | None = None
    scan_top_mm: float | None = None
    scan_bottom_mm: float | None = None
    overscan_top_mm: float | None = None
    overscan_bottom_mm: float | None = None
    # Their agreement.
    dsc: float | None = None
    dsc_right: float | None = None
    dsc_left: float | None = None
    hd95_mm: float | None = None
    comparable_dsc: float | None = None
    hidden_covered_share: float | None = None
    # A scout and its CT.
    scout_group: str = ""
    proposed_top_mm: float | None = None
    proposed_bottom_mm: float | None = None
    reference_case: str = ""
    tube_side: str = ""
    breath_mismatch_mm: float | None = None
    breath_mismatch_right_mm: float | None = None
    breath_mismatch_left_mm: float | None = None
    ct_top_mm: float | None = None
    ct_bottom_mm: float | None = None
    ct_lung_top_mm: float | None = None
    ct_lung_bottom_mm: float | None = None
    top_error_mm: float | None = None
    bottom_error_mm: float | None = None
    # The user's review.
    review_status: str = ""
    review_reason: str = ""
    corrected: str = ""

    @property
    def is_ok(self) -> bool:
        return self.status == "ok"

    @property
    def has_corrected_reference(self) -> bool:
        """Whether the user has corrected the label or the 3D lungs of a stored case."""
        return self.corrected not in ("", "prediction")

    @property
    def has_scale(self) -> bool:
        """Whether the case's lengths are in millimetres."""
        return self.modality == "ct" or self.margin_mm is not None

    @property
    def remark(self) -> str:
        """The message, preceded by any reason why the case is not counted."""
        failure = "" if self.is_ok else "Failed."
        seen = f"Not counted: the image or its patient is in the model's {self.seen_in} split." if self.seen_in else ""
        return " ".join(filter(None, (failure, seen, self.message)))


def build_case_record(
    case_name: str,
    result: Result,
    margin_mm: float = DEFAULT_MARGIN_MM,
    *,
    case: InputCase | None = None,
    reference_case: str = "",
) -> CaseRecord:
    """Return the row of a result. `case` is its input, and `reference_case` is the name of a scout's CT."""
    columns = _get_metric_columns(result.scores) | _get_scan_range_columns(
        result.scan_range(margin_mm), result.modality
    )
    if result.examination:
        columns |= _get_examination_columns(result.examination)
    elif result.label is not None:
        columns["label_method"] = "own"
    if reference := result.scout_reference:
        columns |= _get_scout_reference_columns(reference) | {"reference_case": reference_case}
        if result.label is reference.label:
            columns |= {"label_method": reference.label_method, "label_version": reference.label_version}
    if isinstance(result.radiograph, XRay) and result.radiograph.has_scale:
        columns["pixel_spacing_mm"] = round(result.radiograph.grid.spacing_mm[1], 6)
        columns["spacing_source"] = result.radiograph.spacing_source
        columns["magnification"] = round(result.radiograph.magnification, 4)
    if case:
        columns |= {
            "patient": case.patient_pseudonym,
            "dicom_study": case.study_pseudonym,
            "derived": "yes" if case.is_derived else "",
            "scout_group": compute_scout_group(case) if case.is_scout else "",
        }
    columns |= _get_hidden_columns(result.hidden)
    if result.prediction:
        columns["confidence"] = _round(result.prediction.confidence, 4)
        columns["predicted_volume_ml"] = _round(result.prediction.volume_ml, 1)
    record = CaseRecord(
        case=case_name,
        status="ok",
        message=" ".join(result.doubts),
        modality=result.modality,
        view=result.radiograph.view,
        model=result.model,
        content_hash=result.content_hash,
        seen_in=result.seen_in,
        **columns,
    )
    return _add_limit_errors(record, result.radiograph)


def rescore_record(
    record: CaseRecord, images: CaseImages, *, is_label_edited: bool = False, is_prediction_edited: bool = False
) -> CaseRecord:
    """Return `record` with the measures of its 2D images recomputed, after one of them or the margin has changed.

    The confidence and the predicted volume are the network's, so an edited prediction has neither.
    """
    columns: dict[str, Any] = {}
    if is_label_edited:
        columns["label_method"] = "own"
    if is_prediction_edited:
        columns |= {"confidence": None, "predicted_volume_ml": None}
    hidden_mask = None
    lung_field = images.label if record.modality == "ct" else images.prediction
    if images.hidden is not None and lung_field is not None:
        hidden = HiddenLung.from_occlusion(lung_field, images.hidden > 0)
        hidden_mask = hidden.mask
        columns["hidden_area_share"] = _round(hidden.area_share, 4)
    metrics = None
    if images.label is not None and images.prediction is not None:
        is_known = None
        if record.ct_top_mm is not None and record.ct_bottom_mm is not None:
            cut_at = record.lung_cut_at.split()
            is_known = find_known_pixels(images.radiograph, images.label, record.ct_top_mm, record.ct_bottom_mm, cut_at)
        metrics = compute_metrics(
            images.label, images.prediction, images.radiograph, record.modality, hidden_mask, is_known
        )
    if images.prediction is not None and record.margin_mm is not None:
        scan_range = find_scan_range(images.prediction, images.radiograph.grid, record.margin_mm)
        columns |= _get_scan_range_columns(scan_range, record.modality) | {"margin_mm": record.margin_mm}
    return _add_limit_errors(replace(record, **columns, **_get_metric_columns(metrics)), images.radiograph)


def replace_reference(record: CaseRecord, examination: Examination | None) -> CaseRecord:
    """Return a CT's `record` with the measures of other 3D lungs, or with none. Its metrics then need rescoring."""
    hidden = examination.hidden if examination else None
    columns = _get_examination_columns(examination) if examination else dict.fromkeys(_LUNG_MEASURES)
    return replace(record, **columns, **_get_hidden_columns(hidden))


def _get_hidden_columns(hidden: HiddenLung | None) -> dict[str, Any]:
    return {
        "hidden_area_share": _round(hidden and hidden.area_share, 4),
        "hidden_volume_share": _round(hidden and hidden.volume_share, 4),
    }


def _get_examination_columns(examination: Examination) -> dict[str, Any]:
    return {
        "label_method": examination.label_method,
        "effective_diameter_mm": _round(examination.body.effective_diameter_mm, 1),
        "body_cut": "yes" if examination.body.is_cut else "no",
        "lung_volume_ml": _round(examination.lung_volume_ml, 1),
        "lung_volume_right_ml": _round(examination.lung_volume_right_ml, 1),
        "lung_volume_left_ml": _round(examination.lung_volume_left_ml, 1),
        "aerated_volume_ml": _round(examination.aerated_volume_ml, 1),
        "label_version": examination.label_version,
        "lung_cut_at": " ".join(examination.cut_at),
    }


def _get_scout_reference_columns(reference: ScoutReference) -> dict[str, Any]:
    return {
        "tube_side": reference.tube_side,
        "breath_mismatch_mm": _round(reference.breath_mismatch_mm, 1),
        "breath_mismatch_right_mm": _round(reference.breath_mismatch_right_mm, 1),
        "breath_mismatch_left_mm": _round(reference.breath_mismatch_left_mm, 1),
        "ct_top_mm": _round(reference.ct_top_mm, 2),
        "ct_bottom_mm": _round(reference.ct_bottom_mm, 2),
        "ct_lung_top_mm": _round(reference.lung_top_mm, 2),
        "ct_lung_bottom_mm": _round(reference.lung_bottom_mm, 2),
        "lung_cut_at": " ".join(reference.cut_at),
    }


def _add_limit_errors(record: CaseRecord, scout: Radiograph) -> CaseRecord:
    """Return a scout's record with the error of each predicted lung limit that the scout and its CT both show."""
    if record.ct_top_mm is None:
        return record
    image_top_mm, image_bottom_mm = get_superior_range_mm(scout.grid.crop_to(scout.find_unpadded_box()))

    def compute_error_mm(predicted_mm: float | None, true_mm: float | None, outward_sign: int) -> float | None:
        if predicted_mm is None or true_mm is None or not image_bottom_mm <= true_mm <= image_top_mm:
            return None
        return _round(outward_sign * predicted_mm - outward_sign * true_mm, 2)

    return replace(
        record,
        top_error_mm=compute_error_mm(record.lung_top_mm, record.ct_lung_top_mm, 1),
        bottom_error_mm=compute_error_mm(record.lung_bottom_mm, record.ct_lung_bottom_mm, -1),
    )


def _get_metric_columns(metrics: Metrics | None) -> dict[str, Any]:
    return {
        "dsc": _round(metrics and metrics.dsc, 6),
        "dsc_right": _round(metrics and metrics.dsc_right, 6),
        "dsc_left": _round(metrics and metrics.dsc_left, 6),
        "hd95_mm": _round(metrics and metrics.hd95_mm, 2),
        "comparable_dsc": _round(metrics and metrics.comparable_dsc, 6),
        "hidden_covered_share": _round(metrics and metrics.hidden_covered_share, 4),
    }


def _get_scan_range_columns(scan_range: ScanRange | None, modality: str) -> dict[str, Any]:
    ct_range = scan_range if modality == "ct" else None
    scout_range = scan_range if modality == "scout" else None
    return {
        "lung_top_mm": _round(scan_range and scan_range.lung_top_mm, 2),
        "lung_bottom_mm": _round(scan_range and scan_range.lung_bottom_mm, 2),
        "margin_mm": _round(scan_range and scan_range.margin_mm, 2),
        "scan_top_mm": _round(scan_range and scan_range.top_mm, 2),
        "scan_bottom_mm": _round(scan_range and scan_range.bottom_mm, 2),
        "overscan_top_mm": _round(ct_range and ct_range.overscan_top_mm, 2),
        "overscan_bottom_mm": _round(ct_range and ct_range.overscan_bottom_mm, 2),
        "proposed_top_mm": _round(scout_range and scout_range.top_mm, 2),
        "proposed_bottom_mm": _round(scout_range and scout_range.bottom_mm, 2),
    }


def _round(value: Any, digits: int) -> float | None:
    return None if value is None else round(float(value), digits)
