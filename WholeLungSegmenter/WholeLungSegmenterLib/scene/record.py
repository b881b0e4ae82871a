"""The hidden node that ties one image's result nodes together and stores its measures with the scene.

Slicer imports this module at start-up, so it imports the core's libraries only once there is a result.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import slicer

from wholelung.api import check_format_version

from .nodes import getNodesByClass

if TYPE_CHECKING:
    from wholelung.api.imaging import CaseRecord

FORMAT_VERSION = 3
_VERSION_ATTRIBUTE = "WholeLungSegmenter.Result"
_SOURCE_NAME = "This scene"


@dataclass(frozen=True)
class Computation:
    """What Apply or a batch computed, before any edit to the label or the prediction.

    Attributes:
        labelMethod: The method that was requested, or "own" for a user's mask. It outlasts edits to the 3D lungs.
        device: The description of the device that ran the model.
        predictionWarnings: The part of the record's message that does not depend on the 3D lungs.
    """

    record: "CaseRecord"
    labelMethod: str
    device: str = ""
    predictionWarnings: str = ""


@dataclass(frozen=True)
class SceneResult:
    """The nodes of one result. Each is None if it was not created or has been deleted."""

    recordNode: slicer.vtkMRMLScriptedModuleNode

    @property
    def scene(self) -> slicer.vtkMRMLScene:
        return self.recordNode.GetScene()

    @property
    def volumeNode(self) -> slicer.vtkMRMLScalarVolumeNode | None:
        """The input."""
        return self.getNode("CT")

    @property
    def radiographNode(self) -> slicer.vtkMRMLScalarVolumeNode | None:
        return self.getNode("Radiograph")

    @property
    def segmentationNode(self) -> slicer.vtkMRMLSegmentationNode | None:
        """The label. It has its own node, because painting a segment erases those that it overlaps."""
        return self.getNode("Label")

    @property
    def predictionNode(self) -> slicer.vtkMRMLSegmentationNode | None:
        return self.getNode("Prediction")

    @property
    def lungsNode(self) -> slicer.vtkMRMLSegmentationNode | None:
        return self.getNode("Lungs")

    @property
    def hiddenNode(self) -> slicer.vtkMRMLSegmentationNode | None:
        return self.getNode("Hidden")

    @property
    def thicknessNode(self) -> slicer.vtkMRMLScalarVolumeNode | None:
        return self.getNode("Thickness")

    @property
    def scanRangeNode(self) -> slicer.vtkMRMLNode | None:
        """A markups ROI."""
        return self.getNode("ScanRange")

    @property
    def scannedRangeNode(self) -> slicer.vtkMRMLNode | None:
        """A markups ROI on a scout, over the range of its CT."""
        return self.getNode("ScannedRange")

    @property
    def tableNode(self) -> slicer.vtkMRMLTableNode | None:
        return self.getNode("Measures")

    @property
    def hasMeasures(self) -> bool:
        """False while a new result is being filled."""
        return bool(self.recordNode.GetParameter("Measures"))

    @property
    def measures(self) -> dict[str, Any]:
        """The columns of results.csv after any edit, with `device`, `corrected` and `prediction_edited`."""
        return self._readParameters()[0]

    @property
    def record(self) -> "CaseRecord":
        """The row after any edit."""
        from wholelung.api.imaging import decode_record

        return decode_record(self.measures, _SOURCE_NAME)

    @property
    def computation(self) -> Computation:
        from wholelung.api.imaging import decode_record

        stored = self._readParameters()[1]
        record = decode_record(stored["row"], _SOURCE_NAME)
        return Computation(record, stored["label_method"], stored["device"], stored["prediction_warnings"])

    @property
    def dsc(self) -> float | None:
        """The DSC after any edit. None without torch or a label."""
        return self.measures["dsc"]

    @property
    def view(self) -> str:
        return str(self.recordNode.GetParameter("View") or "frontal")

    @property
    def batchCase(self) -> str:
        """The name of the batch's case that this result shows, or "" for the result of a volume."""
        return str(self.recordNode.GetParameter("BatchCase"))

    @property
    def batchDirectory(self) -> Path:
        """The results directory of `batchCase`."""
        return Path(self.recordNode.GetParameter("BatchDirectory"))

    @property
    def unsavedRole(self) -> str:
        """The role of a batch case's node whose edit could not be saved, or an empty string."""
        return str(self.recordNode.GetParameter("UnsavedRole"))

    @property
    def isAgreementVisible(self) -> bool:
        return bool(self.recordNode.GetParameter("Display") == "agreement")

    @property
    def isUpdating(self) -> bool:
        return getattr(self.recordNode, "isUpdating", False)

    def isLayerVisible(self, role: str) -> bool:
        """Return whether the user has this layer on. All but the thickness are on at first."""
        return (self.recordNode.GetParameter(f"Shows{role}") or ("no" if role == "Thickness" else "yes")) == "yes"

    def getNode(self, role: str) -> Any:
        """Return the node with this role, or None."""
        return self.recordNode.GetNodeReference(role)

    def setNode(self, role: str, node: slicer.vtkMRMLNode | None) -> None:
        """Give a node this role, or release the node that has it."""
        self.recordNode.SetNodeReferenceID(role, node.GetID() if node else None)

    def writeMeasures(
        self, computation: Computation, record: "CaseRecord", *, isLabelEdited: bool, isPredictionEdited: bool
    ) -> None:
        """Store what was computed, and `record`, which is the same after the user's edits."""
        from wholelung.api.imaging import encode_record

        storedComputation = {
            "row": encode_record(computation.record),
            "label_method": computation.labelMethod,
            "device": computation.device,
            "prediction_warnings": computation.predictionWarnings,
        }
        flags = {"device": computation.device, "corrected": isLabelEdited, "prediction_edited": isPredictionEdited}
        wasModifying = self.recordNode.StartModify()
        self.recordNode.SetAttribute(_VERSION_ATTRIBUTE, str(FORMAT_VERSION))
        self.recordNode.SetParameter("Computation", json.dumps(storedComputation))
        self.recordNode.SetParameter("Measures", json.dumps(encode_record(record) | flags))
        self.recordNode.EndModify(wasModifying)

    @contextmanager
    def suspendEditObservers(self) -> Iterator[None]:
        """Mark changes to the segments as the module's, and not the user's."""
        wasUpdating = self.isUpdating
        self.recordNode.isUpdating = True
        try:
            yield
        finally:
            self.recordNode.isUpdating = wasUpdating

    def _readParameters(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the stored measures and computation, upgraded from any released format version."""
        version = int(self.recordNode.GetAttribute(_VERSION_ATTRIBUTE))
        check_format_version(_SOURCE_NAME, version, FORMAT_VERSION)
        measures = json.loads(self.recordNode.GetParameter("Measures"))
        if version >= 3:
            return measures, json.loads(self.recordNode.GetParameter("Computation"))
        from wholelung.api.imaging import decode_record, encode_record

        measures |= encode_record(decode_record(measures, _SOURCE_NAME)) | {"prediction_edited": False}
        return measures, {**measures, "row": measures, "prediction_warnings": ""}


def getResults(scene: slicer.vtkMRMLScene) -> list[SceneResult]:
    """Return every result in the scene."""
    nodes = getNodesByClass(scene, "vtkMRMLScriptedModuleNode")
    return [SceneResult(node) for node in nodes if node.GetAttribute(_VERSION_ATTRIBUTE)]


def findResult(volumeNode: slicer.vtkMRMLVolumeNode, view: str = "frontal") -> SceneResult | None:
    """Return the result of an input in a view, if it has one."""
    results = getResults(volumeNode.GetScene())
    return next((result for result in results if result.volumeNode is volumeNode and result.view == view), None)


def createResult(
    scene: slicer.vtkMRMLScene, volumeNode: slicer.vtkMRMLVolumeNode | None, view: str = "frontal"
) -> SceneResult:
    """Add an empty result. A batch's case has no `volumeNode`."""
    node = scene.AddNewNodeByClass("vtkMRMLScriptedModuleNode", scene.GenerateUniqueName("WholeLungResult"))
    node.SetAttribute(_VERSION_ATTRIBUTE, str(FORMAT_VERSION))
    node.SetParameter("View", view)
    result = SceneResult(node)
    result.setNode("CT", volumeNode)
    return result
