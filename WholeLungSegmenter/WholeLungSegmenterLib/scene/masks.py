"""The user's segmentation, label map or image as the core's UserMask."""

from dataclasses import replace

import numpy as np
import slicer
import vtk

from wholelung.api import InputError
from wholelung.api.imaging import UserMask, Volume, build_user_mask, is_lung_name

from .nodes import isSingleSlice
from .segments import LABELMAP, setReferenceGeometry
from .volumes import getOrientedImage, readImageArray, readNodeArray


def readMaskFromNode(maskNode: slicer.vtkMRMLNode, volumeNode: slicer.vtkMRMLVolumeNode) -> UserMask:
    """Return the mask of the image `volumeNode`, with its transforms applied.

    Raises:
        InputError: If the node is empty, or neither a segmentation nor a volume.
    """
    if maskNode.IsA("vtkMRMLSegmentationNode"):
        segmentation = maskNode.GetSegmentation()
        segmentIds = segmentation.GetSegmentIDs()
        lungIds = [segmentId for segmentId in segmentIds if is_lung_name(segmentation.GetSegment(segmentId).GetName())]
        labels = mergeSegments(maskNode, lungIds or segmentIds, volumeNode)
        if lungIds:
            labels = replace(labels, voxels=(labels.voxels != 0).view(np.uint8))
        if isSingleSlice(volumeNode):  # A segmentation is cropped to its content.
            pixels, ijkToLps = readNodeArray(volumeNode)
            grid = Volume.from_array(pixels[..., 0] if pixels.ndim == 4 else pixels, ijkToLps, is_mask=True).grid
            labels = Volume(labels.resample_nearest(grid), grid)
        return UserMask(labels)
    if not maskNode.IsA("vtkMRMLVolumeNode") or maskNode.GetImageData() is None:
        raise InputError(f"mask must be a segmentation or a volume with voxels, got {maskNode.GetClassName()}.")
    return build_user_mask(*readNodeArray(maskNode, isMask=True))


def mergeSegments(
    node: slicer.vtkMRMLSegmentationNode, segmentIds: list[str], volumeNode: slicer.vtkMRMLVolumeNode
) -> Volume:
    """Return a label map in world coordinates. Surfaces are rasterised on the grid of `volumeNode`."""
    transformNode = node.GetParentTransformNode()
    if not node.GetSegmentation().ContainsRepresentation(LABELMAP):
        node = _rasteriseSurfaces(node, volumeNode)
        transformNode = None
    ids = vtk.vtkStringArray()
    for segmentId in segmentIds:
        ids.InsertNextValue(segmentId)
    image = slicer.vtkOrientedImageData()
    if segmentIds:
        node.GenerateMergedLabelmapForAllSegments(image, slicer.vtkSegmentation.EXTENT_UNION_OF_SEGMENTS, None, ids)
    if image.IsEmpty():
        raise InputError("The segmentation is empty.")
    return Volume.from_array(*readImageArray(image, transformNode), is_mask=True)


def _rasteriseSurfaces(
    node: slicer.vtkMRMLSegmentationNode, volumeNode: slicer.vtkMRMLVolumeNode
) -> slicer.vtkMRMLSegmentationNode:
    """Return a copy with labelmaps in world coordinates, which leaves the user's node unchanged."""
    copy = slicer.vtkMRMLSegmentationNode()
    segmentation = copy.GetSegmentation()
    segmentation.DeepCopy(node.GetSegmentation())
    toWorld = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(node.GetParentTransformNode(), None, toWorld)
    segmentation.ApplyNonLinearTransform(toWorld)
    reference = getOrientedImage(volumeNode)
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(volumeNode.GetParentTransformNode(), None, toWorld)
    slicer.vtkOrientedImageDataResample.TransformOrientedImage(reference, toWorld, True)
    setReferenceGeometry(segmentation, reference)
    segmentation.CreateRepresentation(LABELMAP, True)
    return copy
