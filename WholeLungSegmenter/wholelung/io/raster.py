"""PNG, JPEG, TIFF and other raster files. Their resolution is a screen's or a printer's, so they have no spacing."""

from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageSequence

from ..errors import InputError
from ..image.xray import MAX_PIXELS, XRay, check_radiograph_size
from .input_file import translate_read_errors

_SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".jp2", ".pgm")
# The content decides among these, whatever the suffix. Some of Pillow's other plugins run external programs.
_PILLOW_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "JPEG2000", "PPM")
# For each EXIF orientation, where the stored i and j axes point on the screen, as (rightward, downward).
_EXIF_AXES = {
    2: ((-1, 0), (0, 1)),
    3: ((-1, 0), (0, -1)),
    4: ((1, 0), (0, -1)),
    5: ((0, 1), (1, 0)),
    6: ((0, 1), (-1, 0)),
    7: ((0, -1), (-1, 0)),
    8: ((0, -1), (1, 0)),
}


def is_raster_file(path: Path) -> bool:
    """Return whether `path` has the suffix of a raster format, and is not hidden."""
    return path.suffix.lower() in _SUFFIXES and not path.name.startswith(".")


def read_raster_pixels(path: Path, *, keep_colours: bool = False) -> tuple[np.ndarray, int]:
    """Read a raster file as it is stored, or raise InputError.

    Args:
        path: The file.
        keep_colours: Whether to return RGBA values and palette indices in place of grey levels.

    Returns:
        The pixels as [row, column] or [row, column, RGBA], and the EXIF orientation.
    """
    with translate_read_errors("a PNG, JPEG, TIFF or BMP image"), _open_image(path) as image:
        check_radiograph_size(image.size)
        if image.format == "TIFF":
            _check_single_page(image)
        converted_modes = ("1",) if keep_colours else ("1", "P")
        if len(image.getbands()) > 1 or image.mode in converted_modes:
            pixels = np.asarray(image.convert("RGBA" if keep_colours else "L"))
        else:
            pixels = np.asarray(image)
        # Read last, because Pillow rotates a TIFF while it loads, and then drops the tag.
        orientation = _read_orientation(image)
    return pixels.astype(pixels.dtype.newbyteorder("="), copy=False), orientation


def read_raster_image(path: Path) -> XRay:
    """Read a raster file as a radiograph without a pixel spacing, or raise InputError."""
    pixels, orientation = read_raster_pixels(path)
    upright_to_lps = np.eye(4)
    upright_to_lps[:2, :2] = np.transpose(_EXIF_AXES.get(orientation, np.eye(2)))
    return XRay.from_array(pixels[None], np.eye(4), upright_to_lps=upright_to_lps, has_scale=False)


def _open_image(path: Path) -> Image.Image:
    try:
        return Image.open(path, formats=_PILLOW_FORMATS)
    except Image.DecompressionBombError as error:
        raise InputError(f"The image is too large: the limit is {MAX_PIXELS:,} pixels.") from error


def _check_single_page(image: Image.Image) -> None:
    """Raise InputError if a TIFF has further pages, unless they are thumbnails."""
    first_width = image.width
    page_count = sum(page.width > first_width / 2 for page in ImageSequence.Iterator(image))
    if page_count > 1:
        raise InputError(f"The TIFF file has {page_count} pages. A radiograph has one.")
    image.seek(0)


def _read_orientation(image: Image.Image) -> int:
    with suppress(Exception):  # Malformed EXIF data does not affect the pixels, and has no error type.
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    return 1
