"""The module's panel. The Training and Batch tabs need the core's libraries, so they are built when first opened."""

from pathlib import Path
from typing import Any

import qt
import slicer
import vtk
from slicer.i18n import tr as _
from slicer.util import VTKObservationMixin

from ..scene.logic import Logic
from .segment_tab import SegmentTab
from .settings import TabSettings
from .torch_notice import TorchNotice

TRAINING_TAB_INDEX = 1
BATCH_TAB_INDEX = 2
# By tab index: the tab's name in the parameter node, and its controls that are saved with the scene. A control that
# resets another precedes it.
_SAVED_CONTROLS = (
    ("Segment", "volumeSelector ctSelector maskSelector modelCombo lateralBox deviceCombo labelCombo"),
    (
        "Training",
        "sourceCombo dataDirectory presetCombo modelCombo epochsSpin batchSizeSpin learningRateSpin seedSpin "
        "deviceCombo labelCombo masksDirectory xraysDirectory shapesDirectory",
    ),
    ("Batch", "modelCombo viewCombo marginSpin deviceCombo labelCombo masksDirectory"),
)


class Tabs(VTKObservationMixin):
    """Each tab has a `widget`, and the methods `refresh`, `releaseNodeId` and `cleanup`."""

    def __init__(self, logic: Logic, layout: qt.QLayout) -> None:
        super().__init__()
        self._logic = logic
        self.torchNotice = TorchNotice()
        self.tabWidget = qt.QTabWidget()
        self.builtTabs: dict[int, Any] = {}
        self._settings: list[TabSettings] = []
        for title in (_("Segment"), _("Training"), _("Batch")):
            page = qt.QWidget()
            qt.QVBoxLayout(page).setContentsMargins(0, 0, 0, 0)
            self.tabWidget.addTab(page, title)
        layout.addWidget(self.torchNotice.widget)
        layout.addWidget(self.tabWidget)
        self.tabWidget.connect("currentChanged(int)", self.refresh)
        # Loading a scene adds hundreds of nodes, which the timer turns into one refresh.
        self._refreshTimer = qt.QTimer()
        self._refreshTimer.setSingleShot(True)
        self._refreshTimer.connect("timeout()", self.refresh)
        self.addObserver(logic.scene, logic.scene.NodeAddedEvent, self._scheduleRefresh)
        self.addObserver(logic.scene, logic.scene.NodeRemovedEvent, self._onNodeRemoved)
        slicer.app.connect("aboutToQuit()", self.cleanup)
        self.refresh()

    def refresh(self, *_arguments: object) -> None:
        """Build the current tab if necessary, and update it."""
        currentIndex = self.tabWidget.currentIndex
        if currentIndex not in self.builtTabs:
            self.builtTabs[currentIndex] = self._buildTab(currentIndex)
            self.tabWidget.widget(currentIndex).layout().addWidget(self.builtTabs[currentIndex].widget)
            tabName, controlNames = _SAVED_CONTROLS[currentIndex]
            ui = self.builtTabs[currentIndex].ui
            self._settings.append(TabSettings(self._logic.scene, tabName, ui, controlNames.split()))
        # Left visible, the other tabs would impose their size on this one.
        for index, tab in self.builtTabs.items():
            tab.widget.visible = index == currentIndex
        self.builtTabs[currentIndex].refresh()
        self.torchNotice.refresh()

    def cleanup(self) -> None:
        """Stop observing the scene, and cancel any job."""
        self.removeObservers()
        self._refreshTimer.stop()
        for settings in self._settings:
            settings.removeObservers()
        for tab in self.builtTabs.values():
            tab.cleanup()

    @vtk.calldata_type(vtk.VTK_OBJECT)
    def _onNodeRemoved(self, _scene: slicer.vtkMRMLScene, _event: str, node: slicer.vtkMRMLNode) -> None:
        """Slicer reuses node IDs after a scene closes, so no tab may keep one, even while it is not visible."""
        if node.IsA("vtkMRMLDisplayableNode"):
            for tab in self.builtTabs.values():
                tab.releaseNodeId(node.GetID())
        self._scheduleRefresh()

    def _scheduleRefresh(self, *_arguments: object) -> None:
        if self.tabWidget.visible:
            self._refreshTimer.start(0)

    def _fineTune(self, dataDirectory: Path, presetName: str) -> None:
        self.tabWidget.currentIndex = TRAINING_TAB_INDEX
        self.builtTabs[TRAINING_TAB_INDEX].startFineTuning(dataDirectory, presetName)

    def _buildTab(self, index: int) -> Any:
        if index == TRAINING_TAB_INDEX:
            from .training_tab import TrainingTab

            return TrainingTab(self._logic, self.refresh)
        if index == BATCH_TAB_INDEX:
            from .batch_tab import BatchTab

            return BatchTab(self._logic, self._fineTune)
        return SegmentTab(self._logic)
