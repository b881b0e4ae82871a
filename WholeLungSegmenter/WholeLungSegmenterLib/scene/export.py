"""The export of a batch whose inputs may be loaded volumes."""

from pathlib import Path

import slicer

from wholelung.api.studies import ExportRequest

from .nodes import getInputVolumes


def buildExportRequest(
    scene: slicer.vtkMRMLScene, resultsDirectory: Path, outputDirectory: Path, fileFormat: str, overwrite: bool
) -> ExportRequest:
    """Return a request that also finds sources among the files of the scene's volumes."""
    paths = dict.fromkeys(path for node in getInputVolumes(scene) for path in _listNodeFiles(node))
    return ExportRequest(resultsDirectory, outputDirectory, fileFormat, overwrite, tuple(paths))


def _listNodeFiles(node: slicer.vtkMRMLVolumeNode) -> list[Path]:
    """Return the node's files in the DICOM database, or else those of its storage node."""
    database = getattr(slicer, "dicomDatabase", None)
    instanceUids = (node.GetAttribute("DICOM.instanceUIDs") or "").split()
    names = list(filter(None, map(database.fileForInstance, instanceUids))) if database else []
    if not names and (storageNode := node.GetStorageNode()):
        names = [storageNode.GetFileName(), *map(storageNode.GetNthFileName, range(storageNode.GetNumberOfFileNames()))]
    return [Path(name) for name in names if name]
