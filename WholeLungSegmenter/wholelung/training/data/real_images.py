"""Real radiographs as training sources: X-rays with masks of their visible lung, and scouts with their CT's label."""

import numpy as np

from ...evaluation.metrics import find_comparable_pixels
from ...image.grid import Grid, find_bounding_box, resample_array
from ...image.masks import SIDES, split_at_mediastinum
from .case_file import PreprocessedCase

# The side of the 2D images that crops are taken from.
SOURCE_IMAGE_SIZE_PX = 224
# Validation frames the lungs itself, so the stored images have resolution to spare.
_STORED_SIZE_PX = 2 * SOURCE_IMAGE_SIZE_PX
# No recess reaches further below the visible lung than this fraction of the visible lung's height.
_MAX_RECESS_DEPTH_FRACTION = 0.55


def reduce_xray(pixels: np.ndarray, label: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return an X-ray as a float16 square with values in [-1, 1], and its side mask on the same grid."""
    square_pixels = resize_to_square(pixels, _STORED_SIZE_PX)
    square_label = split_at_mediastinum(resize_to_square(label > 0, _STORED_SIZE_PX) > 0.5)
    return (square_pixels / np.abs(square_pixels).max()).astype(np.float16), square_label


def build_image_channels(case: PreprocessedCase) -> np.ndarray:
    """Return [channel, row, column]: the image, the coverage of each side, and the weight of those targets."""
    images = case.load_images()
    label = images.label
    assert label is not None
    grid = images.radiograph.grid
    shape = np.full(2, SOURCE_IMAGE_SIZE_PX)
    if case.modality == "scout":
        weight = case.load_label_weight()
        lung_box = grid.crop_to(find_bounding_box(label > 0))
        window = Grid.from_centre(lung_box.centre_mm, shape, np.array(grid.spacing_mm))
    else:
        weight = _find_valid_xray_pixels(label)
        window = grid.with_shape(shape)
    coverages = [resample_array(label & side > 0, grid, window, outside=0) for side in SIDES]
    image = resample_array(images.radiograph.pixels, grid, window)
    return np.stack([image, *coverages, resample_array(weight, grid, window, outside=0)])


def _find_valid_xray_pixels(label: np.ndarray) -> np.ndarray:
    """Return where a mask of the visible lung agrees with the whole-lung label."""
    lung_rows = np.flatnonzero(label.any(axis=1))
    is_valid = find_comparable_pixels(label)
    is_valid[: lung_rows[0]] = True
    is_valid[lung_rows[-1] + round(_MAX_RECESS_DEPTH_FRACTION * len(lung_rows)) :] = True
    return is_valid


def resize_to_square(pixels: np.ndarray, size_px: int) -> np.ndarray:
    """Resample a 2D array to `size_px` by `size_px`, without keeping its aspect ratio."""
    grid = Grid(pixels.shape, (1, 1), (0, 0))
    return resample_array(pixels, grid, grid.with_shape(np.full(2, size_px)))
