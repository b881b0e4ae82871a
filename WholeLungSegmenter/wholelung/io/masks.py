"""The one reader of masks: image files, raster files, and directories of them."""

from pathlib import Path

import numpy as np

from ..errors import InputError
from ..file_names import LABEL_FILE
from ..image.masks import UserMask
from ..image.volume import Volume
from .images import get_image_stem, get_image_suffix, read_image_array
from .mask_decoding import decode_mask, decode_segmentation, is_lung_name, merge_segments
from .raster import is_raster_file, read_raster_pixels


def read_mask(path: Path) -> UserMask:
    """Read a mask file, or the union of the files that `find_mask_files` selects in a directory.

    Raises:
        InputError: If a file is unreadable, or a directory holds no lung mask.
    """
    if is_raster_file(path):
        pixels, _ = read_raster_pixels(path, keep_colours=True)
        return build_user_mask(pixels[None], np.eye(4), is_raster=True)
    if not path.is_dir():
        values, ijk_to_lps, metadata = read_image_array(path)
        if "Segment0_ID" in metadata:
            try:
                labels = decode_segmentation(values.reshape(*values.shape[:3], -1), metadata)
            except (ValueError, IndexError) as error:
                raise InputError("The segmentation's header does not match its layers.") from error
            return UserMask(Volume.from_array(labels, ijk_to_lps, is_mask=True))
        return build_user_mask(values, ijk_to_lps)

    files = find_mask_files(path)
    if not files:
        raise InputError("The mask directory holds no file that is named after a lung or a lobe.")
    union = read_mask(files[0]).volume
    for file in files[1:]:
        volume = read_mask(file).volume
        if volume.grid != union.grid:
            raise InputError(f"{files[0].name} and {file.name} must have the same grid.")
        union = Volume(np.logical_or(union.voxels, volume.voxels).view(np.uint8), union.grid)
    return UserMask(union)


def build_user_mask(values: np.ndarray, ijk_to_lps: np.ndarray, *, is_raster: bool = False) -> UserMask:
    """Return the mask of stored values of shape [k, j, i] or [k, j, i, channel], with their 4 x 4 matrix."""
    if values.ndim == 4 and not is_raster and len(values) > 1:  # The channels of a volume are segments.
        labels = merge_segments([("", channel != 0) for channel in np.moveaxis(values, 3, 0)])
    else:
        labels = decode_mask(values)
    return UserMask(Volume.from_array(labels, ijk_to_lps, is_mask=True), is_raster)


def find_mask_files(path: Path) -> list[Path]:
    """Return the files that make up the mask `path`, or nothing if there are none.

    A directory is a case of a results directory, or holds a file for each structure, as TotalSegmentator writes it.
    """
    if not path.is_dir():
        return [path] if path.is_file() else []
    if (path / LABEL_FILE).is_file():
        return [path / LABEL_FILE]
    files = sorted([*path.glob("*"), *path.glob("segmentations/*")])
    return [
        file
        for file in files
        if get_image_suffix(file)
        and not (is_raster_file(file) or file.name.startswith("."))
        and is_lung_name(get_image_stem(file))
    ]
