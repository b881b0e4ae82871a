"""What the file that a node was loaded from says, and Slicer's readers discard."""

import functools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import numpy as np
import pydicom
import slicer

from wholelung.api import InputError
from wholelung.api.imaging import (
    XRay,
    compute_dicom_pseudonyms,
    compute_patient_pseudonym,
    compute_study_pseudonym,
    get_image_suffix,
    is_slab_projection,
    read_dicom_header,
    read_dicom_radiograph,
    read_header,
    read_scan,
)

from .nodes import isSingleSlice

# Keeps a radiograph's SourceGeometry in a saved scene, which no longer refers to the original file.
_GEOMETRY_ATTRIBUTE = "WholeLungSegmenter.SourceGeometry"
_ORIENTATION_TAG = "0020,0037"
_SPACING_TAGS = ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing")


class Identity(TypedDict):
    """The fields of InputCase that decide how a node counts in statistics, and which scouts belong to it."""

    patient_pseudonym: str
    study_pseudonym: str
    frame_pseudonym: str
    is_derived: bool


@dataclass(frozen=True, eq=False)
class SourceGeometry:
    """The geometry that the core reads from a radiograph's file. The fields are those of XRay.

    Attributes:
        loadedSpacingsMm: The [i, j] spacings that Slicer may have given the node. Any other is the user's.
    """

    storedShape: tuple[int, ...]
    storedToLps: np.ndarray
    uprightToLps: np.ndarray
    modality: str
    magnification: float
    spacingSource: str
    loadedSpacingsMm: list[list[float]]
    sourceDistanceMm: float | None
    tubeSide: str


def readSourceRadiograph(node: slicer.vtkMRMLVolumeNode) -> tuple[XRay | None, SourceGeometry | None]:
    """Return the radiograph in the node's file if that is readable, and its geometry if that has ever been read."""
    path = _findSourceFile(node)
    xray = None
    # Slicer reads NRRD as the core does, and saves scenes in it.
    if path and path.suffix.lower() != ".nrrd":
        status = path.stat()
        xray, loadedSpacingsMm = _readRadiographFile(path, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        if xray:
            _writeGeometry(node, xray, loadedSpacingsMm)
    return xray, _readGeometry(node)


def readIdentity(node: slicer.vtkMRMLVolumeNode) -> Identity:
    """Return what the node's DICOM file says, or else its parents in the subject hierarchy."""
    header = _readSourceHeader(node)
    patient, study, frame = compute_dicom_pseudonyms(header) if header else (*_findPseudonymsInHierarchy(node), "")
    isDerived = bool(header and is_slab_projection(header))
    return Identity(patient_pseudonym=patient, study_pseudonym=study, frame_pseudonym=frame, is_derived=isDerived)


@functools.lru_cache(maxsize=2)
def _readRadiographFile(path: Path, _fileSignature: tuple[int, ...]) -> tuple[XRay | None, list[list[float]]]:
    """Return the file's radiograph, and SourceGeometry's `loadedSpacingsMm`. A changed file has another signature."""
    try:
        scan = read_scan(path) if get_image_suffix(path) else read_dicom_radiograph(path)
    except InputError:
        return None, []
    return (scan, _getLoadedSpacings(path)) if isinstance(scan, XRay) else (None, [])


def _findPseudonymsInHierarchy(node: slicer.vtkMRMLVolumeNode) -> tuple[str, str]:
    hierarchy = slicer.vtkMRMLSubjectHierarchyNode.GetSubjectHierarchyNode(node.GetScene())
    item = hierarchy.GetItemByDataNode(node)
    patientItem = item and hierarchy.GetItemAncestorAtLevel(item, "Patient")
    if not patientItem:
        return "", ""
    studyItem = hierarchy.GetItemAncestorAtLevel(item, "Study")
    patientId = hierarchy.GetItemUID(patientItem, "DICOM")
    studyUid = hierarchy.GetItemUID(studyItem, "DICOM") if studyItem else ""
    subjectId = patientId or f"{hierarchy.GetItemName(patientItem)} (item {patientItem})"
    return compute_patient_pseudonym(subjectId), compute_study_pseudonym(patientId, studyUid)


def _readSourceHeader(node: slicer.vtkMRMLVolumeNode) -> pydicom.Dataset | None:
    """Return the header of the node's DICOM file, or of the first file of its series."""
    path = _findSourceFile(node)
    if not path or get_image_suffix(path):
        return None
    try:
        return read_dicom_header(path)
    except InputError:
        return None


def _findSourceFile(node: slicer.vtkMRMLVolumeNode) -> Path | None:
    storageNode = node.GetStorageNode()
    fileNames = (_findDatabaseFile(node), storageNode and storageNode.GetFileName())
    return next((Path(fileName) for fileName in fileNames if fileName and Path(fileName).is_file()), None)


def _findDatabaseFile(node: slicer.vtkMRMLVolumeNode) -> str:
    instanceUids = (node.GetAttribute("DICOM.instanceUIDs") or "").split()
    database = getattr(slicer, "dicomDatabase", None)
    if not (instanceUids and database):
        return ""
    if len(instanceUids) == 1 or not isSingleSlice(node):
        return str(database.fileForInstance(instanceUids[0]))
    # From a series with a frontal and a lateral scout, Slicer loads one image, and lists the instances of both.
    directionsRas = np.zeros((3, 3))
    node.GetIJKToRASDirections(directionsRas)
    orientationLps = (directionsRas.T[:2] * (-1, -1, 1)).ravel()
    for instanceUid in instanceUids:
        cosines = database.instanceValue(instanceUid, _ORIENTATION_TAG).split("\\")
        if len(cosines) == 6 and np.allclose(np.array(cosines, float), orientationLps, atol=1e-3):
            return str(database.fileForInstance(instanceUid))
    return ""


def _getLoadedSpacings(path: Path) -> list[list[float]]:
    """Slicer takes a raster file's dots per inch for its spacing, and 1 mm or either tag for a DICOM file's."""
    if get_image_suffix(path):
        try:
            return [[1, 1], list(read_header(path).GetSpacing()[:2])]
        except RuntimeError:
            return [[1, 1]]
    header = read_dicom_header(path)
    spacings = [header.get(tag) for tag in _SPACING_TAGS]
    return [[1, 1], *([float(spacing[1]), float(spacing[0])] for spacing in spacings if np.size(spacing) == 2)]


def _writeGeometry(node: slicer.vtkMRMLVolumeNode, xray: XRay, loadedSpacingsMm: list[list[float]]) -> None:
    stored = {
        "stored_shape": xray.stored_shape,
        "stored_to_lps": xray.stored_to_lps.tolist(),
        "upright_to_lps": xray.upright_to_lps.tolist(),
        "modality": xray.modality,
        "magnification": xray.magnification,
        "spacing_source": xray.spacing_source,
        "loaded_spacings_mm": loadedSpacingsMm,
        "source_distance_mm": xray.source_distance_mm,
        "tube_side": xray.tube_side,
    }
    node.SetAttribute(_GEOMETRY_ATTRIBUTE, json.dumps(stored))


def _readGeometry(node: slicer.vtkMRMLVolumeNode) -> SourceGeometry | None:
    text = node.GetAttribute(_GEOMETRY_ATTRIBUTE)
    if not text:
        return None
    stored = json.loads(text)
    return SourceGeometry(
        storedShape=tuple(stored["stored_shape"]),
        storedToLps=np.array(stored["stored_to_lps"]),
        uprightToLps=np.array(stored["upright_to_lps"]),
        modality=stored["modality"],
        magnification=stored["magnification"],
        spacingSource=stored["spacing_source"],
        loadedSpacingsMm=stored["loaded_spacings_mm"],
        sourceDistanceMm=stored["source_distance_mm"],
        tubeSide=stored["tube_side"],
    )
