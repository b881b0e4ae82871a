"""Which loaded CT a scout was planned for."""

import numpy as np
import slicer

from wholelung.api import InputError
from wholelung.api.imaging import XRay, pair_scouts

from .node_cases import describeNode
from .nodes import getInputVolumes, isSingleSlice
from .scans import readScanFromNode
from .views import getBounds


def isScout(node: slicer.vtkMRMLVolumeNode) -> bool:
    """Return whether the node is a frontal or lateral radiograph in patient coordinates."""
    # An X-ray is an axial slice, and is too large to be read whenever the panel is updated.
    if not isSingleSlice(node) or np.ptp(getBounds(node)[2]) < 2 * max(node.GetSpacing()):
        return False
    try:
        scan = readScanFromNode(node)
    except InputError:
        return False
    return isinstance(scan, XRay) and scan.is_scout


def findCtNodes(scoutNode: slicer.vtkMRMLVolumeNode) -> list[slicer.vtkMRMLVolumeNode]:
    """Return the CTs that a batch would pair with the scout, best first."""
    scoutCase = describeNode(scoutNode)
    volumes = [node for node in getInputVolumes(scoutNode.GetScene()) if node.GetImageData()]
    nodesByCase = {describeNode(node): node for node in volumes if not isSingleSlice(node)}
    return [nodesByCase[case] for case in pair_scouts([scoutCase, *nodesByCase]).get(scoutCase, [])]
