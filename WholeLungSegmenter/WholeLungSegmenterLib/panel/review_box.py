"""The Batch tab's review loop: the table, and the buttons and keys that decide on and correct its cases."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import qt
import slicer
import vtk
from slicer.i18n import tr as _
from slicer.util import VTKObservationMixin

from wholelung.api import TABLE_FILE, InputError, OutdatedTableError
from wholelung.api.imaging import CaseRecord
from wholelung.api.studies import read_case_record, read_input_registry, read_results

from ..scene.display import setAgreementVisible, showResult
from ..scene.logic import Logic
from ..scene.review import CASE_SAVED_EVENT, retryUnsavedEdit
from ..scene.review_case import createLabelFromPrediction, findOpenCase
from ..scene.review_table import formatRemark, formatReviewSummary
from .forms import connectClick
from .job_view import JobView
from .results_table import ResultsTable
from .segment_editor import openSegmentEditor
from .status_line import WARNING_STYLE

# A resumed batch reports all its finished cases at once, and they are sorted in together.
_ARRANGE_DELAY_MS = 200


class ReviewBox(VTKObservationMixin):
    """`onRecordsChanged` is called when the table has been loaded, or one of its rows has changed."""

    def __init__(self, ui: Any, logic: Logic, jobView: JobView, onRecordsChanged: Callable[[], None]) -> None:
        super().__init__()
        self._ui = ui
        self._logic = logic
        self._jobView = jobView
        self._statusLine = jobView.statusLine
        self._onRecordsChanged = onRecordsChanged
        self._directory = Path()
        self._origins: dict[str, str] = {}
        self.table = ResultsTable(ui, self._openSelectedCase, self._getOrigin)
        self._arrangeTimer = qt.QTimer()
        self._arrangeTimer.setSingleShot(True)
        self._arrangeTimer.connect("timeout()", self._arrangeRows)
        self.addObserver(logic.scene, CASE_SAVED_EVENT, self._onCaseSaved)

        ui.reasonCombo.lineEdit().placeholderText = _("Reason for exclusion")
        ui.reasonCombo.currentIndex = -1
        ui.remarkLabel.styleSheet = WARNING_STYLE
        ui.reasonCombo.lineEdit().connect("returnPressed()", self._excludeCase)
        connectClick(ui.acceptButton, self._acceptCase)
        connectClick(ui.excludeButton, self._excludeCase)
        connectClick(ui.clearDecisionButton, self._clearDecision)
        connectClick(ui.openCtButton, self._openCt)
        connectClick(ui.correctLabelButton, self._correctLabel)
        connectClick(ui.correctLungsButton, self._correctLungs)
        connectClick(ui.resetButton, self._resetCorrection)
        # A button that is disabled ignores its key too.
        for key, callback in {
            "N": lambda: self.table.selectAdjacentCase(1),
            "P": lambda: self.table.selectAdjacentCase(-1),
            "A": ui.acceptButton.click,
            "X": self._focusReason,
            "U": ui.clearDecisionButton.click,
            "O": ui.openCtButton.click,
            "Esc": ui.resultsTable.setFocus,
        }.items():
            shortcut = qt.QShortcut(qt.QKeySequence(key), ui.reviewBox)
            shortcut.context = qt.Qt.WidgetWithChildrenShortcut
            shortcut.autoRepeat = key in "NP"
            shortcut.connect("activated()", lambda callback=callback: callback())

    def loadResults(self, directory: Path | None) -> None:
        """List the cases of a directory, which need not hold results yet."""
        if directory != self._directory:
            self.table.selectCase("")
        self._directory = directory or Path()
        self._origins = {}
        records = []
        if directory and (directory / TABLE_FILE).is_file():
            try:
                records = read_results(directory)
            except InputError as error:
                self._statusLine.showMessage(str(error), isError=True)
        self.table.setRecords(records)
        self._onRecordsChanged()

    def addRecord(self, record: CaseRecord) -> None:
        """Add or replace the row of a case that the running batch has finished."""
        self.table.records[record.case] = record
        if not self._arrangeTimer.isActive():
            self._arrangeTimer.start(_ARRANGE_DELAY_MS)

    def refresh(self) -> None:
        """Save an edit that Segment Editor could not, or else show why."""
        result = findOpenCase(self._logic.scene)
        if result and result.unsavedRole:
            message = retryUnsavedEdit(self._logic.scene)
            self._statusLine.showMessage(message, isError=bool(message))

    def cleanup(self) -> None:
        """Stop observing the scene."""
        self.removeObservers()
        self._arrangeTimer.stop()

    def updateButtons(self) -> None:
        """Enable what can be done with the selected case. A correction needs the lock that a running batch holds."""
        ui = self._ui
        record = self.table.selectedRecord or CaseRecord("", "failed")
        canCorrect = record.is_ok and not self._jobView.isRunning
        ui.acceptButton.enabled = record.is_ok
        ui.excludeButton.enabled = record.is_ok
        ui.reasonCombo.enabled = record.is_ok
        ui.clearDecisionButton.enabled = bool(record.review_status)
        ui.openCtButton.enabled = record.is_ok and (record.modality == "ct" or bool(record.reference_case))
        ui.correctLabelButton.enabled = canCorrect
        ui.correctLungsButton.enabled = canCorrect and record.modality == "ct"
        ui.resetButton.enabled = canCorrect and record.has_corrected_reference
        ui.summaryLabel.text = formatReviewSummary(self.table.records.values())
        ui.remarkLabel.text = formatRemark(record) if record.case else ""
        ui.remarkLabel.visible = bool(ui.remarkLabel.text)

    @property
    def _caseName(self) -> str:
        record = self.table.selectedRecord
        return record.case if record else ""

    def _getOrigin(self, record: CaseRecord) -> str:
        if record.case not in self._origins:
            self._origins = read_input_registry()
        return self._origins.get(record.case, "")

    def _arrangeRows(self) -> None:
        self.table.arrangeRows()
        self._onRecordsChanged()

    @vtk.calldata_type(vtk.VTK_STRING)
    def _onCaseSaved(self, _scene: slicer.vtkMRMLScene, _event: str, caseName: str) -> None:
        if caseName in self.table.records:
            with suppress(InputError):  # The case that was saved is in another directory.
                self._updateRecord(read_case_record(self._directory, caseName))

    def _updateRecord(self, record: CaseRecord) -> None:
        hasNewLungs = record.lung_volume_ml != self.table.records[record.case].lung_volume_ml
        if hasNewLungs and any(scout.reference_case == record.case for scout in self.table.records.values()):
            message = _("Run the batch again to update the labels of the scouts of {case}.")
            self._statusLine.showMessage(message.format(case=record.case))
        self.table.updateRecord(record)
        self._onRecordsChanged()

    def _openSelectedCase(self) -> None:
        self.updateButtons()
        record = self.table.selectedRecord
        if not (record and record.is_ok):
            return
        with self._statusLine.reportErrors(showsWaitCursor=False):
            message = retryUnsavedEdit(self._logic.scene)
            self._logic.openCase(self._directory, record.case)
            if message:
                raise InputError(_('{message} It stays in the scene, named "(edited)".').format(message=message))

    def _acceptCase(self) -> None:
        self._saveDecision(lambda: self._logic.acceptCase(self._directory, self._caseName))

    def _excludeCase(self) -> None:
        if reason := self._ui.reasonCombo.currentText.strip():
            self._saveDecision(lambda: self._logic.excludeCase(self._directory, self._caseName, reason))
        else:
            self._statusLine.showMessage(_("Give a reason for the exclusion, and press Enter."))
            self._focusReason()

    def _clearDecision(self) -> None:
        self._saveDecision(lambda: self._logic.clearDecision(self._directory, self._caseName), advances=False)

    def _focusReason(self) -> None:
        self._ui.reasonCombo.setFocus()
        self._ui.reasonCombo.lineEdit().selectAll()

    def _saveDecision(self, save: Callable[[], object], *, advances: bool = True) -> None:
        """A decision that is not saved leaves its case selected."""
        warning = None
        with self._statusLine.reportErrors(showsWaitCursor=False):
            try:
                save()
                warning = ""
            except OutdatedTableError as error:
                warning = "" if self._jobView.isRunning else str(error)  # A running batch updates the table itself.
        if warning is None:
            return
        self._ui.resultsTable.setFocus()
        if advances and not self.table.selectAdjacentCase(1):
            self._statusLine.showMessage(_("That was the last case in the table."))
        if warning:
            self._statusLine.showMessage(warning, isError=True)

    def _openCt(self) -> None:
        with self._statusLine.reportErrors():
            self.table.selectCase(self._logic.openCase(self._directory, self._caseName, withCt=True).batchCase)
            self.updateButtons()

    def _correctLabel(self) -> None:
        with self._statusLine.reportErrors():
            result = self._logic.openCase(self._directory, self._caseName)
            if not result.segmentationNode:
                createLabelFromPrediction(result)
            setAgreementVisible(result, False)
            openSegmentEditor(result.segmentationNode, result.radiographNode)
            showResult(result)

    def _correctLungs(self) -> None:
        with self._statusLine.reportErrors():
            result = self._logic.openCase(self._directory, self._caseName, withCt=True)
            openSegmentEditor(result.lungsNode, result.volumeNode)
            showResult(result)

    def _resetCorrection(self) -> None:
        with self._statusLine.reportErrors():
            self._logic.resetCorrection(self._directory, self._caseName)
