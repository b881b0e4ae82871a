"""The Segment tab's view of one image's result. It observes the result's record node, whoever changes that."""

from typing import Any

import vtk
from slicer.i18n import tr as _
from slicer.util import VTKObservationMixin

from wholelung.api import colours

from ..scene.measures import formatHeadline, getWarnings
from ..scene.record import SceneResult
from .forms import connectClick
from .segment_editor import openSegmentEditor
from .status_line import WARNING_STYLE, StatusLine

# Samples of the colour table in which the thickness is shown.
_VIRIDIS_RGB = ((68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37))


class ResultBox(VTKObservationMixin):
    """Shows the frontal result, and the lateral one if the user has asked for it."""

    def __init__(self, ui: Any, statusLine: StatusLine) -> None:
        super().__init__()
        self._ui = ui
        self._statusLine = statusLine
        self._results: list[SceneResult] = []
        self._layerBoxes = {"Hidden": ui.hiddenBox, "Thickness": ui.thicknessBox, "ScanRange": ui.scanRangeBox}
        ui.warningLabel.styleSheet = WARNING_STYLE
        for button in (ui.outlinesButton, ui.agreementButton, *self._layerBoxes.values()):
            connectClick(button, self._applyDisplayOptions)
        connectClick(ui.showButton, self._showResults)
        connectClick(ui.correctButton, self._openSegmentEditor)
        ui.marginSpin.connect("valueChanged(int)", self._setMargin)

    def observeResults(self, results: list[SceneResult]) -> None:
        """Show these results of one image, frontal first, and update whenever they change."""
        self.removeObservers()
        self._results = results
        for result in results:
            self.addObserver(result.recordNode, vtk.vtkCommand.ModifiedEvent, self._updateControls)
            self.addObserver(result.recordNode, result.recordNode.ReferenceRemovedEvent, self._updateControls)
        self._updateControls()

    def _getCurrentResults(self) -> list[SceneResult]:
        """Omit a result that is still being filled, and a lateral one from before the CT changed."""
        results = [result for result in self._results if result.radiographNode and result.hasMeasures]
        return [result for result in results if result.measures["content_hash"] == results[0].measures["content_hash"]]

    def _updateControls(self, *_arguments: object) -> None:
        ui = self._ui
        results = self._getCurrentResults()
        ui.resultBox.visible = bool(results)
        if not results:
            return
        frontal = results[0]
        allMeasures = [result.measures for result in results]
        measures = allMeasures[0]
        ui.dscLabel.text = f"\n{_('Lateral:')} ".join(map(formatHeadline, allMeasures))
        warnings = dict.fromkeys(warning for viewMeasures in allMeasures for warning in getWarnings(viewMeasures))
        ui.warningLabel.text = "\n".join(warnings)
        ui.warningLabel.visible = bool(warnings)
        ui.runLabel.text = _("Model {model} on {device}").format(**measures) if measures["model"] else ""
        ui.correctButton.visible = frontal.segmentationNode is not None
        hasAgreement = frontal.getNode("Agreement") is not None
        ui.outlinesButton.visible = hasAgreement
        ui.agreementButton.visible = hasAgreement
        isAgreementVisible = frontal.isAgreementVisible and hasAgreement
        (ui.agreementButton if isAgreementVisible else ui.outlinesButton).checked = True
        for role, box in self._layerBoxes.items():
            box.enabled = frontal.getNode(role) is not None
            box.checked = frontal.isLayerVisible(role)
        ui.marginSpin.enabled = measures["margin_mm"] is not None
        if ui.marginSpin.enabled:
            wasBlocked = ui.marginSpin.blockSignals(True)
            ui.marginSpin.value = round(measures["margin_mm"])
            ui.marginSpin.blockSignals(wasBlocked)
        ui.legendLabel.text = _formatLegend(frontal, isAgreementVisible)

    def _applyDisplayOptions(self) -> None:
        from ..scene.display import findShownResult, setAgreementVisible, setLayerVisible

        # The controls are read first, because each change to a record node resets them.
        isAgreementVisible = self._ui.agreementButton.checked
        layerVisibility = {role: box.checked for role, box in self._layerBoxes.items()}
        results = self._getCurrentResults()
        if results and findShownResult(results[0].scene) != results[0]:
            self._showResults()
        for result in results:
            setAgreementVisible(result, isAgreementVisible)
            for role, isVisible in layerVisibility.items():
                setLayerVisible(result, role, isVisible)

    def _setMargin(self, marginMm: int) -> None:
        from ..scene.scoring import setMargin

        for result in self._getCurrentResults():
            setMargin(result, marginMm)

    def _showResults(self) -> None:
        from ..scene.display import showResult

        if results := self._getCurrentResults():
            with self._statusLine.reportErrors():
                showResult(results[-1])

    def _openSegmentEditor(self) -> None:
        from ..scene.display import setAgreementVisible

        frontal = self._results[0]
        self._showResults()
        setAgreementVisible(frontal, False)
        openSegmentEditor(frontal.segmentationNode, frontal.radiographNode)
        self._showResults()


def _formatLegend(result: SceneResult, isAgreementVisible: bool) -> str:
    if isAgreementVisible:
        entries = [
            (_("Agreement"), [colours.AGREEMENT_RGB]),
            (_("Missed"), [colours.MISSED_RGB]),
            (_("Extra"), [colours.EXTRA_RGB]),
        ]
    else:
        entriesByRole = {
            "Label": (_("Label (R, L)"), list(colours.LABEL_SIDES_RGB)),
            "Prediction": (_("Prediction (R, L)"), list(colours.PREDICTION_SIDES_RGB)),
            "Hidden": (_("Hidden"), [colours.HIDDEN_RGB]),
        }
        entries = [
            entry for role, entry in entriesByRole.items() if result.getNode(role) and result.isLayerVisible(role)
        ]
    if result.scannedRangeNode and result.isLayerVisible("ScanRange"):
        entries += [(_("Proposed range"), [colours.SCAN_RANGE_RGB]), (_("Scanned range"), [colours.SCANNED_RANGE_RGB])]
    text = " &nbsp; ".join(_formatEntry(name, entryColours) for name, entryColours in entries)
    if result.thicknessNode and result.isLayerVisible("Thickness"):
        display = result.thicknessNode.GetDisplayNode()
        colourBar = "".join(map(_formatSwatch, _VIRIDIS_RGB))
        scale = _("Thickness: {:.0f} {} {:.0f} mm")
        text += "<br>" + scale.format(display.GetWindowLevelMin(), colourBar, display.GetWindowLevelMax())
    return text


def _formatEntry(name: str, entryColours: list[tuple[int, int, int]]) -> str:
    return "&nbsp;".join(["".join(map(_formatSwatch, entryColours)), *name.split()])


def _formatSwatch(colour: tuple[int, int, int]) -> str:
    return f'<span style="color: rgb{colour}">■</span>'
