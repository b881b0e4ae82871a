"""The Batch tab, with the study report. The batch runs in a child process."""

import functools
from collections.abc import Callable
from pathlib import Path

import qt
import slicer
from slicer.i18n import tr as _

from wholelung.api import EXPORT_FORMATS, REPORT_FILE, VIEWS, Event
from wholelung.api.studies import (
    BatchOptions,
    BatchRequest,
    CaseEvent,
    JobFinishedEvent,
    export_case,
    format_batch_summary,
    format_export_summary,
)

from ..scene.export import buildExportRequest
from ..scene.input_cases import buildNodeCase
from ..scene.logic import Logic
from ..scene.nodes import getInputVolumes
from ..scene.study import writeBatchTable
from .forms import addListItem, connectClick, getDevice, getLabelMethod, getListValues, getPath, loadForm, persistPath
from .job_view import JobView
from .model_picker import ModelPicker
from .review_box import ReviewBox

_FILE_PATTERNS = "*.nrrd *.nhdr *.nii *.nii.gz *.hdr *.mha *.mhd *.dcm *.zip *.png *.jpg *.jpeg *.tif *.tiff *.bmp"


class BatchTab:
    """The value of each item in the input list is an absolute path, or a node's ID.

    `onFineTune` receives a results directory, and the name of the preset that suits its view.
    """

    def __init__(self, logic: Logic, onFineTune: Callable[[Path, str], None]) -> None:
        self._logic = logic
        self.widget, self.ui = loadForm("BatchTab")
        ui = self.ui
        self.jobView = JobView(ui, self._updateButtons)
        self.modelPicker = ModelPicker(ui, self.jobView.statusLine)
        self.review = ReviewBox(ui, logic, self.jobView, self._updateButtons)
        persistPath(ui.outputDirectory, "ResultsFolder")
        ui.outputDirectory.connect("currentPathChanged(QString)", self._onOutputDirectoryChanged)
        ui.inputList.connect("itemSelectionChanged()", self._updateButtons)
        connectClick(ui.addDirectoryButton, self._addDirectory)
        connectClick(ui.addFilesButton, self._addFiles)
        connectClick(ui.addVolumesButton, self._addVolumes)
        connectClick(ui.removeButton, self._removeSelectedInputs)
        connectClick(ui.startButton, lambda: self.jobView.startJob(self._buildRequest, self._onJobEvent))
        connectClick(ui.reportButton, lambda: self._showReport(inBrowser=False))
        connectClick(ui.browserButton, lambda: self._showReport(inBrowser=True))
        connectClick(ui.trainButton, lambda: onFineTune(self._outputDirectory, self._selectPresetName()))
        exportMenu = qt.QMenu(ui.exportButton)
        for fileFormat, text in zip(EXPORT_FORMATS, (_("DICOM SEG…"), _("NIfTI masks…")), strict=True):
            exportMenu.addAction(text).connect("triggered()", functools.partial(self._browseForExport, fileFormat))
        ui.exportButton.setMenu(exportMenu)
        self._onOutputDirectoryChanged()

    def refresh(self) -> None:
        """Update the controls from the scene and the list of models."""
        self.modelPicker.refresh()
        self.review.refresh()
        self._updateButtons()

    def cleanup(self) -> None:
        """Cancel any running batch."""
        self.jobView.cancelJob()
        self.review.cleanup()

    def releaseNodeId(self, nodeId: str) -> None:
        """Drop a node that has left the scene, before another node gets its ID."""
        self._removeInputs([nodeId])

    def addInput(self, value: str, text: str = "") -> None:
        """List a path, or a node's ID under the name `text`."""
        if value not in getListValues(self.ui.inputList):
            addListItem(self.ui.inputList, text or value, value)
        self.ui.inputsButton.collapsed = False
        self._updateButtons()

    def startExport(self, fileFormat: str, directory: Path, *, overwrite: bool = False) -> None:
        """Run `Logic.export` in the background."""
        request = buildExportRequest(self._logic.scene, self._outputDirectory, directory, fileFormat, overwrite)
        self.jobView.startJob(lambda _jobDirectory: request, self._onExportEvent, needsTorch=False)

    @property
    def _outputDirectory(self) -> Path:
        return Path(getPath(self.ui.outputDirectory) or "")

    def _addDirectory(self) -> None:
        if directory := qt.QFileDialog.getExistingDirectory(self.widget, _("Add a folder")):
            self.addInput(directory)

    def _addFiles(self) -> None:
        filters = f"{_('Images')} ({_FILE_PATTERNS});;{_('All files')} (*)"
        for fileName in qt.QFileDialog.getOpenFileNames(self.widget, _("Add files"), "", filters):
            self.addInput(fileName)

    def _addVolumes(self) -> None:
        for node in getInputVolumes(self._logic.scene):
            self.addInput(node.GetID(), node.GetName())

    def _removeSelectedInputs(self) -> None:
        self._removeInputs([item.data(qt.Qt.UserRole) for item in self.ui.inputList.selectedItems()])

    def _removeInputs(self, values: list[str]) -> None:
        for row, value in reversed(list(enumerate(getListValues(self.ui.inputList)))):
            if value in values:
                self.ui.inputList.takeItem(row)
        self._updateButtons()

    def _updateButtons(self) -> None:
        ui = self.ui
        isIdle = not self.jobView.isRunning
        ui.startButton.enabled = isIdle and ui.inputList.count > 0 and bool(getPath(ui.outputDirectory))
        ui.addVolumesButton.enabled = bool(getInputVolumes(self._logic.scene))
        ui.removeButton.enabled = bool(ui.inputList.selectedItems())
        records = self.review.table.records.values()
        ui.reviewBox.visible = bool(records)
        ui.studyBox.visible = bool(records)
        ui.studyBox.enabled = isIdle
        ui.trainButton.enabled = any(record.modality == "ct" for record in records)
        self.review.updateButtons()

    def _onOutputDirectoryChanged(self, *_arguments: object) -> None:
        self.jobView.statusLine.showMessage("")
        self.review.loadResults(self._outputDirectory if getPath(self.ui.outputDirectory) else None)
        self.ui.inputsButton.collapsed = bool(self.review.table.records) and not self.ui.inputList.count

    def _selectPresetName(self) -> str:
        records = self.review.table.records.values()
        return (
            "lateral" if any(record.modality == "ct" and record.view == "lateral" for record in records) else "default"
        )

    def _buildRequest(self, jobDirectory: Path) -> BatchRequest:
        ui = self.ui
        view = VIEWS[ui.viewCombo.currentIndex]
        inputs = []
        for value in getListValues(ui.inputList):
            node = self._logic.scene.GetNodeByID(value)
            inputs.append(export_case(buildNodeCase(node, view), jobDirectory) if node else value)
        options = BatchOptions(
            model=self.modelPicker.value,
            device=getDevice(ui),
            label_method=getLabelMethod(ui),
            masks=getPath(ui.masksDirectory),
            view=view,
            margin_mm=ui.marginSpin.value,
        )
        self.review.table.setRecords([])
        ui.inputsButton.collapsed = True
        return BatchRequest(inputs, self._outputDirectory, options)

    def _onJobEvent(self, event: Event) -> None:
        if isinstance(event, CaseEvent):
            self.review.addRecord(event.record)
        elif isinstance(event, JobFinishedEvent):
            self.jobView.statusLine.showMessage(format_batch_summary(event.result))
        if not self.jobView.isRunning:
            self.review.loadResults(self._outputDirectory)
            if records := list(self.review.table.records.values()):
                writeBatchTable(self._logic.scene, records)
            self.ui.inputsButton.collapsed = isinstance(event, JobFinishedEvent)

    def _browseForExport(self, fileFormat: str) -> None:
        directoryName = qt.QFileDialog.getExistingDirectory(self.widget, _("Export to a folder outside the results"))
        if not directoryName:
            return
        directory = Path(directoryName)
        question = _("The folder is not empty. Replace earlier exports of these cases?")
        overwrite = any(directory.glob("*")) and slicer.util.confirmYesNoDisplay(question)
        self.startExport(fileFormat, directory, overwrite=overwrite)

    def _onExportEvent(self, event: Event) -> None:
        if isinstance(event, JobFinishedEvent):
            hasFailures = any(case.error for case in event.result)
            self.jobView.statusLine.showMessage(format_export_summary(event.result), isError=hasFailures)
        elif event.total:
            self.jobView.appendToLog(event.message)

    def _showReport(self, *, inBrowser: bool) -> None:
        reportPath = self._outputDirectory / REPORT_FILE
        with self.jobView.statusLine.reportErrors():
            self._logic.report(self._outputDirectory, getPath(self.ui.compareDirectory))
            self.ui.resultsTable.clearSelection()
            self.jobView.statusLine.showMessage(_("Saved as {path}").format(path=reportPath))
            if inBrowser:
                qt.QDesktopServices.openUrl(qt.QUrl.fromLocalFile(str(reportPath)))
