"""The Segment tab: one image, one button."""

import functools

import slicer
import vtk
from slicer.i18n import tr as _
from slicer.util import VTKObservationMixin

from wholelung.api import SAMPLE_CT

from ..scene.logic import Logic
from ..scene.nodes import ROLE_ATTRIBUTE, getInputVolumes, getNodesByClass, isSingleSlice
from ..scene.record import findResult
from .forms import connectClick, getDevice, getLabelMethod, loadForm
from .model_picker import ModelPicker
from .result_box import ResultBox
from .status_line import StatusLine
from .warm_up_timer import WarmUpTimer


class SegmentTab(VTKObservationMixin):
    """Selects each volume that is loaded, and shows the selected volume's result."""

    def __init__(self, logic: Logic) -> None:
        super().__init__()
        self._logic = logic
        self.widget, self.ui = loadForm("SegmentTab")
        self._statusLine = StatusLine(self.ui.statusLabel)
        self.modelPicker = ModelPicker(self.ui, self._statusLine)
        self._resultBox = ResultBox(self.ui, self._statusLine)
        scene = logic.scene
        self.ui.volumeSelector.setMRMLScene(scene)
        self.ui.volumeSelector.connect("currentNodeChanged(bool)", self._onVolumeChanged)
        self.ui.volumeSelector.connect("nodeActivated(vtkMRMLNode*)", self._onVolumeActivated)
        self.ui.maskSelector.setMRMLScene(scene)
        self.ui.ctSelector.setMRMLScene(scene)
        self.ui.ctSelector.connect("nodeActivated(vtkMRMLNode*)", self._onCtActivated)
        self._isCtChosen = False
        self._warmUpTimer = WarmUpTimer(lambda: getDevice(self.ui))
        connectClick(self.ui.lateralBox, self._updateControls)
        connectClick(self.ui.sampleButton, self._loadSample)
        connectClick(self.ui.applyButton, self._processVolume)
        self.addObserver(scene, scene.NodeAddedEvent, self._onNodeAdded)
        self.addObserver(scene, scene.EndImportEvent, self._selectVisibleVolume)
        self._selectVisibleVolume()

    def refresh(self) -> None:
        """Update the controls from the scene and the list of models."""
        self.modelPicker.refresh()
        self._offerCt()
        self._updateControls()

    def cleanup(self) -> None:
        """Stop observing the scene, and end the warm-up."""
        self._warmUpTimer.stop()
        self.removeObservers()
        self._resultBox.removeObservers()

    def releaseNodeId(self, nodeId: str) -> None:
        """Stop hiding the ID of a node that has left the scene, because another node may get it."""
        self._setHiddenNodeIds([hiddenId for hiddenId in self._getHiddenNodeIds() if hiddenId != nodeId])

    def _selectVisibleVolume(self, *_arguments: object) -> None:
        """Select the volume in the axial view, or else the last one loaded."""
        self._hideResultNodes()
        volumes = getInputVolumes(self._logic.scene)
        composite = self._logic.scene.GetSingletonNode("Red", "vtkMRMLSliceCompositeNode")
        visibleVolumes = [node for node in volumes if composite and node.GetID() == composite.GetBackgroundVolumeID()]
        if volumes:
            self.ui.volumeSelector.setCurrentNode((visibleVolumes or volumes)[-1])
        self._updateControls()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _onNodeAdded(self, scene: slicer.vtkMRMLScene, _event: str, node: slicer.vtkMRMLNode) -> None:
        if scene.IsImporting():
            return
        if node.GetAttribute(ROLE_ATTRIBUTE):
            self._hideResultNodes()
            self._updateControls()
        elif node.IsA("vtkMRMLScalarVolumeNode") and node in getInputVolumes(scene):
            self.ui.volumeSelector.setCurrentNode(node)

    def _offerCt(self) -> None:
        """Show the CT selector for a scout, and select the CT of its study unless the user has made a choice."""
        if self._logic.scene.IsBatchProcessing():  # A scene that is closing has no subject hierarchy.
            return
        ui = self.ui
        volumeNode = ui.volumeSelector.currentNode()
        ctNodes = None
        if volumeNode and isSingleSlice(volumeNode) and len(getInputVolumes(self._logic.scene)) > 1:
            from ..scene.scouts import findCtNodes, isScout

            ctNodes = findCtNodes(volumeNode) if isScout(volumeNode) else None
        ui.ctLabel.visible = ctNodes is not None
        ui.ctSelector.visible = ctNodes is not None
        if ctNodes is None:
            self._preselectCt(None)
        elif not self._isCtChosen and not ui.ctSelector.currentNode():
            result = findResult(volumeNode)
            self._preselectCt((result and result.getNode("ReferenceCT")) or next(iter(ctNodes), None))

    def _preselectCt(self, ctNode: slicer.vtkMRMLVolumeNode | None) -> None:
        """The selector emits nodeActivated for setCurrentNode too, which is not the user's choice."""
        self.ui.ctSelector.setCurrentNode(ctNode)
        self._isCtChosen = False

    def _onCtActivated(self, _ctNode: slicer.vtkMRMLVolumeNode | None) -> None:
        self._isCtChosen = True

    def _hideResultNodes(self) -> None:
        nodes = getNodesByClass(self._logic.scene, "vtkMRMLDisplayableNode")
        self._setHiddenNodeIds([node.GetID() for node in nodes if node.GetAttribute(ROLE_ATTRIBUTE)])

    def _getHiddenNodeIds(self) -> list[str]:
        return list(self.ui.volumeSelector.sortFilterProxyModel().hiddenNodeIDs)

    def _setHiddenNodeIds(self, nodeIds: list[str]) -> None:
        if nodeIds != self._getHiddenNodeIds():
            for selector in (self.ui.volumeSelector, self.ui.ctSelector, self.ui.maskSelector):
                selector.sortFilterProxyModel().hiddenNodeIDs = nodeIds

    def _onVolumeChanged(self, _hasNode: bool) -> None:
        self._statusLine.showMessage("")
        # These belonged to the previous image.
        self.ui.maskSelector.setCurrentNode(None)
        self._preselectCt(None)
        self._offerCt()
        self._updateControls()

    def _onVolumeActivated(self, volumeNode: slicer.vtkMRMLVolumeNode) -> None:
        """The user has picked an image, so the views show its result or none."""
        if not (volumeNode and volumeNode.GetImageData()):  # A loader adds the node before its voxels.
            return
        from ..scene.display import hideResultsOfOtherImages, showResult

        with self._statusLine.reportErrors():
            if result := findResult(volumeNode):
                showResult(result)
            else:
                hideResultsOfOtherImages(volumeNode)
                applicationLogic = slicer.app.applicationLogic()
                applicationLogic.GetSelectionNode().SetActiveVolumeID(volumeNode.GetID())
                applicationLogic.PropagateVolumeSelection()

    def _updateControls(self) -> None:
        ui = self.ui
        volumeNode = ui.volumeSelector.currentNode()
        ui.applyButton.enabled = volumeNode is not None
        ui.lateralBox.visible = not (volumeNode and isSingleSlice(volumeNode))
        views = ("frontal", "lateral") if ui.lateralBox.checked else ("frontal",)
        results = list(filter(None, (findResult(volumeNode, view) for view in views))) if volumeNode else []
        self._resultBox.observeResults(results)

    def _loadSample(self) -> None:
        with self._statusLine.reportErrors():
            node = slicer.util.loadVolume(str(SAMPLE_CT), {"name": _("Sample chest CT")})
            self.ui.volumeSelector.setCurrentNode(node)

    def _processVolume(self) -> None:
        ui = self.ui
        self._warmUpTimer.finish(self._statusLine)
        volumeNode = ui.volumeSelector.currentNode()
        process = functools.partial(self._logic.process, volumeNode, device=getDevice(ui), marginMm=ui.marginSpin.value)
        with self._statusLine.reportErrors():
            mask = ui.maskSelector.currentNode()
            result = process(
                model=self.modelPicker.value,
                labelMethod=getLabelMethod(ui),
                mask=mask,
                ctNode=ui.ctSelector.currentNode(),
                requireCt=False,  # The panel may have offered the CT itself.
            )
            if result.view == "lateral":  # The selected model is a lateral one.
                ui.lateralBox.checked = True
            elif ui.lateralBox.checked and not isSingleSlice(volumeNode):
                process(view="lateral", mask=mask)
        self._updateControls()
