"""The orientation and field of view of slice views."""

import numpy as np
import slicer

from wholelung.api.imaging import Grid

from .nodes import getOrCreateNode, getOrCreateSingleton
from .volumes import convertMatrixToArray, writeSlice

_FIELD_OF_VIEW_SCALE = 1.05


def showSlice(scene: slicer.vtkMRMLScene, viewTag: str, node: slicer.vtkMRMLVolumeNode) -> slicer.vtkMRMLSliceNode:
    """Show a node that `writeSlice` filled, upright and whole, in one of the module's views, and return that view."""
    view = getOrCreateSingleton(scene, "vtkMRMLSliceNode", viewTag)
    composite = getOrCreateSingleton(scene, "vtkMRMLSliceCompositeNode", viewTag)
    composite.SetDoPropagateVolumeSelection(False)  # Otherwise the next volume to be loaded would take this view.
    composite.SetBackgroundVolumeID(node.GetID())
    rightward = [0.0] * 3
    downward = [0.0] * 3
    node.GetIToRASDirection(rightward)
    node.GetJToRASDirection(downward)
    sliceToRas = np.eye(4)
    sliceToRas[:3, :3] = np.transpose([rightward, np.negative(downward), np.cross(downward, rightward)])
    view.GetSliceToRAS().DeepCopy(sliceToRas.ravel())
    fitViewToBounds(view, getBounds(node), movesSlice=True)
    return view


def showIllustration(scene: slicer.vtkMRMLScene, viewTag: str, role: str, name: str, pixels: np.ndarray) -> None:
    """Show an 8-bit grey or RGB image that has no patient coordinates."""
    node = getOrCreateNode(
        scene, "vtkMRMLVectorVolumeNode" if pixels.ndim == 3 else "vtkMRMLScalarVolumeNode", role, name
    )
    writeSlice(node, pixels, Grid((len(pixels), 1, pixels.shape[1]), (1, 1, 1), (0, 0, 0)), (0, 255))
    showSlice(scene, viewTag, node)


def fitViewToBounds(
    view: slicer.vtkMRMLSliceNode, bounds: np.ndarray, borderMm: float = 0, *, movesSlice: bool = False
) -> None:
    """Centre and zoom a view on RAS bounds of shape [3, 2]. Unless it `movesSlice`, the slice offset is kept."""
    sliceToRas = convertMatrixToArray(view.GetSliceToRAS())[:3]
    widthMm, heightMm, _depthMm = np.ptp(bounds, axis=1) @ np.abs(sliceToRas[:, :3]) + 2 * borderMm
    centre = bounds.mean(axis=1)
    if not movesSlice:
        normal = sliceToRas[:, 2]
        centre -= normal * (normal @ (centre - sliceToRas[:, 3]))
    columnCount, rowCount, _sliceCount = view.GetDimensions()
    pixelMm = _FIELD_OF_VIEW_SCALE * max(widthMm / columnCount, heightMm / rowCount)
    view.SetFieldOfView(pixelMm * columnCount, pixelMm * rowCount, view.GetFieldOfView()[2])
    view.SetXYZOrigin(0, 0, 0)
    view.JumpSliceByCentering(*centre)
    view.UpdateMatrices()


def getBounds(node: slicer.vtkMRMLDisplayableNode) -> np.ndarray:
    """Return the node's RAS bounds, shape [3, 2]."""
    bounds = [0.0] * 6
    node.GetRASBounds(bounds)
    return np.reshape(bounds, (3, 2))
