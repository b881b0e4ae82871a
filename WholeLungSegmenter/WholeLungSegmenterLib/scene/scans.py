"""Volume nodes as the core's CTs and radiographs."""

from dataclasses import replace

import numpy as np
import slicer

from wholelung.api import InputError
from wholelung.api.imaging import Scan, Volume, XRay, convert_to_grey

from .nodes import isSingleSlice
from .source_files import readSourceRadiograph
from .volumes import readNodeArray

_COMPARED_PIXEL_COUNT = 50_000


def readScanFromNode(node: slicer.vtkMRMLVolumeNode) -> Scan:
    """Return the CT or radiograph with its transforms applied. A CT's voxels are copied only if they must move.

    Raises:
        InputError: If the node is not a scalar volume with voxels.
    """
    if node is None or not node.IsA("vtkMRMLScalarVolumeNode"):
        raise InputError(f"volumeNode must be a scalar volume, got {node.GetClassName() if node else None}.")
    if node.IsA("vtkMRMLLabelMapVolumeNode"):
        raise InputError("The input is a label map, so its values are not Hounsfield units. Choose a CT.")
    if node.GetImageData() is None or node.GetImageData().GetPointData().GetScalars() is None:
        raise InputError("The volume holds no voxels.")
    voxels, ijkToLps = readNodeArray(node)
    return _readRadiograph(node, voxels, ijkToLps) if isSingleSlice(node) else Volume.from_array(voxels, ijkToLps)


def isAlignedWithNode(xray: XRay, node: slicer.vtkMRMLVolumeNode) -> bool:
    """Return whether the radiograph read from `node` lies where Slicer shows it: neither rescaled nor turned."""
    _pixels, ijkToLps = readNodeArray(node)
    return bool(np.allclose(xray.upright_to_lps, ijkToLps, rtol=1e-3, atol=1e-2))


def _readRadiograph(node: slicer.vtkMRMLVolumeNode, pixels: np.ndarray, ijkToLps: np.ndarray) -> XRay:
    """Read the node as the core reads its file, except for the pixels, spacing or orientation that the user changed."""
    source, geometry = readSourceRadiograph(node)
    if not geometry or geometry.storedShape != pixels.shape[:3]:
        return XRay.from_array(pixels, ijkToLps)
    if source:  # The core has applied the file's padding value and lookup table.
        sourcePixels = source.orient_as_stored(source.pixels)
        if _isPointwiseFunction(convert_to_grey(pixels) if pixels.ndim == 4 else pixels, sourcePixels):
            pixels = sourcePixels

    spacingMm = np.linalg.norm(ijkToLps[:3, :2], axis=0)
    isUserSpacing = not any(np.allclose(spacingMm, loaded, rtol=1e-3) for loaded in geometry.loadedSpacingsMm)
    if not isUserSpacing:
        spacingMm = np.linalg.norm(geometry.storedToLps[:3, :2], axis=0)
    isOrientationAsLoaded = geometry.modality == "xray" and np.all(np.diag(ijkToLps)[:2] >= 0) and ijkToLps[0, 1] == 0
    storedToLps = _replaceSpacing(ijkToLps, spacingMm)
    uprightToLps = storedToLps
    if isOrientationAsLoaded and not np.array_equal(geometry.storedToLps, geometry.uprightToLps):
        storedToLps = _replaceSpacing(geometry.storedToLps, spacingMm)
        uprightToLps = _replaceSpacing(geometry.uprightToLps, spacingMm)
    spacingSource = "header" if isUserSpacing else geometry.spacingSource
    xray = XRay.from_array(
        pixels,
        storedToLps,
        upright_to_lps=uprightToLps,
        has_scale=bool(spacingSource),
        magnification=geometry.magnification,
        spacing_source=spacingSource,
    )
    return replace(xray, source_distance_mm=geometry.sourceDistanceMm, tube_side=geometry.tubeSide)


def _isPointwiseFunction(pixels: np.ndarray, otherPixels: np.ndarray) -> bool:
    """Return whether equal values of `pixels` always have equal values in `otherPixels`, in a sample."""
    stride = max(1, pixels.size // _COMPARED_PIXEL_COUNT)
    values = pixels.reshape(-1)[::stride]
    otherValues = otherPixels.reshape(-1)[::stride]
    _, firstIndices, inverse = np.unique(values, return_index=True, return_inverse=True)
    hasRepeatedValues = len(firstIndices) < len(values) / 2
    return hasRepeatedValues and np.array_equal(otherValues[firstIndices][inverse], otherValues)


def _replaceSpacing(ijkToLps: np.ndarray, spacingMm: np.ndarray) -> np.ndarray:
    matrix = ijkToLps.copy()
    matrix[:3, :2] *= spacingMm / np.linalg.norm(matrix[:3, :2], axis=0)
    return matrix
