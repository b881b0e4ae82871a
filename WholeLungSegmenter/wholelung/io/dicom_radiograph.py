"""DICOM X-rays, CT localizers and secondary captures."""

from pathlib import Path

import numpy as np
from pydicom import uid

from ..errors import InputError
from ..image.xray import XRay, check_radiograph_size, convert_to_grey
from .dicom_geometry import build_xray_geometry
from .dicom_header import DicomHeader, parse_dicom
from .dicom_pixels import PixelData, extract_stored_values, read_pixel_cells
from .dicom_values import LookupTable, ValueMapping
from .input_file import FileOpener, InputFile, translate_read_errors

# In values that are linear in beam intensity, the body lies in the lowest part of the range: the median is below
# this fraction of it. In a processed image, the median is near the middle.
_MAX_LINEAR_MEDIAN_FRACTION = 0.2
# Scatter keeps the intensity behind a chest above this fraction of the direct beam's.
_MIN_TRANSMISSION = 1e-3


def read_dicom_radiograph(file: Path | InputFile) -> XRay:
    """Read a single-frame DICOM image as a radiograph whose dense parts are bright.

    Raises:
        InputError: If the file is unreadable, has several frames, or is too large or too small.
    """
    if isinstance(file, Path):
        file = InputFile(file)
    with translate_read_errors("a valid DICOM image"), FileOpener() as opener:
        with opener.open_file(file) as stream:
            parsed = parse_dicom(stream)
        if parsed is None:
            raise InputError("The file is not a DICOM file.")
        header = DicomHeader(parsed.dataset).split_frames()[0]
        pixel_data = PixelData.from_header(file, parsed, header)
        if pixel_data.shape[0] > 1:
            raise InputError(f"The DICOM image has {pixel_data.shape[0]} frames. A radiograph has one.")
        check_radiograph_size(pixel_data.shape)
        pixels = _compute_grey_levels(read_pixel_cells(pixel_data, opener)[0], pixel_data, header)
        return build_xray_geometry(parsed.dataset).build_xray(pixels[None])


def _compute_grey_levels(cells: np.ndarray, pixel_data: PixelData, header: DicomHeader) -> np.ndarray:
    """Return [row, column] grey levels, with padding at the lowest level of the image."""
    stored = extract_stored_values(cells, pixel_data)
    if stored.ndim == 3:
        return convert_to_grey(stored)
    if pixel_data.photometric_interpretation == "PALETTE COLOR":
        prefixes = [f"{colour}PaletteColorLookupTable" for colour in ("Red", "Green", "Blue")]
        tables = [LookupTable.from_header(header, pixel_data.is_signed, prefix) for prefix in prefixes]
        if not all(tables):
            raise InputError("PhotometricInterpretation is PALETTE COLOR, but the palette is absent or segmented.")
        return convert_to_grey(np.stack([table.map_values(stored) for table in tables if table], axis=-1))

    mapping = ValueMapping.from_header(header, pixel_data)
    is_padding = mapping.find_padding(cells, stored)
    has_padding = is_padding.any() and not is_padding.all()
    image_values = stored[~is_padding] if has_padding else stored
    intensities = _find_linear_intensities(image_values, header)
    if intensities is not None:
        max_intensity = np.float32(intensities.max())
        levels = np.log(max_intensity / np.maximum(intensities, max_intensity * _MIN_TRANSMISSION))
    else:
        levels = mapping.map_values(image_values)
        voi_table = LookupTable.from_sequence(header, "VOILUTSequence", bool(levels.min() < 0) or pixel_data.is_signed)
        if voi_table:
            levels = voi_table.map_values(levels)
        if pixel_data.photometric_interpretation == "MONOCHROME1":
            levels = levels.max() - levels.astype(np.float32)
    if not has_padding:
        return np.asarray(levels)
    pixels = np.full(stored.shape, levels.min())
    pixels[~is_padding] = levels
    return pixels


def _find_linear_intensities(stored: np.ndarray, header: DicomHeader) -> np.ndarray | None:
    """Return values proportional to the beam intensity, if `stored` is linear in it (PS3.3, C.8.11.3.1.2).

    Many processed images keep the LIN of their detector, so the histogram must agree unless the image is marked as
    unprocessed.
    """
    if header.get_codes("PixelIntensityRelationship")[0] != "LIN":
        return None
    low, median, high = np.percentile(stored.ravel()[:: stored.size // 100_000 + 1], (1, 50, 99))
    if high <= max(low, 0):
        return None
    median_fraction = (median - low) / (high - low)
    sign = header.get_integer("PixelIntensityRelationshipSign") or (1 if median_fraction < 0.5 else -1)
    is_unprocessed = (
        header.get_codes("PresentationIntentType")[0] == "FOR PROCESSING"
        or header.get_text("SOPClassUID") == uid.DigitalXRayImageStorageForProcessing
    )
    if not is_unprocessed and (median_fraction if sign > 0 else 1 - median_fraction) > _MAX_LINEAR_MEDIAN_FRACTION:
        return None
    if sign > 0:
        return stored.astype(np.float32)
    full_scale = 2 ** int(stored.max()).bit_length() - 1
    return full_scale - stored.astype(np.float32)
