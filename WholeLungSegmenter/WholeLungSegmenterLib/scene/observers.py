"""The observers that keep results current whether or not the panel is open.

Slicer installs them at start-up, so each imports the core's libraries only once there is a result.
"""

import slicer
import vtk

from .layouts import registerLayouts, restoreUserLayout
from .nodes import ROLE_ATTRIBUTE, getInputVolumes, getNodesByClass, getOrCreateSingleton
from .record import getResults

_EDITABLE_ROLES = ("Label", "Prediction", "Hidden", "Lungs")
# Relative to Slicer's own observers, such as those of the views.
_LOW_PRIORITY = -1
_HIGH_PRIORITY = 1000


def observeScene(scene: slicer.vtkMRMLScene) -> None:
    """Register the layouts that saved scenes need, and install the observers."""
    registerLayouts(scene)
    scene.AddObserver(scene.NodeAddedEvent, _onNodeAdded)
    # Slicer reapplies the layout that it finds when the scene starts to close.
    scene.AddObserver(scene.StartCloseEvent, lambda caller, _event: restoreUserLayout(caller), _HIGH_PRIORITY)
    scene.AddObserver(scene.StartCloseEvent, _removeSegmentations, _HIGH_PRIORITY)
    scene.AddObserver(scene.EndBatchProcessEvent, _resetCameraClipping, _LOW_PRIORITY)
    selectionNode = getOrCreateSingleton(scene, "vtkMRMLSelectionNode", "Singleton")
    selectionNode.AddObserver(vtk.vtkCommand.ModifiedEvent, _onSelectionModified)
    # A scene that is named on Slicer's command line has been loaded already.
    for node in getNodesByClass(scene, "vtkMRMLSegmentationNode"):
        _observeSegmentEdits(node)
    _resetCameraClipping(scene)


@vtk.calldata_type(vtk.VTK_OBJECT)
def _onNodeAdded(_scene: slicer.vtkMRMLScene, _event: str, node: slicer.vtkMRMLNode) -> None:
    _observeSegmentEdits(node)


def _observeSegmentEdits(node: slicer.vtkMRMLNode) -> None:
    if node.GetAttribute(ROLE_ATTRIBUTE) not in _EDITABLE_ROLES:
        return
    events = slicer.vtkSegmentation
    # Segment Editor's Undo and Redo send SegmentModified alone.
    for event in (
        events.SourceRepresentationModified,
        events.SegmentModified,
        events.SegmentAdded,
        events.SegmentRemoved,
    ):
        node.AddObserver(event, _onSegmentsEdited)


def _onSegmentsEdited(node: slicer.vtkMRMLSegmentationNode, _event: str) -> None:
    scene = node.GetScene()
    role = node.GetAttribute(ROLE_ATTRIBUTE)
    if scene is None or not role or scene.IsImporting() or scene.IsClosing():
        return
    for result in getResults(scene):
        if result.getNode(role) is node and result.hasMeasures and not result.isUpdating:
            from .corrections import applyLungEdit
            from .scoring import rescoreResult

            if result.batchCase and role in ("Label", "Lungs"):
                from .review import saveEdit  # It imports the code for batches, which is slow to load.

                saveEdit(result, role)
            else:
                (applyLungEdit if role == "Lungs" else rescoreResult)(result)


def _onSelectionModified(selectionNode: slicer.vtkMRMLSelectionNode, _event: str) -> None:
    """Loading an image makes it the active volume, which Slicer then shows in the standard views."""
    scene = selectionNode.GetScene()
    volumeId = selectionNode.GetActiveVolumeID()
    if scene is None or volumeId == getattr(selectionNode, "lastVolumeId", None):
        return
    selectionNode.lastVolumeId = volumeId
    volumeNode = scene.GetNodeByID(volumeId or "")
    if not scene.IsImporting() and getResults(scene) and volumeNode in getInputVolumes(scene):
        from .display import hideResultsOfOtherImages

        hideResultsOfOtherImages(volumeNode)


def _removeSegmentations(scene: slicer.vtkMRMLScene, _event: str) -> None:
    """Remove the module's segmentations before a closing scene removes its subject hierarchy.

    On each removal, the slice controllers modify the next segmentation, and Slicer logs an error if that has no item.
    """
    for node in getNodesByClass(scene, "vtkMRMLSegmentationNode"):
        if node.GetAttribute(ROLE_ATTRIBUTE):
            scene.RemoveNode(node)


def _resetCameraClipping(scene: slicer.vtkMRMLScene, _event: str = "") -> None:
    """Slicer clips a loaded scene's 3D view before the surfaces are in it, which hides lungs far from the origin."""
    if getResults(scene):
        for camera in getNodesByClass(scene, "vtkMRMLCameraNode"):
            camera.ResetClippingRange()
