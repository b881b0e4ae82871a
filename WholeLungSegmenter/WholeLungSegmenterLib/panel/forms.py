"""Loading of the Designer forms, and access to the controls that several tabs have."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
import slicer

from wholelung.api import DEFAULT_MARGIN_MM, DEVICES, LABEL_METHODS, MAX_MARGIN_MM, VIEWS

MODULE_DIRECTORY = Path(__file__).parents[2]
# The value of each item of the combo boxes whose texts are in the forms.
_COMBO_VALUES = {
    "deviceCombo": DEVICES,
    "labelCombo": LABEL_METHODS,
    "sourceCombo": ("directory", "scene"),
    "viewCombo": VIEWS,
}


def loadForm(name: str) -> tuple[qt.QWidget, Any]:
    """Return the form's widget, and an object with each of its controls as an attribute."""
    widget = slicer.util.loadUI(str(MODULE_DIRECTORY / "Resources" / "UI" / f"{name}.ui"))
    ui = slicer.util.childWidgetVariables(widget)
    if hasattr(ui, "marginSpin"):
        ui.marginSpin.maximum = int(MAX_MARGIN_MM)
        ui.marginSpin.value = int(DEFAULT_MARGIN_MM)
    for comboName, values in _COMBO_VALUES.items():
        if hasattr(ui, comboName):
            for index, value in enumerate(values):
                getattr(ui, comboName).setItemData(index, value)
    return widget, ui


def connectClick(button: qt.QAbstractButton, callback: Callable[[], object]) -> None:
    """Call `callback` without arguments on each click."""
    button.connect("clicked()", callback)


def getDevice(ui: Any) -> str:
    """Return the selected device."""
    return str(ui.deviceCombo.currentData)


def getLabelMethod(ui: Any) -> str:
    """Return the selected label method."""
    return str(ui.labelCombo.currentData)


def getPath(pathEdit: qt.QWidget) -> str | None:
    """Return an absolute path, because the worker has another working directory. A pasted path may have quotes."""
    text = pathEdit.currentPath.strip().strip('"')
    return str(Path(text).expanduser().absolute()) if text else None


def persistPath(pathEdit: qt.QWidget, settingName: str) -> None:
    """Keep a path in the application settings."""
    key = f"WholeLungSegmenter/{settingName}"
    pathEdit.currentPath = qt.QSettings().value(key, "")
    pathEdit.connect("currentPathChanged(QString)", lambda path: qt.QSettings().setValue(key, path))


def addListItem(listWidget: qt.QListWidget, text: str, value: str, *, isChecked: bool | None = None) -> None:
    """Append an item that carries `value`. It has a check box unless `isChecked` is None."""
    item = qt.QListWidgetItem(text)
    item.setData(qt.Qt.UserRole, value)
    if isChecked is not None:
        item.setCheckState(qt.Qt.Checked if isChecked else qt.Qt.Unchecked)
    listWidget.addItem(item)


def getListValues(listWidget: qt.QListWidget, checkState: int | None = None) -> list[str]:
    """Return the values of all items, or of those in one check state."""
    items = map(listWidget.item, range(listWidget.count))
    return [item.data(qt.Qt.UserRole) for item in items if checkState in (None, item.checkState())]
