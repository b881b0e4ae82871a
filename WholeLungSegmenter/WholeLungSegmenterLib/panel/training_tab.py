"""The Training tab. Training runs in a child process."""

from collections.abc import Callable
from pathlib import Path

import qt
from PIL import Image
from slicer.i18n import tr as _

from wholelung.api import LABEL_METHODS, PRESET_NAMES, EpochEvent, Event, check_writable
from wholelung.api.studies import (
    EXAMPLE_IMAGE_NAME,
    InputCase,
    JobFinishedEvent,
    PreprocessingRequest,
    ResumeRequest,
    SplitEvent,
    TrainingConfig,
    TrainingRequest,
    export_case,
    find_unfinished_run,
    get_new_run_directory,
)

from ..scene.input_cases import buildNodeCase
from ..scene.logic import Logic
from ..scene.models import addRecentModel
from ..scene.node_cases import getCaseName
from ..scene.nodes import getInputVolumes, isSingleSlice
from ..scene.scouts import isScout
from ..scene.training import showCurves, showTrainingImage, showTrainingLayout
from .case_review import CaseReview
from .forms import addListItem, connectClick, getDevice, getLabelMethod, getListValues, getPath, loadForm, persistPath
from .job_view import JobView
from .model_picker import ModelPicker

_PRESET_TITLES = {
    "default": _("Default"),
    "lateral": _("Lateral view"),
    "xray": _("X-rays"),
    "scout": _("Frontal scouts"),
    "scout-lateral": _("Lateral scouts"),
    "paper": _("Paper"),
}


class TrainingTab:
    """`onModelTrained` is called once a new model is in the list of recent models."""

    def __init__(self, logic: Logic, onModelTrained: Callable[[], None]) -> None:
        self._scene = logic.scene
        self._onModelTrained = onModelTrained
        self.widget, self.ui = loadForm("TrainingTab")
        ui = self.ui
        self.jobView = JobView(ui, self._updateButtons)
        self.modelPicker = ModelPicker(ui, self.jobView.statusLine, {"": _("Scratch"), "bundled": _("Bundled model")})
        self._review = CaseReview(ui, logic.scene)
        for presetName in PRESET_NAMES:
            ui.presetCombo.addItem(_PRESET_TITLES[presetName], presetName)
        self._runDirectory = Path()
        self._epochs: list[EpochEvent] = []
        persistPath(ui.outputDirectory, "RunsFolder")
        ui.sourceCombo.connect("currentIndexChanged(int)", self._onDataChanged)
        ui.dataDirectory.connect("currentPathChanged(QString)", self._onDataChanged)
        ui.volumeList.connect("itemChanged(QListWidgetItem*)", self._onDataChanged)
        ui.seedSpin.connect("valueChanged(int)", self._review.invalidateSplit)
        ui.labelCombo.connect("currentIndexChanged(int)", self._review.invalidateSplit)
        for pathEdit in (ui.masksDirectory, ui.xraysDirectory, ui.shapesDirectory):
            pathEdit.connect("currentPathChanged(QString)", self._review.invalidateSplit)
        ui.outputDirectory.connect("currentPathChanged(QString)", self._updateButtons)
        ui.presetCombo.connect("currentIndexChanged(int)", self._onPresetChanged)
        ui.modelCombo.connect("currentIndexChanged(int)", self._resetLearningRate)
        connectClick(ui.reviewButton, lambda: self.jobView.startJob(self._buildReviewRequest, self._onReviewEvent))
        connectClick(ui.startButton, lambda: self.jobView.startJob(self._buildTrainingRequest, self._onTrainingEvent))
        connectClick(ui.resumeButton, lambda: self.jobView.startJob(self._buildResumeRequest, self._onRunEvent))
        ui.resumeButton.toolTip = _("Continue the latest unfinished run in the folder, with that run's settings.")
        self._onPresetChanged()

    def refresh(self) -> None:
        """Update the controls from the scene and the list of models."""
        volumeList = self.ui.volumeList
        uncheckedIds = getListValues(volumeList, qt.Qt.Unchecked)
        listedIds = getListValues(volumeList)
        volumeList.clear()
        for node in getInputVolumes(self._scene):
            if not isSingleSlice(node) or (self._usesScouts and isScout(node)):
                addListItem(volumeList, node.GetName(), node.GetID(), isChecked=node.GetID() not in uncheckedIds)
        if self._isSceneTheSource and getListValues(volumeList) != listedIds:
            self._review.invalidateSplit()
        self.modelPicker.refresh()
        self._updateButtons()

    def startFineTuning(self, dataDirectory: Path, presetName: str) -> None:
        """Fine-tune the bundled model on a directory, with the other settings as they are, or say what is missing."""
        ui = self.ui
        if self.jobView.isRunning:
            return
        ui.sourceCombo.currentIndex = 0
        ui.dataDirectory.currentPath = str(dataDirectory)
        ui.masksDirectory.currentPath = ""
        ui.presetCombo.currentIndex = PRESET_NAMES.index(presetName)
        ui.modelCombo.currentIndex = ui.modelCombo.findData("bundled")
        if ui.startButton.enabled:
            ui.startButton.click()
        else:
            self.jobView.statusLine.showMessage(_("Choose a folder for the run, and press Train."))

    def cleanup(self) -> None:
        """Cancel any running job."""
        self.jobView.cancelJob()

    def releaseNodeId(self, nodeId: str) -> None:
        """Drop a node that has left the scene, before another node gets its ID."""
        nodeIds = getListValues(self.ui.volumeList)
        if nodeId in nodeIds:
            self.ui.volumeList.takeItem(nodeIds.index(nodeId))
            if self._isSceneTheSource:
                self._review.clear()

    @property
    def _isSceneTheSource(self) -> bool:
        return bool(self.ui.sourceCombo.currentIndex)

    @property
    def _presetName(self) -> str:
        return str(self.ui.presetCombo.currentData)

    @property
    def _presetView(self) -> str:
        return TrainingConfig(self._presetName).resolve_preset().spec.view

    @property
    def _usesScouts(self) -> bool:
        return TrainingConfig(self._presetName).resolve_preset().spec.projection == "scout"

    @property
    def _outputDirectory(self) -> Path:
        return Path(getPath(self.ui.outputDirectory) or "")

    def _onDataChanged(self, *_arguments: object) -> None:
        self.ui.dataDirectory.visible = not self._isSceneTheSource
        self.ui.volumeList.visible = self._isSceneTheSource
        self._review.clear()
        self._updateButtons()

    def _onPresetChanged(self, *_arguments: object) -> None:
        ui = self.ui
        preset = TrainingConfig(self._presetName).resolve_preset()
        ui.epochsSpin.value = preset.epochs
        ui.batchSizeSpin.value = preset.batch_size
        ui.labelCombo.currentIndex = LABEL_METHODS.index(preset.label_method)
        ui.xraysDirectory.enabled = preset.spec.kind == "xray"
        self._review.invalidateSplit()
        self._resetLearningRate()
        self.refresh()

    def _resetLearningRate(self, *_arguments: object) -> None:
        config = TrainingConfig(self._presetName, start_from=self.modelPicker.value)
        self.ui.learningRateSpin.value = config.resolve_preset().learning_rate

    def _updateButtons(self, *_arguments: object) -> None:
        ui = self.ui
        hasData = bool(
            getListValues(ui.volumeList, qt.Qt.Checked) if self._isSceneTheSource else getPath(ui.dataDirectory)
        )
        canWrite = bool(getPath(ui.outputDirectory)) and not self.jobView.isRunning
        ui.reviewButton.enabled = hasData
        ui.startButton.enabled = canWrite and hasData
        ui.resumeButton.enabled = canWrite and find_unfinished_run(self._outputDirectory) is not None

    def _getConfig(self) -> TrainingConfig:
        ui = self.ui
        xrays = getPath(ui.xraysDirectory) if self._presetName == "xray" else None
        # An unchecked scout or X-ray is no case of the data under other settings.
        isModalityUsed = {"ct": True, "xray": bool(xrays), "scout": self._usesScouts}
        excludedNames = [
            case.name
            for case in (entry.case for entry in self._review.excludedEntries)
            if isModalityUsed[case.modality]
            and (case.modality != "scout" or case.load_images().radiograph.view == self._presetView)
        ]
        return TrainingConfig(
            preset=self._presetName,
            epochs=ui.epochsSpin.value,
            batch_size=ui.batchSizeSpin.value,
            learning_rate=ui.learningRateSpin.value,
            label_method=getLabelMethod(ui),
            seed=ui.seedSpin.value,
            device=getDevice(ui),
            start_from=self.modelPicker.value,
            masks=getPath(ui.masksDirectory),
            exclude=tuple(excludedNames),
            xrays=xrays,
            lung_shapes=getPath(ui.shapesDirectory),
        )

    def _exportData(self, jobDirectory: Path) -> str | list[InputCase]:
        self.jobView.displayNames = {}
        if not self._isSceneTheSource:
            return getPath(self.ui.dataDirectory) or ""
        nodes = list(map(self._scene.GetNodeByID, getListValues(self.ui.volumeList, qt.Qt.Checked)))
        self.jobView.displayNames = {getCaseName(node): node.GetName() for node in nodes}
        return [export_case(buildNodeCase(node, self._presetView), jobDirectory) for node in nodes]

    def _buildReviewRequest(self, jobDirectory: Path) -> PreprocessingRequest:
        return PreprocessingRequest(self._exportData(jobDirectory), self._getConfig())

    def _buildTrainingRequest(self, jobDirectory: Path) -> TrainingRequest:
        check_writable(self._outputDirectory)
        self._runDirectory = get_new_run_directory(self._outputDirectory)
        self._epochs = []
        return TrainingRequest(self._exportData(jobDirectory), self._runDirectory, self._getConfig())

    def _buildResumeRequest(self, _jobDirectory: Path) -> ResumeRequest:
        self._runDirectory = find_unfinished_run(self._outputDirectory) or self._outputDirectory
        self._epochs = []
        return ResumeRequest(self._runDirectory, getDevice(self.ui))

    def _onReviewEvent(self, event: Event) -> None:
        if isinstance(event, JobFinishedEvent):
            self._review.setEntries(event.result, self.jobView.displayNames)
            self._review.selectFirstCase()

    def _onTrainingEvent(self, event: Event) -> None:
        if isinstance(event, SplitEvent):
            self._review.setEntries(event.entries, self.jobView.displayNames)
        self._onRunEvent(event)

    def _onRunEvent(self, event: Event) -> None:
        if isinstance(event, EpochEvent):
            self._showEpoch(event)
        elif isinstance(event, JobFinishedEvent):
            addRecentModel(event.result)
            message = _("Finished. The model is in the model lists: {path}").format(path=event.result)
            self.jobView.statusLine.showMessage(message)
            self._onModelTrained()

    def _showEpoch(self, event: EpochEvent) -> None:
        # The layout changes once, and only while this tab is visible: the user may be working in other views.
        if not self._epochs and self.widget.visible:
            showTrainingLayout(self._scene, withCurves=True)
        self._epochs.append(event)
        showCurves(self._scene, self._epochs)
        examplePath = self._runDirectory / EXAMPLE_IMAGE_NAME
        if examplePath.exists():
            with Image.open(examplePath) as image:
                showTrainingImage(self._scene, image)
