"""One volume node through the core's pipeline and into the scene."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

import slicer

from wholelung.api import InputError, has_torch
from wholelung.api.imaging import (
    CaseImages,
    ModelSelector,
    Scan,
    UserMask,
    Volume,
    XRay,
    build_case_record,
    label_volume,
    segment_scan,
)

from .corrections import isResultOfScan, readCorrectedLungs, readLungs
from .display import showResult
from .hierarchy import setReferenceVolume
from .masks import readMaskFromNode
from .node_cases import describeNode
from .record import Computation, SceneResult, createResult, findResult
from .result_nodes import writeResult
from .scans import isAlignedWithNode, readScanFromNode
from .segments import isEdited


@dataclass(frozen=True)
class ProcessingOptions:
    """The keyword arguments of `Logic.process`."""

    model: str | Path | None
    device: str
    labelMethod: str
    view: str | None
    marginMm: float
    mask: slicer.vtkMRMLNode | None
    ctNode: slicer.vtkMRMLVolumeNode | None
    requireCt: bool


def processNode(
    volumeNode: slicer.vtkMRMLVolumeNode,
    options: ProcessingOptions,
    blockRendering: Callable[[], AbstractContextManager],
) -> SceneResult:
    """Create or update the node's result, and show it. If the input is refused, the scene is unchanged."""
    scan = readScanFromNode(volumeNode)
    case = describeNode(volumeNode)
    ct = _readCt(options.ctNode) if options.ctNode is not None else None
    frontal = findResult(volumeNode)
    userMask = _readUserMask(volumeNode, options, ct)
    keptRoles = []
    if frontal and _isEditInUse(frontal, "Lungs", scan, options):
        userMask = readLungs(frontal)
        keptRoles.append("Lungs")
    if isinstance(scan, Volume) and ct is None and not has_torch():
        coreResult = label_volume(scan, options.labelMethod, userMask, options.view or "frontal")
    else:
        models = ModelSelector(options.model, options.device, options.view)
        coreResult = segment_scan(
            scan, models, options.labelMethod, userMask, case.patient_pseudonym, ct=ct, require_ct=options.requireCt
        )
    ctNode = options.ctNode if coreResult.scout_reference else None
    record = build_case_record(
        "", coreResult, options.marginMm, case=case, reference_case=ctNode.GetName() if ctNode else ""
    )
    referenceWarnings = coreResult.examination.doubts if coreResult.examination else ()
    computation = Computation(
        record,
        labelMethod=options.labelMethod if keptRoles else record.label_method,
        device=coreResult.device,
        predictionWarnings=" ".join(warning for warning in coreResult.doubts if warning not in referenceWarnings),
    )

    view = record.view if record.modality == "ct" else "frontal"
    # A lateral result is shown beside the frontal one, which holds the 3D lungs.
    lungs = coreResult.lungs.to_volume() if coreResult.lungs and view == "frontal" else None
    if view == "lateral" and not (frontal and isResultOfScan(frontal, scan)):
        processNode(volumeNode, replace(options, model=None, view=None, mask=None), blockRendering)
    result = findResult(volumeNode, view) or createResult(volumeNode.GetScene(), volumeNode, view)
    if _isEditInUse(result, "Label", scan, options):
        keptRoles.append("Label")
    with blockRendering():
        writeResult(result, computation, CaseImages.from_result(coreResult), lungs, keptRoles)
        isSegmentationMask = options.mask and options.mask.IsA("vtkMRMLSegmentationNode")
        result.setNode("UserMask", options.mask if isSegmentationMask else None)
        result.setNode("ReferenceCT", ctNode)
        if isinstance(scan, XRay) and isAlignedWithNode(scan, volumeNode):
            setReferenceVolume(result.predictionNode, volumeNode)
        showResult(result)
    return result


def _readCt(ctNode: slicer.vtkMRMLVolumeNode) -> Scan:
    try:
        return readScanFromNode(ctNode)
    except InputError as error:
        raise InputError(f"ctNode cannot be used. {error}") from error


def _readUserMask(volumeNode: slicer.vtkMRMLVolumeNode, options: ProcessingOptions, ct: Scan | None) -> UserMask | None:
    """A 3D mask belongs to a scout's CT. Without `options.mask`, that CT's corrected 3D lungs take its role."""
    if ct is not None:
        ctNode = options.ctNode
        ctMask = readMaskFromNode(options.mask, ctNode) if options.mask else readCorrectedLungs(ctNode, ct)
        if ctMask and ctMask.is_3d:
            return ctMask
    return readMaskFromNode(options.mask, volumeNode) if options.mask else None


def _isEditInUse(result: SceneResult, role: str, scan: Scan, options: ProcessingOptions) -> bool:
    """An edit stays in use while the image and its label method or CT are the same, unless `mask` is set."""
    if options.mask or not isEdited(result.getNode(role)) or not isResultOfScan(result, scan):
        return False
    computation = result.computation
    if computation.record.modality == "scout":
        return options.ctNode is not None and result.getNode("ReferenceCT") is options.ctNode
    # Edited lungs that could not be measured have left no volume.
    return computation.labelMethod == options.labelMethod and computation.record.lung_volume_ml is not None
