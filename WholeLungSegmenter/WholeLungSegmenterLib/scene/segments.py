"""Conversion between masks and the segments of the module's segmentation nodes."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import slicer

from wholelung.api.imaging import LEFT, RIGHT, Grid, Volume, find_bounding_box, split_at_mediastinum

from .i18n import tr as _
from .volumes import buildIjkToRas, flattenSlab, readImageArray, writeVoxels

Colour = tuple[int, int, int]

LABELMAP = "Binary labelmap"
_WRITTEN_DIGEST_ATTRIBUTE = "WholeLungSegmenter.AsWritten"
_SIDES_BY_SEGMENT_ID = {"right": RIGHT, "left": LEFT}
_LUNG_TERMINOLOGY = (
    "Segmentation category and type - 3D Slicer General Anatomy list~SCT^123037004^Anatomical Structure"
    "~SCT^39607008^Lung~{modifier}~Anatomic codes - DICOM master list~^^~^^"
)


@dataclass(frozen=True, eq=False)
class Segment:
    """`mask` is [row, depth, column] or [row, column]. `modifier` is a terminology code."""

    id: str
    name: str
    mask: np.ndarray
    colour: Colour
    modifier: str = "^^"


def buildLungSegments(sides: np.ndarray, kind: str, sideColours: tuple[Colour, Colour]) -> list[Segment]:
    """Return the right and left lung of a side mask, with `kind` in their names."""
    rightName = _("Right lung ({kind})").format(kind=kind)
    leftName = _("Left lung ({kind})").format(kind=kind)
    return [
        Segment("right", rightName, sides & RIGHT > 0, sideColours[0], "SCT^24028007^Right"),
        Segment("left", leftName, sides & LEFT > 0, sideColours[1], "SCT^7771000^Left"),
    ]


def writeSegments(node: slicer.vtkMRMLSegmentationNode, segments: list[Segment], grid: Grid) -> None:
    """Replace the node's segments with masks on `grid`, which is a 3D grid or a radiograph's slab."""
    ijkToRas = buildIjkToRas(flattenSlab(grid) if 1 in grid.shape else grid)
    node.CreateDefaultDisplayNodes()
    node.SetAndObserveTransformNodeID(None)
    segmentation = node.GetSegmentation()
    wasModifying = node.StartModify()
    segmentation.RemoveAllSegments()
    segmentation.SetSourceRepresentationName(LABELMAP)
    for segment in segments:
        image = slicer.vtkOrientedImageData()
        writeVoxels(image, segment.mask.astype(np.uint8, copy=False).reshape(grid.shape))
        image.SetGeometryFromImageToWorldMatrix(ijkToRas)
        setReferenceGeometry(segmentation, image)
        vtkSegment = slicer.vtkSegment()
        vtkSegment.SetName(segment.name)
        vtkSegment.SetColor(*np.divide(segment.colour, 255))
        vtkSegment.SetTag("TerminologyEntry", _LUNG_TERMINOLOGY.format(modifier=segment.modifier))
        vtkSegment.AddRepresentation(LABELMAP, image)
        segmentation.AddSegment(vtkSegment, segment.id)
    markAsUnedited(node)
    node.EndModify(wasModifying)


def setReferenceGeometry(segmentation: slicer.vtkSegmentation, image: slicer.vtkOrientedImageData) -> None:
    """Make `image`'s grid the one on which the segmentation is edited and rasterised."""
    geometry = slicer.vtkSegmentationConverter.SerializeImageGeometry(image)
    segmentation.SetConversionParameter("Reference image geometry", geometry)


def readSideMask(node: slicer.vtkMRMLSegmentationNode, slab: Grid) -> np.ndarray:
    """Return all segments as a [row, column] side mask. A segment that the user has added gets sides by position."""
    sides = np.zeros(slab.shape, np.uint8).squeeze()
    isAdded = np.zeros(sides.shape, bool)
    for segmentId, volume in _readSegmentVolumes(node):
        mask = volume.resample_nearest(slab).squeeze() > 0
        if segmentId in _SIDES_BY_SEGMENT_ID:
            sides |= mask * np.uint8(_SIDES_BY_SEGMENT_ID[segmentId])
        else:
            isAdded |= mask
    if isAdded.any():
        sides = np.where(sides > 0, sides, split_at_mediastinum(isAdded | (sides > 0)))
    return sides


def markAsUnedited(node: slicer.vtkMRMLSegmentationNode) -> None:
    """Record the node's voxels as the module's own."""
    node.SetAttribute(_WRITTEN_DIGEST_ATTRIBUTE, computeSegmentDigest(node))


def isEdited(node: slicer.vtkMRMLSegmentationNode | None) -> bool:
    """Return whether a node exists, and its voxels differ from those that `writeSegments` stored."""
    return node is not None and node.GetAttribute(_WRITTEN_DIGEST_ATTRIBUTE) != computeSegmentDigest(node)


def computeSegmentDigest(node: slicer.vtkMRMLSegmentationNode) -> str:
    """Return a hash of the segments that is unchanged when saving a scene crops and merges their labelmaps."""
    digest = hashlib.sha256()
    for segmentId, volume in _readSegmentVolumes(node):
        mask = volume.voxels > 0
        digest.update(segmentId.encode() + np.packbits(mask[find_bounding_box(mask)]).tobytes())
    return digest.hexdigest()[:16]


def _readSegmentVolumes(node: slicer.vtkMRMLSegmentationNode) -> Iterator[tuple[str, Volume]]:
    """Yield each non-empty segment, in the node's own coordinates."""
    for segmentId in sorted(node.GetSegmentation().GetSegmentIDs()):
        image = slicer.vtkOrientedImageData()
        if node.GetBinaryLabelmapRepresentation(segmentId, image) and not image.IsEmpty():
            voxels, ijkToLps = readImageArray(image)
            if voxels.any():
                yield segmentId, Volume.from_array(voxels, ijkToLps, is_mask=True)
