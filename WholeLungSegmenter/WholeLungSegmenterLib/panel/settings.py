"""The panel's settings in the module's parameter node, which is saved with the scene."""

import json
from collections.abc import Sequence
from typing import Any

import qt
import slicer
from slicer.util import VTKObservationMixin

from ..scene.nodes import getOrCreateSingleton
from .model_picker import getModelText

_MODULE_NAME = "WholeLungSegmenter"
# The property that holds a control's value, and the signal that reports a change, by class.
_BINDINGS = {
    "QCheckBox": ("checked", "toggled(bool)"),
    "QSpinBox": ("value", "valueChanged(int)"),
    "QDoubleSpinBox": ("value", "valueChanged(double)"),
    "QComboBox": ("currentData", "currentIndexChanged(int)"),
    "ctkPathLineEdit": ("currentPath", "currentPathChanged(QString)"),
    "qMRMLNodeComboBox": ("currentNodeID", "currentNodeChanged(bool)"),
}


class TabSettings(VTKObservationMixin):
    """Stores the controls `controlNames` of a tab, and restores them in that order when a scene is loaded.

    Only values that differ from the initial ones are stored. Closing a scene leaves the controls as they are.
    """

    def __init__(self, scene: slicer.vtkMRMLScene, tabName: str, ui: Any, controlNames: Sequence[str]) -> None:
        super().__init__()
        self._scene = scene
        self._controls = {f"{tabName}.{name}": getattr(ui, name) for name in controlNames}
        self._initialValues = {key: _getValue(control) for key, control in self._controls.items()}
        self._isRestoring = False
        self._restoreControls()
        for control in self._controls.values():
            control.connect(_BINDINGS[control.className()][1], self._storeControls)
        self.addObserver(scene, scene.EndCloseEvent, self._storeControls)
        self.addObserver(scene, scene.StartImportEvent, self._suspendStoring)
        # The low priority lets the node selectors list the new nodes first.
        self.addObserver(scene, scene.EndImportEvent, self._restoreControls, priority=-100)

    def _suspendStoring(self, *_arguments: object) -> None:
        self._isRestoring = True

    def _getParameterNode(self) -> slicer.vtkMRMLScriptedModuleNode:
        return getOrCreateSingleton(self._scene, "vtkMRMLScriptedModuleNode", _MODULE_NAME)

    def _storeControls(self, *_arguments: object) -> None:
        if self._isRestoring:
            return
        node = self._getParameterNode()
        node.SetModuleName(_MODULE_NAME)
        for key, control in self._controls.items():
            value = _getValue(control)
            if control.className() == "qMRMLNodeComboBox":
                node.SetNodeReferenceID(key, value or None)
            elif value == self._initialValues[key]:
                node.UnsetParameter(key)
            else:
                node.SetParameter(key, json.dumps(value))

    def _restoreControls(self, *_arguments: object) -> None:
        node = self._getParameterNode()
        self._isRestoring = True
        try:
            for key, control in self._controls.items():
                if control.className() != "qMRMLNodeComboBox":
                    text = node.GetParameter(key)
                    _setValue(control, json.loads(text) if text else self._initialValues[key])
                elif referencedNode := node.GetNodeReference(key):
                    control.setCurrentNode(referencedNode)
        finally:
            self._isRestoring = False
        self._storeControls()


def _getValue(control: qt.QWidget) -> Any:
    return getattr(control, _BINDINGS[control.className()][0])


def _setValue(control: qt.QWidget, value: Any) -> None:
    if control.className() != "QComboBox":
        setattr(control, _BINDINGS[control.className()][0], value)
        return
    # A model that is not in this user's list stays selected, so that no other model replaces it unnoticed.
    if control.objectName == "modelCombo" and control.findData(value) < 0:
        control.addItem(getModelText(value), value)
    control.currentIndex = max(control.findData(value), 0)
