"""The list in which the user reviews the training cases and their split, and unchecks those to exclude."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from wholelung.api import SPLITS
from wholelung.api.studies import DatasetEntry, render_overlay

from ..scene.training import showTrainingImage, showTrainingLayout
from .forms import addListItem, getListValues


class CaseReview:
    """Shows the selected case's radiograph and label in the training view.

    Excluding a case changes the split of others, so a split is shown only while it is the one that training would use.
    """

    def __init__(self, ui: Any, scene: slicer.vtkMRMLScene) -> None:
        self._listWidget = ui.caseList
        self._splitLabel = ui.splitLabel
        self._scene = scene
        self._entries: list[DatasetEntry] = []
        self._displayNames: Mapping[str, str] = {}
        self._warnings: dict[str, str] = {}
        self._warpedCount = 0
        self._isSplitCurrent = False
        self._listWidget.connect("currentRowChanged(int)", self._showCase)
        self._listWidget.connect("itemChanged(QListWidgetItem*)", self.invalidateSplit)
        self._updateTexts()

    @property
    def excludedEntries(self) -> list[DatasetEntry]:
        """The unchecked cases."""
        names = set(getListValues(self._listWidget, qt.Qt.Unchecked))
        return [entry for entry in self._entries if entry.case.name in names]

    def setEntries(self, entries: list[DatasetEntry], displayNames: Mapping[str, str]) -> None:
        """List the cases of a split. An unchecked case stays in the list, unchecked.

        Args:
            entries: The cases that are not excluded.
            displayNames: The scene's name of each case that is a volume node, by case name.
        """
        excludedEntries = self.excludedEntries
        self.clear()
        # A case that was warped onto a lung shape follows its source, and cannot be excluded itself.
        self._warpedCount = sum(bool(entry.case.source_name) for entry in entries)
        self._entries = [entry for entry in entries if not entry.case.source_name] + excludedEntries
        self._displayNames = displayNames
        self._warnings = {entry.case.name: " ".join(entry.case.warnings) for entry in self._entries}
        self._entries.sort(key=self._getDisplayName)
        excludedNames = {entry.case.name for entry in excludedEntries}
        for entry in self._entries:
            addListItem(self._listWidget, "", entry.case.name, isChecked=entry.case.name not in excludedNames)
        self._isSplitCurrent = True
        self._updateTexts()

    def selectFirstCase(self) -> None:
        """Show the first case, and give the list the keyboard."""
        self._listWidget.currentRow = 0
        self._listWidget.setFocus()

    def invalidateSplit(self, *_arguments: object) -> None:
        """Stop showing the split, because the cases or the settings have changed. The ticks are kept."""
        self._isSplitCurrent = False
        self._updateTexts()

    def clear(self) -> None:
        """Empty and hide the list."""
        self._entries = []
        self._listWidget.clear()
        self.invalidateSplit()

    def _getDisplayName(self, entry: DatasetEntry) -> str:
        return self._displayNames.get(entry.case.name, entry.case.name)

    def _updateTexts(self) -> None:
        self._listWidget.visible = bool(self._entries)
        self._splitLabel.visible = bool(self._entries)
        splitCounts: Counter[str] = Counter()
        wasBlocked = self._listWidget.blockSignals(True)
        for row, entry in enumerate(self._entries):
            item = self._listWidget.item(row)
            split = entry.split if self._isSplitCurrent else ""
            role = _("excluded") if item.checkState() == qt.Qt.Unchecked else split
            splitCounts[role] += 1
            name = self._getDisplayName(entry) + (f" ({role})" if role else "")
            item.setText(": ".join(filter(None, (name, self._warnings[entry.case.name]))))
        self._listWidget.blockSignals(wasBlocked)
        if not self._isSplitCurrent:
            self._splitLabel.text = _("The cases or the settings have changed. Review again to see the new split.")
            return
        text = _("Split: {counts}.").format(counts=", ".join(f"{splitCounts[split]} {split}" for split in SPLITS))
        if self._warpedCount:
            text += " " + _("Warped onto lung shapes, for training: {count}.").format(count=self._warpedCount)
        self._splitLabel.text = text

    def _showCase(self, row: int) -> None:
        if 0 <= row < len(self._entries):
            showTrainingLayout(self._scene, withCurves=False)
            showTrainingImage(self._scene, render_overlay(self._entries[row].case.load_images()))
