"""Volume nodes as the cases of a batch or a training run."""

import zlib
from dataclasses import replace

import numpy as np
import slicer

from wholelung.api import InputError
from wholelung.api.imaging import Scan, UserMask, XRay
from wholelung.api.studies import InputCase, build_failed_case

from .corrections import readCorrection
from .node_cases import describeNode, getCaseName, getCaseOrigin
from .scans import readScanFromNode


def buildNodeCase(node: slicer.vtkMRMLVolumeNode, view: str = "frontal") -> InputCase:
    """Return the node's case, with the user's correction as its mask."""
    try:
        scan = readScanFromNode(node)
        correction = readCorrection(node, scan, view)
    except InputError as error:
        return build_failed_case(getCaseName(node), getCaseOrigin(node), str(error))
    return replace(describeNode(node), signature=_computeSignature(scan, correction), loaded_mask=correction)


def _computeSignature(scan: Scan, correction: UserMask | None) -> str:
    if isinstance(scan, XRay):
        parts: list[object] = [_computeChecksum(scan.pixels), scan.slab, scan.has_scale, scan.magnification]
    else:
        parts = [_computeChecksum(scan.voxels), scan.grid]
    if correction:
        parts += [_computeChecksum(correction.volume.voxels), correction.volume.grid]
    return repr(parts)


def _computeChecksum(values: np.ndarray) -> int:
    checksum = 0
    for row in values:
        checksum = zlib.crc32(np.ascontiguousarray(row).data, checksum)
    return checksum
