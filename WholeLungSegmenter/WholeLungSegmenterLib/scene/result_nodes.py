"""The nodes of a result, which are created the first time and updated afterwards."""

from collections.abc import Collection
from typing import Any

from wholelung.api import colours
from wholelung.api.imaging import CaseImages, Volume

from .hierarchy import moveToFolder, renameFolder, setReferenceVolume
from .i18n import tr as _
from .nodes import ROLE_ATTRIBUTE, createNode
from .record import Computation, SceneResult
from .scoring import rescoreResult, showScores
from .segments import Segment, buildLungSegments, computeSegmentDigest, isEdited, markAsUnedited, writeSegments
from .volumes import writeSlice

# The node class and the end of the node name for each role. Later segmentations are drawn over earlier ones.
_NODE_TYPES = {
    "Radiograph": ("vtkMRMLScalarVolumeNode", _("radiograph")),
    "Hidden": ("vtkMRMLSegmentationNode", _("hidden lung")),
    "Label": ("vtkMRMLSegmentationNode", _("label")),
    "Prediction": ("vtkMRMLSegmentationNode", _("prediction")),
    "Agreement": ("vtkMRMLSegmentationNode", _("agreement")),
    "Lungs": ("vtkMRMLSegmentationNode", _("lungs")),
    "Thickness": ("vtkMRMLScalarVolumeNode", _("lung thickness")),
    "ScanRange": ("vtkMRMLMarkupsROINode", _("scan range")),
    "ScannedRange": ("vtkMRMLMarkupsROINode", _("scanned range")),
    "Measures": ("vtkMRMLTableNode", _("measures")),
    "Caption": ("vtkMRMLMarkupsFiducialNode", _("DSC")),
}
_THICKNESS_DISPLAY_RANGE_MM = (0, 250)


def writeResult(
    result: SceneResult,
    computation: Computation,
    images: CaseImages,
    lungs: Volume | None = None,
    keptRoles: Collection[str] = (),
) -> None:
    """Fill the result's nodes, and remove those that it no longer has. An edited segmentation is never lost.

    Args:
        result: A new or an outdated result.
        computation: Its measures.
        images: Its 2D images.
        lungs: Its 3D side mask.
        keptRoles: "Label" or "Lungs", if the user's edited node stays in use.
    """
    radiograph = images.radiograph
    hasPrediction = images.prediction is not None
    isRolePresent = {
        "Label": images.label is not None,
        "Prediction": hasPrediction,
        "Agreement": hasPrediction and images.label is not None,
        "Hidden": images.hidden is not None,
        "Lungs": lungs is not None,
        "Thickness": images.thickness is not None,
        "ScanRange": hasPrediction,
        "ScannedRange": computation.record.ct_top_mm is not None,
    }
    with result.suspendEditObservers():
        for role, (className, _suffix) in _NODE_TYPES.items():
            if className == "vtkMRMLSegmentationNode" and role not in keptRoles:
                _detachIfEdited(result, role)
            if isRolePresent.get(role, True):
                _getOrCreateNode(result, role)
            elif result.getNode(role):
                result.scene.RemoveNode(result.getNode(role))

        writeSlice(result.radiographNode, radiograph.pixels, radiograph.slab, radiograph.display_range)
        writeReferenceNodes(result, images, keepsLabel="Label" in keptRoles)
        if images.prediction is not None:
            segments = buildLungSegments(images.prediction, _("prediction"), colours.PREDICTION_SIDES_RGB)
            writeSegments(result.predictionNode, segments, radiograph.slab)
            setReferenceVolume(result.predictionNode, result.radiographNode)
        if images.thickness is not None:
            writeSlice(result.thicknessNode, images.thickness, radiograph.slab, _THICKNESS_DISPLAY_RANGE_MM)
        if lungs and "Lungs" not in keptRoles:
            segments = buildLungSegments(lungs.voxels, _("3D"), colours.LABEL_SIDES_RGB)
            writeSegments(result.lungsNode, segments, lungs.grid)
        if lungs and result.volumeNode:
            setReferenceVolume(result.lungsNode, result.volumeNode)
        if lungs:
            result.recordNode.SetParameter("LungsDigest", computeSegmentDigest(result.lungsNode))
    if "Label" in keptRoles:
        rescoreResult(result, computation)
    else:
        showScores(result, computation, computation.record, images)


def writeReferenceNodes(result: SceneResult, images: CaseImages, *, keepsLabel: bool = False) -> None:
    """Fill the label and the hidden lung."""
    slab = images.radiograph.slab
    if images.hidden is not None:
        _detachIfEdited(result, "Hidden")
        segment = Segment("hidden", _("Hidden lung"), images.hidden, colours.HIDDEN_RGB)
        writeSegments(_getOrCreateNode(result, "Hidden"), [segment], slab)
    if images.label is not None and not keepsLabel:
        _detachIfEdited(result, "Label")
        node = _getOrCreateNode(result, "Label")
        writeSegments(node, buildLungSegments(images.label, _("label"), colours.LABEL_SIDES_RGB), slab)
        setReferenceVolume(node, result.radiographNode)


def renameResultNodes(result: SceneResult) -> None:
    """Name the nodes after the batch's case that they now show."""
    for role, (_className, suffix) in _NODE_TYPES.items():
        if node := result.getNode(role):
            node.SetName(_formatName(result, suffix))
    renameFolder(_getNodes(result), _formatName(result, _("results")))


def _getNodes(result: SceneResult) -> list[Any]:
    return list(filter(None, map(result.getNode, _NODE_TYPES)))


def _formatName(result: SceneResult, suffix: str) -> str:
    prefix = result.batchCase or (result.volumeNode.GetName() if result.volumeNode else _("Result"))
    if result.view == "lateral":
        prefix = _("{name} lateral").format(name=prefix)
    return f"{prefix} {suffix}"


def _getOrCreateNode(result: SceneResult, role: str) -> Any:
    if node := result.getNode(role):
        return node
    className, suffix = _NODE_TYPES[role]
    siblingNodes = _getNodes(result)
    node = createNode(result.scene, className, role, _formatName(result, suffix))
    result.setNode(role, node)
    if className == "vtkMRMLSegmentationNode":  # An empty node is unedited.
        markAsUnedited(node)
    moveToFolder(node, siblingNodes, _formatName(result, _("results")), result.volumeNode)
    return node


def _detachIfEdited(result: SceneResult, role: str) -> None:
    """Leave an edited segmentation in the scene, hidden and renamed, as a node of the user's."""
    node = result.getNode(role)
    if isEdited(node):
        node.SetName(result.scene.GenerateUniqueName(_("{name} (edited)").format(name=node.GetName())))
        node.RemoveAttribute(ROLE_ATTRIBUTE)
        node.SetDisplayVisibility(False)
        result.setNode(role, None)
