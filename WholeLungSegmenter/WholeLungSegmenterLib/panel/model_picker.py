"""A list of models, with a button that adds a file to it."""

from html import escape
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from ..scene.models import addRecentModel, getRecentModels
from .forms import connectClick
from .status_line import StatusLine


def getModelText(path: str) -> str:
    """Return the text of a model's entry: its file name and its run."""
    return str(Path(*Path(path).parts[-2:]))


class ModelPicker:
    """`fixedEntries` maps the values of the first entries to their texts. Every other value is a model's path."""

    def __init__(self, ui: Any, statusLine: StatusLine, fixedEntries: dict[str, str] | None = None) -> None:
        self._comboBox = ui.modelCombo
        self._statusLine = statusLine
        self._fixedEntries = fixedEntries or {"": _("Bundled model")}
        connectClick(ui.modelBrowseButton, self._browseForModel)
        self.refresh()

    @property
    def value(self) -> str | None:
        return self._comboBox.currentData or None

    def refresh(self) -> None:
        """List the recent models. The selected one stays selected even if its file is gone, so no other replaces it."""
        selectedValue = self.value or ""
        entries = dict(self._fixedEntries)
        for path in (*map(str, getRecentModels()), selectedValue):
            entries.setdefault(path, getModelText(path))
        wasBlocked = self._comboBox.blockSignals(True)
        self._comboBox.clear()
        for index, (value, text) in enumerate(entries.items()):
            self._comboBox.addItem(text, value)
            self._comboBox.setItemData(index, value and f"<p>{escape(value)}</p>", qt.Qt.ToolTipRole)
        self._comboBox.currentIndex = list(entries).index(selectedValue)
        self._comboBox.blockSignals(wasBlocked)

    def addModel(self, path: Path) -> None:
        """List and select a model file, or show why it cannot be loaded."""
        from wholelung.api.imaging import load_predictor

        with self._statusLine.reportErrors():
            load_predictor(path)
            addRecentModel(path)
            self.refresh()
            self._comboBox.currentIndex = self._comboBox.findData(str(path.absolute()))

    def _browseForModel(self) -> None:
        if fileName := qt.QFileDialog.getOpenFileName(self._comboBox, _("Open a model"), "", _("Models") + " (*.pt)"):
            self.addModel(Path(fileName))
