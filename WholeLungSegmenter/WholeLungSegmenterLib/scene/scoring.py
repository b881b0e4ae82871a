"""The measures and annotations that depend on the label or the prediction, and so follow every edit."""

from dataclasses import replace

import numpy as np

from wholelung.api import check_margin, colours
from wholelung.api.imaging import (
    CaseImages,
    CaseRecord,
    Radiograph,
    combine_scout_ranges,
    find_scan_range,
    rescore_record,
)

from .i18n import tr as _
from .markups import writeCaption, writeRange
from .measures import formatHeadline, formatTableRows
from .record import Computation, SceneResult, getResults
from .segments import Segment, isEdited, readSideMask, writeSegments
from .tables import writeTable
from .volumes import readSlice


def rescoreResult(result: SceneResult, computation: Computation | None = None, *, warning: str = "") -> None:
    """Score the segments as they are now. `computation` replaces the stored one, and `warning` the shown message."""
    if not result.radiographNode:
        return
    computation = computation or result.computation
    record = replace(computation.record, message=warning or computation.record.message)
    pixels, slab = readSlice(result.radiographNode)

    def readMask(role: str) -> np.ndarray | None:
        return readSideMask(result.getNode(role), slab) if result.getNode(role) else None

    # A CT has no lung volume only if its edited 3D lungs cannot be measured, which makes its label obsolete.
    isLabelObsolete = record.modality == "ct" and record.lung_volume_ml is None
    label = None if isLabelObsolete else readMask("Label")
    images = CaseImages(Radiograph(pixels, slab, record.has_scale), label, readMask("Prediction"), readMask("Hidden"))
    isLabelEdited = isEdited(result.segmentationNode)
    isPredictionEdited = isEdited(result.predictionNode)
    record = rescore_record(record, images, is_label_edited=isLabelEdited, is_prediction_edited=isPredictionEdited)
    showScores(result, computation, record, images, isLabelEdited=isLabelEdited, isPredictionEdited=isPredictionEdited)


def setMargin(result: SceneResult, marginMm: float) -> None:
    """Change the scan range's margin. An image without a pixel spacing has none."""
    check_margin(marginMm)
    computation = result.computation
    if computation.record.margin_mm is not None:
        rescoreResult(result, replace(computation, record=replace(computation.record, margin_mm=marginMm)))


def showScores(
    result: SceneResult,
    computation: Computation,
    record: CaseRecord,
    images: CaseImages,
    *,
    isLabelEdited: bool = False,
    isPredictionEdited: bool = False,
) -> None:
    """Store `record`, and fill the agreement colours, the scan range, the table and the caption."""
    radiograph = images.radiograph
    if result.getNode("Agreement"):
        writeSegments(result.getNode("Agreement"), _buildAgreementSegments(images), radiograph.slab)
    otherScouts = _findOtherScouts(result, record)
    if otherScouts:
        record = combine_scout_ranges([record, *(other.record for other in otherScouts)])[0]
    elif result.batchCase and (rangeMm := _getProposedRange(computation.record)):
        record = replace(record, proposed_top_mm=rangeMm[0], proposed_bottom_mm=rangeMm[1])
    _writeRanges(result, record, images)
    isCorrected = isLabelEdited or record.has_corrected_reference or record.label_method != computation.labelMethod
    isPredictionEdited = isPredictionEdited or "prediction" in record.corrected
    result.writeMeasures(computation, record, isLabelEdited=isCorrected, isPredictionEdited=isPredictionEdited)
    measures = result.measures
    if result.tableNode:
        writeTable(result.tableNode, (_("Measure"), _("Value")), formatTableRows(measures))
    if result.getNode("Caption"):
        lungField = images.label if images.prediction is None else images.prediction
        caption = "\n".join(
            filter(None, (record.case, _("NOT SAVED") if result.unsavedRole else formatHeadline(measures)))
        )
        writeCaption(result.getNode("Caption"), caption, lungField, radiograph.slab)
    for other in otherScouts:
        if _getProposedRange(other.record) != _getProposedRange(record):
            rescoreResult(other)


def _findOtherScouts(result: SceneResult, record: CaseRecord) -> list[SceneResult]:
    """Return the results that share a scout's proposed range. A batch's case has its range from the batch."""
    if not record.scout_group or result.batchCase:
        return []
    others = (other for other in getResults(result.scene) if other != result and not other.batchCase)
    others = (other for other in others if other.hasMeasures and other.radiographNode)
    return [other for other in others if other.record.scout_group == record.scout_group]


def _getProposedRange(record: CaseRecord) -> tuple[float, float] | None:
    if record.proposed_top_mm is None or record.proposed_bottom_mm is None:
        return None
    return record.proposed_top_mm, record.proposed_bottom_mm


def _writeRanges(result: SceneResult, record: CaseRecord, images: CaseImages) -> None:
    radiograph = images.radiograph
    if images.prediction is not None and result.scanRangeNode:
        scanRange = find_scan_range(images.prediction, radiograph.grid, record.margin_mm or 0)
        ownRangeMm = (scanRange.top_mm, scanRange.bottom_mm) if scanRange else None
        writeRange(result.scanRangeNode, _getProposedRange(record) or ownRangeMm, radiograph.slab)
    if record.ct_top_mm is not None and record.ct_bottom_mm is not None and result.scannedRangeNode:
        writeRange(result.scannedRangeNode, (record.ct_top_mm, record.ct_bottom_mm), radiograph.slab)


def _buildAgreementSegments(images: CaseImages) -> list[Segment]:
    if images.label is None or images.prediction is None:
        return []
    label = images.label > 0
    prediction = images.prediction > 0
    return [
        Segment("agreement", _("Agreement"), label & prediction, colours.AGREEMENT_RGB),
        Segment("missed", _("Missed"), label & ~prediction, colours.MISSED_RGB),
        Segment("extra", _("Extra"), prediction & ~label, colours.EXTRA_RGB),
    ]
