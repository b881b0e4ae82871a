"""Lookup and creation of the module's nodes."""

from typing import Any

import slicer

# Every node that the module creates has this attribute.
ROLE_ATTRIBUTE = "WholeLungSegmenter.Role"


def getNodesByClass(scene: slicer.vtkMRMLScene, className: str) -> list[Any]:
    """Return the nodes of a class and its subclasses."""
    return [scene.GetNthNodeByClass(index, className) for index in range(scene.GetNumberOfNodesByClass(className))]


def getOrCreateNode(scene: slicer.vtkMRMLScene, className: str, role: str, name: str) -> Any:
    """Return the scene's one node with this role, so that repeating a job does not add nodes."""
    nodes = (node for node in getNodesByClass(scene, className) if node.GetAttribute(ROLE_ATTRIBUTE) == role)
    return next(nodes, None) or createNode(scene, className, role, name)


def getOrCreateSingleton(scene: slicer.vtkMRMLScene, className: str, tag: str) -> Any:
    """Return a singleton such as a view's node. Without a main window, no layout manager has created it."""
    if node := scene.GetSingletonNode(tag, className):
        return node
    node = getattr(slicer, className)()
    node.SetSingletonTag(tag)
    return scene.AddNode(node)


def createNode(scene: slicer.vtkMRMLScene, className: str, role: str, name: str) -> Any:
    """Add a node. Its role is set first, so that observers of the scene never take it for an input."""
    node = scene.CreateNodeByClass(className)
    node.UnRegister(None)
    node.SetName(scene.GenerateUniqueName(name))
    node.SetAttribute(ROLE_ATTRIBUTE, role)
    return scene.AddNode(node)


def getInputVolumes(scene: slicer.vtkMRMLScene) -> list[slicer.vtkMRMLScalarVolumeNode]:
    """Return the user's scalar and colour volumes."""
    return [
        node
        for node in getNodesByClass(scene, "vtkMRMLScalarVolumeNode")
        if node.GetClassName() in ("vtkMRMLScalarVolumeNode", "vtkMRMLVectorVolumeNode")
        and not (node.GetAttribute(ROLE_ATTRIBUTE) or node.GetHideFromEditors())
    ]


def isSingleSlice(node: slicer.vtkMRMLVolumeNode) -> bool:
    """Return whether a volume is a radiograph."""
    return bool(node.GetImageData()) and 1 in node.GetImageData().GetDimensions()
