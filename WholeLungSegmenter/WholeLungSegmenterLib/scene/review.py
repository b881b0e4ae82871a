"""Decisions and corrections, from the console, the panel and Segment Editor into a results directory."""

import logging
from dataclasses import replace
from pathlib import Path

import slicer
import vtk

from wholelung.api import InputError, OutdatedTableError, WholeLungError
from wholelung.api.imaging import CaseRecord, Volume, project_user_mask
from wholelung.api.studies import (
    read_case_images,
    read_case_record,
    reset_correction,
    save_decision,
    save_label_correction,
    save_lungs_correction,
    update_results_table,
)

from .corrections import readLungs
from .display import styleResult
from .i18n import tr as _
from .masks import readMaskFromNode
from .record import Computation, SceneResult
from .result_nodes import writeReferenceNodes
from .review_case import findOpenCase, loadCase
from .scans import readScanFromNode
from .scoring import rescoreResult
from .segments import isEdited, markAsUnedited, readSideMask
from .volumes import readSlice

logger = logging.getLogger(__name__)

# The scene invokes this event, with the case name as its call data, whenever a case's row has changed.
CASE_SAVED_EVENT = vtk.vtkCommand.UserEvent + 7411
# A decision changes these fields of a row, or of the rows in its scout group, and none of its images.
_DECISION_FIELDS = ("review_status", "review_reason", "proposed_top_mm", "proposed_bottom_mm")


def openCase(scene: slicer.vtkMRMLScene, resultsDirectory: Path, caseName: str, *, withCt: bool = False) -> SceneResult:
    """Load a case as `loadCase` does. An edit that still cannot be saved stays in the scene as a node of the user's."""
    retryUnsavedEdit(scene)
    return loadCase(scene, resultsDirectory, caseName, withCt=withCt)


def saveDecision(
    scene: slicer.vtkMRMLScene, resultsDirectory: Path, caseName: str, status: str, reason: str = ""
) -> CaseRecord:
    """Save a decision, and return the case's row. See `save_decision`."""
    return _publishRecord(scene, resultsDirectory, save_decision(resultsDirectory, caseName, status, reason))


def saveLabel(
    scene: slicer.vtkMRMLScene, resultsDirectory: Path, caseName: str, maskNode: slicer.vtkMRMLNode
) -> CaseRecord:
    """Open a case, replace its label with a mask on its radiograph, and return its row."""
    result = openCase(scene, resultsDirectory, caseName)
    images = read_case_images(resultsDirectory, result.computation.record)
    userMask = readMaskFromNode(maskNode, result.radiographNode)
    sideMask = next(mask for mask in (images.label, images.prediction) if mask is not None)
    label = project_user_mask(userMask, sideMask, images.radiograph)
    return _reloadCase(scene, resultsDirectory, save_label_correction(resultsDirectory, caseName, label))


def saveLungs(
    scene: slicer.vtkMRMLScene, resultsDirectory: Path, caseName: str, maskNode: slicer.vtkMRMLNode
) -> CaseRecord:
    """Open a case with its CT, replace its 3D lungs with a mask, and return its row."""
    result = openCase(scene, resultsDirectory, caseName, withCt=True)
    userMask = readMaskFromNode(maskNode, result.volumeNode)
    return _reloadCase(
        scene, resultsDirectory, save_lungs_correction(resultsDirectory, caseName, userMask, _readCt(result))
    )


def resetCorrection(scene: slicer.vtkMRMLScene, resultsDirectory: Path, caseName: str) -> CaseRecord:
    """Restore a case's automatic label and 3D lungs, and return its row."""
    return _reloadCase(scene, resultsDirectory, reset_correction(resultsDirectory, caseName))


def saveEdit(result: SceneResult, role: str) -> None:
    """Save the open case's "Label" or "Lungs" as they are now. If that fails, the result's message gives the cause."""
    node = result.getNode(role)
    # One stroke sends several events, and so does a change of colour or name.
    if not (isEdited(node) or result.unsavedRole):
        return
    directory = result.batchDirectory
    try:
        record = _writeEdit(result, role) if isEdited(node) else result.computation.record
    except WholeLungError as error:
        result.recordNode.SetParameter("UnsavedRole", role)
        rescoreResult(result, warning=_("The correction is not saved. {cause}").format(cause=error))
        return
    markAsUnedited(node)
    result.recordNode.UnsetParameter("UnsavedRole")
    if role == "Lungs":
        with result.suspendEditObservers():
            writeReferenceNodes(result, read_case_images(directory, record))
        styleResult(result)
    rescoreResult(result, Computation(record, record.label_method))
    try:
        _publishRecord(result.scene, directory, record)
    except OutdatedTableError as error:
        logger.warning("%s", error)


def retryUnsavedEdit(scene: slicer.vtkMRMLScene) -> str:
    """Save an edit of the open case that could not be saved earlier. Return the message if it still cannot."""
    result = findOpenCase(scene)
    if not (result and result.unsavedRole and result.getNode(result.unsavedRole)):
        return ""
    saveEdit(result, result.unsavedRole)
    return str(result.measures["message"]) if result.unsavedRole else ""


def _writeEdit(result: SceneResult, role: str) -> CaseRecord:
    directory = result.batchDirectory
    opened = result.computation.record
    stored = read_case_record(directory, result.batchCase)
    # A batch or another Slicer may have replaced the case, even with another image.
    if replace(stored, **{name: getattr(opened, name) for name in _DECISION_FIELDS}) != opened:
        raise InputError(_("{case} has changed on disk since it was opened.").format(case=result.batchCase))
    if role == "Lungs":
        return save_lungs_correction(directory, result.batchCase, readLungs(result), _readCt(result))
    if not result.radiographNode:
        raise InputError(_("The radiograph has been deleted from the scene."))
    _pixels, slab = readSlice(result.radiographNode)
    return save_label_correction(directory, result.batchCase, readSideMask(result.getNode(role), slab))


def _readCt(result: SceneResult) -> Volume | None:
    scan = readScanFromNode(result.volumeNode) if result.volumeNode else None
    return scan if isinstance(scan, Volume) else None


def _reloadCase(scene: slicer.vtkMRMLScene, resultsDirectory: Path, record: CaseRecord) -> CaseRecord:
    result = findOpenCase(scene)
    if result and (result.batchDirectory, result.batchCase) == (resultsDirectory, record.case):
        loadCase(scene, resultsDirectory, record.case, withCt=bool(result.volumeNode))
    return _publishRecord(scene, resultsDirectory, record)


def _publishRecord(scene: slicer.vtkMRMLScene, resultsDirectory: Path, record: CaseRecord) -> CaseRecord:
    scene.InvokeEvent(CASE_SAVED_EVENT, record.case)
    update_results_table(resultsDirectory, record)
    return record
