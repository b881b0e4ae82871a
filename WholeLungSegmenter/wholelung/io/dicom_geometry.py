"""The position, orientation, pixel spacing and magnification that a DICOM header states."""

import functools
from dataclasses import dataclass, replace

import numpy as np
import pydicom

from ..errors import InputError
from ..image.grid import COLUMN, DEPTH
from ..image.xray import DEFAULT_MAGNIFICATION, TUBE_SIDES, XRay
from .dicom_header import DicomHeader

# For each letter of PatientOrientation, its direction on an upright frontal image, as (rightward, downward).
_SCREEN_DIRECTIONS = {"L": (1, 0), "R": (-1, 0), "F": (0, 1), "H": (0, -1)}
# Exclusive bounds. A factor of exactly 1 is a placeholder, since the lungs never lie in the detector's plane.
_PLAUSIBLE_MAGNIFICATION = (1, 1.6)
_CALIBRATION_TYPES = ("GEOMETRY", "FIDUCIAL")
_UNCALIBRATED_SPACING_KEYWORDS = ("ImagerPixelSpacing", "NominalScannedPixelSpacing")
_SPACING_RELATIVE_TOLERANCE = 0.005
_CT_SOP_CLASSES = (pydicom.uid.CTImageStorage, pydicom.uid.EnhancedCTImageStorage, "1.2.840.10008.5.1.4.1.1.2.2")
MODALITIES_BY_SOP_CLASS: dict[str, str] = {
    **dict.fromkeys(_CT_SOP_CLASSES, "CT"),
    pydicom.uid.ComputedRadiographyImageStorage: "CR",
    pydicom.uid.DigitalXRayImageStorageForPresentation: "DX",
    pydicom.uid.DigitalXRayImageStorageForProcessing: "DX",
}
_UNSPECIFIC_MODALITIES = ("", "OT", "SC")
# From a mobile head scanner to a large-bore one. Some writers state the distance to the table or the detector instead.
_PLAUSIBLE_SOURCE_DISTANCE_MM = (350, 800)
# For the end of PatientPosition, the LPS direction that points up in the gantry (PS3.3, C.7.3.1.1.2).
_UPWARD_DIRECTIONS = {"S": (0, -1, 0), "P": (0, 1, 0), "DR": (1, 0, 0), "DL": (-1, 0, 0)}
# For its start, the LPS direction that points into the gantry.
_INWARD_DIRECTIONS = {"HF": (0, 0, 1), "FF": (0, 0, -1)}


@dataclass(frozen=True, eq=False)
class XRayGeometry:
    """The geometry of a DICOM radiograph. The attributes are those of XRay."""

    stored_to_lps: np.ndarray
    upright_to_lps: np.ndarray
    magnification: float
    spacing_source: str
    source_distance_mm: float | None = None
    tube_side: str = ""

    def build_xray(self, stored_kji: np.ndarray) -> XRay:
        """Return the XRay of pixels in the file's order, as [1, row, column] or [1, row, column, channel]."""
        xray = XRay.from_array(
            stored_kji,
            self.stored_to_lps,
            upright_to_lps=self.upright_to_lps,
            has_scale=bool(self.spacing_source),
            magnification=self.magnification,
            spacing_source=self.spacing_source,
        )
        return replace(xray, source_distance_mm=self.source_distance_mm, tube_side=self.tube_side)


def build_xray_geometry(dataset: pydicom.Dataset) -> XRayGeometry:
    """Return the geometry of an X-ray, a CT localizer or a secondary capture. A malformed value counts as absent."""
    header = DicomHeader(dataset).split_frames()[0]
    if get_modality(header) == "CT":
        geometry = _build_localizer_geometry(header)
        if geometry:
            return geometry
    spacing_source, magnification = _select_spacing(header)
    # PixelAspectRatio is the vertical size and then the horizontal one, like a spacing.
    spacing = get_spacing_mm(header, spacing_source or "PixelAspectRatio") or (1.0, 1.0)
    stored_to_lps = np.diag([*np.divide(spacing, 1 if spacing_source else min(spacing)), 1.0, 1.0])
    upright_to_lps = stored_to_lps.copy()
    axes = [_SCREEN_DIRECTIONS.get(code[:1], (0, 0)) for code in header.get_codes("PatientOrientation")]
    if len(axes) == 2 and np.linalg.det(axes):
        upright_to_lps[:2, :2] = np.transpose(axes) @ stored_to_lps[:2, :2]
    return XRayGeometry(stored_to_lps, upright_to_lps, magnification, spacing_source)


def get_modality(header: DicomHeader) -> str:
    """Return Modality. If it is blank or unspecific, return that of the SOP class, or else "OT"."""
    modality = header.get_codes("Modality")[0]
    if modality in _UNSPECIFIC_MODALITIES:
        return MODALITIES_BY_SOP_CLASS.get(header.get_text("SOPClassUID"), "OT")
    return modality


def get_spacing_mm(header: DicomHeader, keyword: str) -> tuple[float, float] | None:
    """Return the spacing along a row and then along a column, which DICOM states in reverse order, or None."""
    values = header.get_numbers(keyword)
    if len(values) not in (1, 2) or not 1e-6 < min(values) <= max(values) < 1e6:
        return None
    return values[-1], values[0]


def get_directions(header: DicomHeader) -> np.ndarray | None:
    """Return the [2, 3] LPS unit vectors along a row and along a column, or None. The array is read-only."""
    return _normalise_directions(tuple(header.get_numbers("ImageOrientationPatient")))


def get_plane(header: DicomHeader) -> tuple[np.ndarray, np.ndarray]:
    """Return the LPS position of a frame's first pixel, and the [2, 3] steps to the next column and row, in mm.

    Raises:
        InputError: If an attribute of the Image Plane module is absent or malformed.
    """
    position_mm = header.get_numbers("ImagePositionPatient")
    directions = get_directions(header)
    spacing_mm = get_spacing_mm(header, "PixelSpacing")
    if len(position_mm) != 3 or max(map(abs, position_mm)) > 1e6:
        keyword = "ImagePositionPatient"
    elif directions is None:
        keyword = "ImageOrientationPatient"
    elif spacing_mm is None:
        keyword = "PixelSpacing"
    else:
        return np.array(position_mm), directions * np.array(spacing_mm)[:, None]
    raise InputError(f"The DICOM slices have no valid {keyword}, so their geometry is unknown.")


@functools.lru_cache(maxsize=16)
def _normalise_directions(cosines: tuple[float, ...]) -> np.ndarray | None:
    if len(cosines) != 6 or max(map(abs, cosines)) > 2:
        return None
    directions = np.reshape(cosines, (2, 3)).astype(float)
    if np.linalg.norm(np.cross(*directions)) < 0.5:
        return None
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    directions.flags.writeable = False
    return directions


def _build_localizer_geometry(header: DicomHeader) -> XRayGeometry | None:
    """Return the geometry in patient coordinates, or None if the header has no upright orientation."""
    directions = get_directions(header)
    if directions is None:
        return None
    normal = np.cross(*directions)
    if np.abs(normal).argmax() == 2:  # No projection is axial, so the orientation is a converter's default.
        return None
    spacing_mm = get_spacing_mm(header, "PixelSpacing")
    position_mm = header.get_numbers("ImagePositionPatient")
    stored_to_lps = np.eye(4)
    stored_to_lps[:3, :2] = directions.T * (spacing_mm or 1.0)
    stored_to_lps[:3, 2] = normal / np.linalg.norm(normal)
    spacing_source = "PixelSpacing" if spacing_mm else ""
    if len(position_mm) == 3:
        stored_to_lps[:3, 3] = position_mm
    elif np.abs(normal).argmax() == 1:
        # Without a position there are no patient coordinates, so the image lies in the plane of an X-ray.
        upright_to_lps = np.eye(4)
        upright_to_lps[:2, :2] = stored_to_lps[[0, 2], :2] * [[1], [-1]]
        return XRayGeometry(np.diag([*(spacing_mm or (1.0, 1.0)), 1.0, 1.0]), upright_to_lps, 1.0, spacing_source)
    tube_side = _find_tube_side(header, normal)
    return XRayGeometry(stored_to_lps, stored_to_lps, 1.0, spacing_source, _get_source_distance_mm(header), tube_side)


def _get_source_distance_mm(header: DicomHeader) -> float | None:
    """Return the distance from a CT scanner's source to its isocentre, or None."""
    low_mm, high_mm = _PLAUSIBLE_SOURCE_DISTANCE_MM
    distances_mm = map(header.get_number, ("DistanceSourceToDataCollectionCenter", "DistanceSourceToPatient"))
    return next((value for value in distances_mm if value and low_mm <= value <= high_mm), None)


def _find_tube_side(header: DicomHeader, normal: np.ndarray) -> str:
    """Return the side of the patient that TubeAngle states, or "" if it is absent or not along the LPS `normal`.

    The angle is 0 at the top of the gantry, and increases clockwise as seen from the table (PS3.3, C.8.15.3.2).
    """
    angle_deg = header.get_number("TubeAngle")
    position = header.get_codes("PatientPosition")[0]
    inward = _INWARD_DIRECTIONS.get(position[:2])
    upward = _UPWARD_DIRECTIONS.get(position[2:])
    if angle_deg is None or inward is None or upward is None:
        return ""
    angle_rad = np.radians(angle_deg)
    direction = np.cos(angle_rad) * np.array(upward) + np.sin(angle_rad) * np.cross(inward, upward)
    axis = np.abs(direction).argmax()
    if axis != np.abs(normal).argmax():
        return ""
    return TUBE_SIDES[DEPTH if axis else COLUMN][int(direction[axis] > 0)]


def _select_spacing(header: DicomHeader) -> tuple[str, float]:
    """Return the keyword of the spacing to use, or "", and the magnification at it (PS3.3, 10.7.1.1)."""
    modality = get_modality(header)
    spacing_mm = get_spacing_mm(header, "PixelSpacing")
    uncalibrated_keyword = next((key for key in _UNCALIBRATED_SPACING_KEYWORDS if get_spacing_mm(header, key)), "")
    uncalibrated_mm = get_spacing_mm(header, uncalibrated_keyword) if uncalibrated_keyword else None
    if spacing_mm and header.get_codes("PixelSpacingCalibrationType")[0] in _CALIBRATION_TYPES:
        return "PixelSpacing", 1.0
    # Converters write a spacing of 1 for an image that has none.
    is_placeholder = spacing_mm == (1, 1) and (modality == "OT" or uncalibrated_mm not in (None, (1, 1)))
    if spacing_mm is None or is_placeholder:
        if modality == "OT" and uncalibrated_mm == (1, 1):
            uncalibrated_keyword = ""
        return uncalibrated_keyword, _estimate_magnification(header)
    if modality == "CT" or (uncalibrated_mm and not _is_same_spacing(spacing_mm, uncalibrated_mm)):
        return "PixelSpacing", 1.0
    return "PixelSpacing", _estimate_magnification(header)


def _is_same_spacing(first_mm: tuple[float, float], second_mm: tuple[float, float]) -> bool:
    """Return whether two spacings are equal, or one is the other rounded to 0.01 mm."""
    return bool(
        np.allclose(first_mm, second_mm, rtol=_SPACING_RELATIVE_TOLERANCE)
        or np.allclose(np.round(first_mm, 2), second_mm)
        or np.allclose(first_mm, np.round(second_mm, 2))
    )


def _estimate_magnification(header: DicomHeader) -> float:
    """Return the stated factor, or else the ratio of source distances that defines it (PS3.3, C.8.11.5)."""
    detector_distance_mm = header.get_number("DistanceSourceToDetector")
    patient_distance_mm = header.get_number("DistanceSourceToPatient")
    factors = [header.get_number("EstimatedRadiographicMagnificationFactor")]
    if detector_distance_mm and patient_distance_mm:
        factors.append(detector_distance_mm / patient_distance_mm)
    low, high = _PLAUSIBLE_MAGNIFICATION
    return next((factor for factor in factors if factor and low < factor < high), DEFAULT_MAGNIFICATION)
