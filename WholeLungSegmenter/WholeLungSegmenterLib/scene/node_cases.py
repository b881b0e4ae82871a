"""What identifies a volume node among others, without a CT's voxels being read."""

import functools

import numpy as np
import slicer

from wholelung.api.imaging import InputCase, XRay, compute_short_hash

from .nodes import isSingleSlice
from .scans import readScanFromNode
from .source_files import readIdentity


def getCaseName(node: slicer.vtkMRMLVolumeNode) -> str:
    """Return a pseudonym, because a node's name may be a patient's."""
    storageNode = node.GetStorageNode()
    identity = (node.GetAttribute("DICOM.instanceUIDs"), storageNode and storageNode.GetFileName(), node.GetName())
    return f"node-{compute_short_hash(repr((identity, node.GetOrigin(), node.GetSpacing())))}"


def getCaseOrigin(node: slicer.vtkMRMLVolumeNode) -> str:
    """Return InputCase's `origin`. Node IDs and names are reused, so neither identifies an input alone."""
    return f"{node.GetName()} ({node.GetID()}, {getCaseName(node)})"


def describeNode(node: slicer.vtkMRMLVolumeNode) -> InputCase:
    """Return the case of a node that has voxels, without its signature and its mask.

    Raises:
        InputError: If the node is a single slice that cannot be a radiograph.
    """
    identity = readIdentity(node)
    kind = "ct"
    axialLengthMm = 0.0
    if isSingleSlice(node):
        xray = readScanFromNode(node)
        kind = xray.kind if isinstance(xray, XRay) and xray.is_scout else ""
    else:
        sliceDirection = np.zeros(3)
        node.GetKToRASDirection(sliceDirection)
        sliceCount = node.GetImageData().GetDimensions()[2]
        axialLengthMm = abs(sliceDirection[2]) * node.GetSpacing()[2] * (sliceCount - 1)
    return InputCase(
        name=getCaseName(node),
        origin=getCaseOrigin(node),
        signature="",
        read_scan=functools.partial(readScanFromNode, node),
        kind=kind if identity["study_pseudonym"] or identity["frame_pseudonym"] else "",
        axial_length_mm=axialLengthMm,
        is_in_memory=True,
        **identity,
    )
