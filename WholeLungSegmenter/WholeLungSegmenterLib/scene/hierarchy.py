"""A result in the subject hierarchy, and the references that Slicer's own segmentation export follows."""

from collections.abc import Sequence

import slicer

_FOLDER_ATTRIBUTE = "WholeLungSegmenter.ResultFolder"


def moveToFolder(
    node: slicer.vtkMRMLNode,
    siblingNodes: Sequence[slicer.vtkMRMLNode],
    folderName: str,
    inputNode: slicer.vtkMRMLNode | None,
) -> None:
    """Put a result's new node into the folder of its `siblingNodes`.

    If they have none, it is created beside `inputNode`, which puts it in the input's study.
    """
    hierarchy = _getHierarchy(node)
    folderItem = _findFolder(siblingNodes)
    movedNodes = [node]
    if not folderItem:
        inputItem = inputNode and hierarchy.GetItemByDataNode(inputNode)
        parentItem = hierarchy.GetItemParent(inputItem) if inputItem else hierarchy.GetSceneItemID()
        folderItem = hierarchy.CreateFolderItem(parentItem, folderName)
        hierarchy.SetItemAttribute(folderItem, _FOLDER_ATTRIBUTE, "yes")
        movedNodes = [*siblingNodes, node]
    for movedNode in movedNodes:
        if item := hierarchy.GetItemByDataNode(movedNode):
            hierarchy.SetItemParent(item, folderItem)
        else:
            hierarchy.CreateItem(folderItem, movedNode)


def renameFolder(nodes: Sequence[slicer.vtkMRMLNode], folderName: str) -> None:
    """Rename the folder of a result's `nodes`, if they have one."""
    if folderItem := _findFolder(nodes):
        _getHierarchy(nodes[0]).SetItemName(folderItem, folderName)


def setReferenceVolume(node: slicer.vtkMRMLSegmentationNode, volumeNode: slicer.vtkMRMLVolumeNode) -> None:
    """Name the volume that a segmentation belongs to. The grid on which it is edited does not change."""
    node.SetNodeReferenceID(node.GetReferenceImageGeometryReferenceRole(), volumeNode.GetID())
    hierarchy = _getHierarchy(node)
    item = hierarchy.GetItemByDataNode(node)
    attributeName = slicer.vtkMRMLSubjectHierarchyConstants.GetDICOMReferencedInstanceUIDsAttributeName()
    if instanceUids := volumeNode.GetAttribute("DICOM.instanceUIDs"):
        hierarchy.SetItemAttribute(item, attributeName, instanceUids)
    elif hierarchy.HasItemAttribute(item, attributeName):
        hierarchy.RemoveItemAttribute(item, attributeName)


def _findFolder(nodes: Sequence[slicer.vtkMRMLNode]) -> int | None:
    """Item IDs change when a scene is loaded, so the folder is found through its children."""
    for node in nodes:
        hierarchy = _getHierarchy(node)
        item = hierarchy.GetItemByDataNode(node)
        if item and hierarchy.HasItemAttribute(hierarchy.GetItemParent(item), _FOLDER_ATTRIBUTE):
            return int(hierarchy.GetItemParent(item))
    return None


def _getHierarchy(node: slicer.vtkMRMLNode) -> slicer.vtkMRMLSubjectHierarchyNode:
    return slicer.vtkMRMLSubjectHierarchyNode.GetSubjectHierarchyNode(node.GetScene())
