"""Which result the views show, and which of its layers."""

import numpy as np
import slicer

from . import layouts
from .nodes import getNodesByClass, getOrCreateSingleton
from .record import SceneResult, findResult, getResults
from .styles import applyRadiographStyle
from .views import fitViewToBounds, getBounds, showSlice

_RADIOGRAPH_ROLES = ("Label", "Prediction", "Agreement", "Hidden", "ScanRange", "ScannedRange", "Caption")
# The slice view and the table view of the first and the second result that is shown.
_VIEW_TAGS = ((layouts.RADIOGRAPH_VIEW, layouts.TABLE_VIEW), (layouts.LATERAL_VIEW, layouts.LATERAL_TABLE_VIEW))
_RESULT_LAYOUTS = (layouts.SEGMENT_LAYOUT, layouts.CASE_LAYOUT, layouts.LATERAL_LAYOUT)
_CAMERA_DISTANCE_MM = 750
_RADIOGRAPH_BORDER_MM = 25
_AXIAL_BORDER_MM = 40
_THICKNESS_COLOUR_NODE_ID = "vtkMRMLColorTableNodeFileViridis.txt"
_THICKNESS_OPACITY = 0.55


def showResult(result: SceneResult) -> None:
    """Show this result, and hide the others. A CT's lateral result is shown beside its frontal one."""
    scene = result.scene
    frontal = (findResult(result.volumeNode) if result.volumeNode else None) or result
    shownResults = [result] if frontal == result else [frontal, result]
    _hideResults(scene, [other for other in getResults(scene) if other not in shownResults])
    hasVolumeViews = bool(frontal.volumeNode and frontal.lungsNode)
    if len(shownResults) > 1:
        layouts.switchLayout(scene, layouts.LATERAL_LAYOUT)
    else:
        layouts.switchLayout(scene, layouts.SEGMENT_LAYOUT if hasVolumeViews else layouts.CASE_LAYOUT)
    for shown, (sliceTag, tableTag) in zip(shownResults, _VIEW_TAGS, strict=False):
        if shown.radiographNode:
            view = showSlice(scene, sliceTag, shown.radiographNode)
            if frontal.lungsNode:  # On a whole-body scan, the lungs would be small.
                fitViewToBounds(view, getBounds(frontal.lungsNode), _RADIOGRAPH_BORDER_MM)
            styleResult(shown)
        tableView = getOrCreateSingleton(scene, "vtkMRMLTableViewNode", tableTag)
        tableView.SetTableNodeID(shown.tableNode.GetID() if shown.tableNode else None)
    if hasVolumeViews:
        _showLungs(frontal.volumeNode, frontal.lungsNode)


def hideResultsOfOtherImages(volumeNode: slicer.vtkMRMLVolumeNode) -> None:
    """Remove other images' results from the views, and return to the user's layout if one of them was shown."""
    scene = volumeNode.GetScene()
    shownResult = findShownResult(scene)
    _hideResults(scene, [result for result in getResults(scene) if result.volumeNode is not volumeNode])
    if shownResult and shownResult.volumeNode is not volumeNode:
        layouts.restoreUserLayout(scene, _RESULT_LAYOUTS)


def findShownResult(scene: slicer.vtkMRMLScene) -> SceneResult | None:
    """Return the result in the main radiograph view."""
    return next((result for result in getResults(scene) if _findViewTag(result) == layouts.RADIOGRAPH_VIEW), None)


def setAgreementVisible(result: SceneResult, isVisible: bool) -> None:
    """Show agreement, missed lung and extra lung in colours, or else the two outlines."""
    result.recordNode.SetParameter("Display", "agreement" if isVisible else "outlines")
    styleResult(result)


def setLayerVisible(result: SceneResult, role: str, isVisible: bool) -> None:
    """Show or hide the layer "Hidden", "Thickness" or "ScanRange"."""
    result.recordNode.SetParameter(f"Shows{role}", "yes" if isVisible else "no")
    styleResult(result)


def styleResult(result: SceneResult) -> None:
    """Apply the style and visibility of each layer in the view that shows the result. Without one, hide the layers."""
    viewTag = _findViewTag(result)
    if not viewTag:
        _setVisibility(result, dict.fromkeys(_RADIOGRAPH_ROLES, False))
        return
    view = getOrCreateSingleton(result.scene, "vtkMRMLSliceNode", viewTag)
    thicknessNode = result.thicknessNode if result.isLayerVisible("Thickness") else None
    for role in _RADIOGRAPH_ROLES:
        if node := result.getNode(role):
            applyRadiographStyle(node, role, view, isThicknessVisible=thicknessNode is not None)
    isAgreementVisible = result.isAgreementVisible and bool(result.getNode("Agreement"))
    visibility = {
        "Label": not isAgreementVisible,
        "Prediction": not isAgreementVisible,
        "Agreement": isAgreementVisible,
        "Hidden": result.isLayerVisible("Hidden") and not isAgreementVisible,
        "ScanRange": result.isLayerVisible("ScanRange"),
        "ScannedRange": result.isLayerVisible("ScanRange"),
        "Caption": True,
    }
    _setVisibility(result, visibility)
    if thicknessNode:
        display = thicknessNode.GetDisplayNode()
        display.SetAndObserveColorNodeID(_THICKNESS_COLOUR_NODE_ID)
        display.SetLowerThreshold(1)
        display.SetApplyThreshold(True)
    composite = getOrCreateSingleton(result.scene, "vtkMRMLSliceCompositeNode", viewTag)
    composite.SetForegroundVolumeID(thicknessNode.GetID() if thicknessNode else None)
    composite.SetForegroundOpacity(_THICKNESS_OPACITY)


def _findViewTag(result: SceneResult) -> str | None:
    for sliceTag, _tableTag in _VIEW_TAGS:
        composite = result.scene.GetSingletonNode(sliceTag, "vtkMRMLSliceCompositeNode")
        if composite and result.radiographNode and composite.GetBackgroundVolumeID() == result.radiographNode.GetID():
            return sliceTag
    return None


def _setVisibility(result: SceneResult, visibility: dict[str, bool]) -> None:
    for role, isVisible in visibility.items():
        if node := result.getNode(role):
            node.SetDisplayVisibility(isVisible)


def _hideResults(scene: slicer.vtkMRMLScene, results: list[SceneResult]) -> None:
    for result in results:
        _setVisibility(result, dict.fromkeys((*_RADIOGRAPH_ROLES, "Lungs", "UserMask", "Title"), False))
        if viewTag := _findViewTag(result):
            composite = scene.GetSingletonNode(viewTag, "vtkMRMLSliceCompositeNode")
            composite.SetBackgroundVolumeID(None)
            composite.SetForegroundVolumeID(None)
        for tableView in getNodesByClass(scene, "vtkMRMLTableViewNode"):
            if result.tableNode and tableView.GetTableNode() is result.tableNode:
                tableView.SetTableNodeID(None)


def _showLungs(ctNode: slicer.vtkMRMLVolumeNode, lungsNode: slicer.vtkMRMLSegmentationNode) -> None:
    scene = ctNode.GetScene()
    axialView = getOrCreateSingleton(scene, "vtkMRMLSliceNode", "Red")
    threeDView = getOrCreateSingleton(scene, "vtkMRMLViewNode", "1")
    views = [*getNodesByClass(scene, "vtkMRMLSliceNode"), threeDView]
    display = lungsNode.GetDisplayNode()
    display.SetViewNodeIDs(
        [view.GetID() for view in views if not view.GetSingletonTag().startswith(layouts.RADIOGRAPH_VIEW)]
    )
    display.SetOpacity2DFill(0.15)
    display.SetVisibility(True)
    # Surface nets smooth while they extract, several times as fast as the default's separate pass.
    lungsNode.GetSegmentation().SetConversionParameter("Conversion method", "1")
    lungsNode.GetSegmentation().SetConversionParameter("SurfaceNets smoothing", "1")
    lungsNode.CreateClosedSurfaceRepresentation()

    # The lungs are drawn in every standard slice view, so none of those may keep another image.
    for composite in getNodesByClass(scene, "vtkMRMLSliceCompositeNode"):
        if composite.GetSingletonTag() in ("Yellow", "Green"):
            composite.SetBackgroundVolumeID(ctNode.GetID())
    getOrCreateSingleton(scene, "vtkMRMLSliceCompositeNode", "Red").SetBackgroundVolumeID(ctNode.GetID())
    bounds = getBounds(lungsNode)
    fitViewToBounds(axialView, bounds, _AXIAL_BORDER_MM, movesSlice=True)
    threeDView.InvokeEvent(threeDView.ResetFocalPointRequestedEvent)  # Moves the 3D view's box around the lungs.
    if camera := scene.GetSingletonNode("1", "vtkMRMLCameraNode"):
        centre = bounds.mean(axis=1)
        camera.SetFocalPoint(*centre)
        camera.SetPosition(*(centre + np.array([0, _CAMERA_DISTANCE_MM, 0])))
        camera.SetViewUp(0, 0, 1)
        camera.ResetClippingRange()
