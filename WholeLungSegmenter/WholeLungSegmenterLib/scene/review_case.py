"""The open case of a results directory. One result serves every case in turn, so the scene does not grow."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import slicer
import vtk

from wholelung.api import InputError
from wholelung.api.imaging import CaseRecord, Grid, Volume, get_storage_axes
from wholelung.api.studies import find_source_case, is_source_scan, read_case_images, read_case_lungs, read_case_record

from .display import showResult, styleResult
from .i18n import tr as _
from .nodes import createNode, getInputVolumes, getNodesByClass, getOrCreateSingleton, isSingleSlice
from .record import Computation, SceneResult, createResult, getResults
from .result_nodes import renameResultNodes, writeReferenceNodes, writeResult
from .scans import readScanFromNode
from .segments import isEdited, setReferenceGeometry
from .styles import applyRadiographStyle
from .views import getBounds
from .volumes import buildIjkToRas, writeVoxels

_LUNG_WINDOW_LEVEL_HU = (1600, -600)
_CT_ROLES = ("CT", "Title")


def findOpenCase(scene: slicer.vtkMRMLScene) -> SceneResult | None:
    """Return the result that shows a batch's case, if there is one."""
    return next((result for result in getResults(scene) if result.batchCase), None)


def loadCase(scene: slicer.vtkMRMLScene, resultsDirectory: Path, caseName: str, *, withCt: bool = False) -> SceneResult:
    """Load a successful case, and show it. If it cannot be read, the scene is unchanged.

    Args:
        scene: Receives the nodes.
        resultsDirectory: An absolute path.
        caseName: The case.
        withCt: Whether to load its source CT and its 3D lungs too. For a scout, this opens the case of its CT.
    """
    record = read_case_record(resultsDirectory, caseName)
    if withCt and record.reference_case:
        record = read_case_record(resultsDirectory, record.reference_case)
    images = read_case_images(resultsDirectory, record)
    ct = readSourceCt(scene, resultsDirectory, record) if withCt else None
    lungs = read_case_lungs(resultsDirectory, record) if withCt else None

    result = findOpenCase(scene) or createResult(scene, None)
    _removeNodesWithUndoHistory(result)
    result.recordNode.SetParameter("BatchCase", record.case)
    result.recordNode.SetParameter("BatchDirectory", str(resultsDirectory))
    result.recordNode.UnsetParameter("UnsavedRole")
    for node in filter(None, map(result.getNode, _CT_ROLES)):
        scene.RemoveNode(node)
    if ct:
        result.setNode("CT", _createCtNode(scene, record.case, ct))
    writeResult(result, Computation(record, record.label_method), images, lungs)
    renameResultNodes(result)
    showResult(result)
    if ct and lungs:
        _extendEditableRegion(result.getNode("Lungs"), lungs.grid, ct.grid)
        _showTitle(result, record.case)
    return result


def readSourceCt(scene: slicer.vtkMRMLScene, resultsDirectory: Path, record: CaseRecord) -> Volume:
    """Read a case's CT from its source. If that has moved or was no file, a loaded volume with its voxels serves.

    Raises:
        InputError: If the case is no CT, or its source is not found.
    """
    if record.modality != "ct":
        raise InputError(_("{case} is a radiograph without a CT.").format(case=record.case))
    try:
        return find_source_case(resultsDirectory, record).read_ct()
    except InputError:
        for node in getInputVolumes(scene):
            if node.GetImageData() and not isSingleSlice(node) and not node.IsA("vtkMRMLVectorVolumeNode"):
                ct = readScanFromNode(node)
                if isinstance(ct, Volume) and is_source_scan(resultsDirectory, record, ct):
                    return ct
        raise


def createLabelFromPrediction(result: SceneResult) -> None:
    """Give an open case without a label a copy of its prediction to edit. It is saved at the first edit."""
    images = read_case_images(result.batchDirectory, result.computation.record)
    with result.suspendEditObservers():
        writeReferenceNodes(result, replace(images, label=images.prediction))
    styleResult(result)


def _removeNodesWithUndoHistory(result: SceneResult) -> None:
    """Segment Editor's Undo would otherwise restore one case's segments into the next."""
    for editorNode in getNodesByClass(result.scene, "vtkMRMLSegmentEditorNode"):
        node = editorNode.GetSegmentationNode()
        if node and node in (result.segmentationNode, result.lungsNode) and not isEdited(node):
            editorNode.SetAndObserveSourceVolumeNode(None)
            result.scene.RemoveNode(node)


def _createCtNode(scene: slicer.vtkMRMLScene, name: str, ct: Volume) -> slicer.vtkMRMLScalarVolumeNode:
    image = vtk.vtkImageData()
    writeVoxels(image, ct.voxels)
    node = createNode(scene, "vtkMRMLScalarVolumeNode", "Batch CT", _("{case} CT").format(case=name))
    node.SetIJKToRASMatrix(buildIjkToRas(ct.grid))
    node.SetAndObserveImageData(image)
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetAutoWindowLevel(False)
    node.GetDisplayNode().SetWindowLevel(*_LUNG_WINDOW_LEVEL_HU)
    return node


def _extendEditableRegion(node: slicer.vtkMRMLSegmentationNode, lungsGrid: Grid, ctGrid: Grid) -> None:
    """The lungs cover only their bounding box, and missed lung may lie outside it."""
    spacingMm = np.array(lungsGrid.spacing_mm)
    paddingCounts = np.ceil((np.subtract(lungsGrid.origin_mm, ctGrid.origin_mm)) / spacingMm).clip(min=0)
    shape = np.ceil(ctGrid.extent_mm / spacingMm).astype(int) + 1
    grid = Grid(tuple(shape), lungsGrid.spacing_mm, tuple(lungsGrid.origin_mm - paddingCounts * spacingMm))
    image = slicer.vtkOrientedImageData()
    image.SetDimensions(*shape[get_storage_axes(grid.shape)[::-1]])
    image.SetGeometryFromImageToWorldMatrix(buildIjkToRas(grid))
    setReferenceGeometry(node.GetSegmentation(), image)


def _showTitle(result: SceneResult, caseName: str) -> None:
    """Name the case in the 3D view, which has no corner annotation."""
    node = createNode(result.scene, "vtkMRMLMarkupsFiducialNode", "Title", _("{case} title").format(case=caseName))
    result.setNode("Title", node)
    bounds = getBounds(result.lungsNode)
    node.AddControlPoint((bounds[0, 1], bounds[1].mean(), bounds[2, 1]), caseName)
    applyRadiographStyle(node, "Caption", getOrCreateSingleton(result.scene, "vtkMRMLViewNode", "1"))
