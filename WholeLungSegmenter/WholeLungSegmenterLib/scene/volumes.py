"""Conversion between VTK images and the core's arrays and grids."""

from dataclasses import replace

import numpy as np
import slicer
import vtk
from vtkmodules.util import numpy_support

from wholelung.api.imaging import AIR_HU, Grid, Volume, compute_ijk_to_lps, get_storage_axes

RAS_FROM_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
# A radiograph's nodes are this thick, so that a module that measures a volume gets the area in mm².
_SLICE_THICKNESS_MM = 1.0
_RAY_LENGTH_ATTRIBUTE = "WholeLungSegmenter.RayLengthMm"


def readNodeArray(node: slicer.vtkMRMLVolumeNode, *, isMask: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Return a volume's [k, j, i] array and its 4 x 4 matrix to LPS, with its transforms applied."""
    return readImageArray(getOrientedImage(node), node.GetParentTransformNode(), isMask=isMask)


def readImageArray(
    image: slicer.vtkOrientedImageData, transformNode: slicer.vtkMRMLTransformNode | None = None, *, isMask: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Return an image's [k, j, i] array and its matrix to LPS. Only a non-linear transform copies the voxels."""
    toWorld = vtk.vtkMatrix4x4()
    if transformNode and transformNode.IsTransformToWorldLinear():
        transformNode.GetMatrixTransformToWorld(toWorld)
    elif transformNode:
        image = _warpImage(image, transformNode, isMask)
    ijkToRas = vtk.vtkMatrix4x4()
    image.GetImageToWorldMatrix(ijkToRas)
    ijkToLps = RAS_FROM_LPS @ convertMatrixToArray(toWorld) @ convertMatrixToArray(ijkToRas)
    ijkToLps[:, 3] = ijkToLps @ (*image.GetExtent()[::2], 1)
    values = np.asarray(numpy_support.vtk_to_numpy(image.GetPointData().GetScalars()))
    return values.reshape(*image.GetDimensions()[::-1], *values.shape[1:]), ijkToLps


def readSlice(node: slicer.vtkMRMLScalarVolumeNode) -> tuple[np.ndarray, Grid]:
    """Return the pixels and the slab that `writeSlice` stored, ignoring any transform."""
    volume = Volume.from_array(*readImageArray(getOrientedImage(node)), is_mask=True)
    # Before format 3, the slice itself was as thick as the rays are long.
    rayLengthMm = node.GetAttribute(_RAY_LENGTH_ATTRIBUTE) or node.GetSpacing()[2]
    return volume.voxels.squeeze(), _replaceThickness(volume.grid, float(rayLengthMm))


def writeSlice(
    node: slicer.vtkMRMLScalarVolumeNode, pixels: np.ndarray, slab: Grid, displayRange: tuple[float, float]
) -> None:
    """Store [row, column] or [row, column, channel] pixels. `displayRange` is shown from black to white."""
    image = vtk.vtkImageData()
    writeVoxels(image, pixels.reshape(*slab.shape, *pixels.shape[2:]))
    node.SetAndObserveTransformNodeID(None)
    node.SetAttribute(_RAY_LENGTH_ATTRIBUTE, str(float(slab.spacing_mm[slab.shape.index(1)])))
    node.SetIJKToRASMatrix(buildIjkToRas(flattenSlab(slab)))
    node.SetAndObserveImageData(image)
    node.CreateDefaultDisplayNodes()
    node.GetDisplayNode().SetAutoWindowLevel(False)
    node.GetDisplayNode().SetWindowLevelMinMax(*displayRange)


def writeVoxels(image: vtk.vtkImageData, voxels: np.ndarray) -> None:
    """Store a [row, depth, column] array, with or without channels, in the order that `buildIjkToRas` describes."""
    kji = np.ascontiguousarray(voxels.transpose(*get_storage_axes(voxels.shape[:3]), *range(3, voxels.ndim)))
    image.SetDimensions(*kji.shape[2::-1])
    image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(kji.reshape(-1, *kji.shape[3:]), deep=True))


def flattenSlab(slab: Grid) -> Grid:
    """Return the grid of a radiograph's nodes: the thin slice through the middle of its slab."""
    return _replaceThickness(slab, _SLICE_THICKNESS_MM)


def buildIjkToRas(grid: Grid) -> vtk.vtkMatrix4x4:
    """Return the matrix of an image that `writeVoxels` has filled with an array on `grid`."""
    matrix = vtk.vtkMatrix4x4()
    matrix.DeepCopy((RAS_FROM_LPS @ compute_ijk_to_lps(grid)).ravel())
    return matrix


def convertMatrixToArray(matrix: vtk.vtkMatrix4x4) -> np.ndarray:
    """Return a 4 x 4 array."""
    return np.reshape([matrix.GetElement(*divmod(index, 4)) for index in range(16)], (4, 4))


def _replaceThickness(slab: Grid, thicknessMm: float) -> Grid:
    spacingMm = list(slab.spacing_mm)
    spacingMm[slab.shape.index(1)] = thicknessMm
    return replace(slab, spacing_mm=tuple(spacingMm))


def getOrientedImage(node: slicer.vtkMRMLVolumeNode) -> slicer.vtkOrientedImageData:
    """Return an image that shares the voxels of `node`, and has its geometry without its transforms."""
    ijkToRas = vtk.vtkMatrix4x4()
    node.GetIJKToRASMatrix(ijkToRas)
    image = slicer.vtkOrientedImageData()
    image.ShallowCopy(node.GetImageData())
    image.SetGeometryFromImageToWorldMatrix(ijkToRas)
    return image


def _warpImage(
    image: slicer.vtkOrientedImageData, transformNode: slicer.vtkMRMLTransformNode, isMask: bool
) -> slicer.vtkOrientedImageData:
    """Slicer's DICOM reader corrects gantry tilt and uneven spacing with a non-linear transform."""
    warped = slicer.vtkOrientedImageData()
    warped.DeepCopy(image)
    toWorld = vtk.vtkGeneralTransform()
    transformNode.GetTransformToWorld(toWorld)
    background = [0 if isMask else max(image.GetScalarRange()[0], AIR_HU)] * 4
    slicer.vtkOrientedImageDataResample.TransformOrientedImage(warped, toWorld, False, False, not isMask, background)
    return warped
