"""The user's edits to a result's label and 3D lungs, which stay in use while the image is the same."""

from dataclasses import replace

import numpy as np
import slicer

from wholelung.api import InputError
from wholelung.api.imaging import (
    CaseImages,
    Scan,
    UserMask,
    Volume,
    XRay,
    compute_content_hash,
    label_volume,
    replace_reference,
)

from .display import styleResult
from .i18n import tr as _
from .masks import mergeSegments
from .record import SceneResult, findResult, getResults
from .result_nodes import writeReferenceNodes
from .scans import readScanFromNode
from .scoring import rescoreResult
from .segments import computeSegmentDigest, isEdited, readSideMask
from .volumes import readSlice


def isResultOfScan(result: SceneResult, scan: Scan) -> bool:
    """Return whether the result was computed from these voxels in this position."""
    if not (result.radiographNode and result.hasMeasures):
        return False
    values, grid = (scan.pixels, scan.slab) if isinstance(scan, XRay) else (scan.voxels, scan.grid)
    _pixels, slab = readSlice(result.radiographNode)
    return slab.has_same_bounds(grid) and result.measures["content_hash"] == compute_content_hash(values)


def readCorrection(volumeNode: slicer.vtkMRMLVolumeNode, scan: Scan, view: str) -> UserMask | None:
    """Return the image's label in `view` if the user has edited it, or else its 3D lungs if they have edited those."""
    result = findResult(volumeNode, view)
    if result and isEdited(result.segmentationNode) and isResultOfScan(result, scan):
        _pixels, slab = readSlice(result.radiographNode)
        field = readSideMask(result.segmentationNode, slab) > 0
        if isinstance(scan, XRay):  # Its masks are in its stored orientation.
            stored = scan.orient_as_stored(field.view(np.uint8))
            return UserMask(Volume.from_array(stored, scan.stored_to_lps, is_mask=True))
        return UserMask(Volume(field.view(np.uint8).reshape(slab.shape), slab))
    return readCorrectedLungs(volumeNode, scan)


def readCorrectedLungs(volumeNode: slicer.vtkMRMLVolumeNode, scan: Scan) -> UserMask | None:
    """Return the 3D lungs of the image's result if the user has edited them."""
    frontal = findResult(volumeNode)
    if frontal and isEdited(frontal.lungsNode) and isResultOfScan(frontal, scan):
        return readLungs(frontal)
    return None


def readLungs(frontal: SceneResult) -> UserMask:
    """Return a result's 3D lungs. If the user has added or removed a segment, their union is divided anew."""
    node = frontal.getNode("Lungs")
    segmentIds = sorted(node.GetSegmentation().GetSegmentIDs(), reverse=True)
    labels = mergeSegments(node, segmentIds, frontal.volumeNode)
    if segmentIds == ["right", "left"]:
        return UserMask(labels, has_sides=True)
    return UserMask(replace(labels, voxels=(labels.voxels != 0).view(np.uint8)))


def applyLungEdit(frontal: SceneResult) -> None:
    """Recompute the label and every measure in each view from the 3D lungs as they are now."""
    digest = computeSegmentDigest(frontal.lungsNode)
    # One stroke sends several events, and so does a change of colour or name.
    if digest == frontal.recordNode.GetParameter("LungsDigest"):
        return
    frontal.recordNode.SetParameter("LungsDigest", digest)
    for result in getResults(frontal.scene):
        if result == frontal or (frontal.volumeNode and result.volumeNode is frontal.volumeNode):
            _updateReference(result, frontal)


def _updateReference(result: SceneResult, frontal: SceneResult) -> None:
    computation = result.computation
    try:
        ct = readScanFromNode(result.volumeNode) if result.volumeNode else None
        if not (isinstance(ct, Volume) and isResultOfScan(result, ct)):
            raise InputError(_("The CT has been changed or deleted."))
        if isEdited(frontal.lungsNode) or computation.labelMethod == "own":
            reference = label_volume(ct, user_mask=readLungs(frontal), view=result.view)
        else:
            reference = label_volume(ct, computation.labelMethod, view=result.view)
    except InputError as error:
        message = _("The edited 3D lungs cannot be measured. {cause}").format(cause=error)
        record = replace(replace_reference(computation.record, None), message=message)
    else:
        message = " ".join([*reference.doubts, computation.predictionWarnings]).strip()
        record = replace(replace_reference(computation.record, reference.examination), message=message)
        with result.suspendEditObservers():
            writeReferenceNodes(result, CaseImages.from_result(reference))
        styleResult(result)
    rescoreResult(result, replace(computation, record=record))
