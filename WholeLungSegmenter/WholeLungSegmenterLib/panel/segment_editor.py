"""The hand-over to Slicer's Segment Editor."""

import slicer


def openSegmentEditor(segmentationNode: slicer.vtkMRMLSegmentationNode, volumeNode: slicer.vtkMRMLVolumeNode) -> None:
    """Switch to Segment Editor, with these nodes selected."""
    slicer.util.selectModule("SegmentEditor")
    editor = slicer.util.getModuleWidget("SegmentEditor").editor
    # With this option on, the editor would put a radiograph into the CT's views too.
    wasAutoShowing = editor.autoShowSourceVolumeNode
    editor.autoShowSourceVolumeNode = False
    editor.setSegmentationNode(segmentationNode)
    editor.setSourceVolumeNode(volumeNode)
    editor.autoShowSourceVolumeNode = wasAutoShowing
