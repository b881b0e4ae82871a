"""Rendering of a radiograph with its masks, in square pixels."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..evaluation.metrics import compute_dsc
from ..image.grid import Grid, resample_array
from ..image.morphology import dilate_by_one, extract_boundary
from ..image.radiograph import Radiograph
from .case_images import CaseImages
from .case_record import CaseRecord
from .colours import HIDDEN_RGB, LABEL_RGB, PREDICTION_RGB, SCAN_RANGE_RGB, SCANNED_RANGE_RGB

_WIDTH_PX = 512
_MAX_HEIGHT_PX = 1024
_LEGEND_HEIGHT_PX = 28
_FONT_SIZE_PX = 15
_DASH_LENGTH_PX = 12
_HIDDEN_OPACITY = 0.3
_WHITE_RGB = (255, 255, 255)


def render_overlay(images: CaseImages, record: CaseRecord | None = None) -> Image.Image:
    """Return an RGB image of the outlines and the record's scan ranges, above a legend with the DSC or confidence."""
    source_grid = images.radiograph.grid
    grid = source_grid.with_spacing(float(np.max(source_grid.extent_mm / (_MAX_HEIGHT_PX, _WIDTH_PX))))
    pixels = np.repeat(render_grey_levels(images.radiograph, grid)[:, :, None], 3, axis=2)
    legend = []
    for name, mask, colour in (("Label", images.label, LABEL_RGB), ("Prediction", images.prediction, PREDICTION_RGB)):
        if mask is not None:
            field = resample_array(mask > 0, source_grid, grid) > 0.5
            pixels[dilate_by_one(extract_boundary(field), (0, 1)) & field] = colour
            legend.append((name, colour))
    if images.hidden is not None:
        is_hidden = resample_array(images.hidden, source_grid, grid) > 0.5
        pixels[is_hidden] = (1 - _HIDDEN_OPACITY) * pixels[is_hidden] + np.multiply(HIDDEN_RGB, _HIDDEN_OPACITY)
        legend.append(("Hidden", HIDDEN_RGB))
    if record and record.scan_top_mm is not None and record.scan_bottom_mm is not None:
        pixels[_find_nearest_rows(grid, record.scan_top_mm, record.scan_bottom_mm)] = SCAN_RANGE_RGB
        legend.append(("Range", SCAN_RANGE_RGB))
    if record and record.ct_top_mm is not None and record.ct_bottom_mm is not None:
        dash_columns = np.flatnonzero(np.arange(grid.shape[1]) // _DASH_LENGTH_PX % 2 == 0)
        pixels[np.ix_(_find_nearest_rows(grid, record.ct_top_mm, record.ct_bottom_mm), dash_columns)] = (
            SCANNED_RANGE_RGB
        )
        legend.append(("Scanned", SCANNED_RANGE_RGB))
    if images.label is not None and images.prediction is not None:
        # A scout's DSC leaves out what its CT does not cover.
        dsc = record.dsc if record and record.dsc is not None else compute_dsc(images.label, images.prediction)
        legend.append((f"DSC {dsc:.3f}", _WHITE_RGB))
    elif record and record.confidence is not None:
        legend.append((f"Confidence {record.confidence:.3f}", _WHITE_RGB))
    return _add_legend(pixels, legend)


def render_grey_levels(radiograph: Radiograph, grid: Grid) -> np.ndarray:
    """Return the radiograph's display range as uint8 on `grid`."""
    black, white = radiograph.display_range
    pixels = resample_array(radiograph.pixels, radiograph.grid, grid, outside=black)
    return ((pixels - black) * (255 / (white - black))).clip(0, 255).astype(np.uint8)


def _find_nearest_rows(grid: Grid, *superior_mm: float) -> np.ndarray:
    """Return the indices of the two rows nearest to each position, which make a line that survives downscaling."""
    distances_mm = np.abs(grid.get_positions_mm(0)[:, None] + superior_mm)
    return np.asarray(distances_mm.argsort(axis=0)[:2].ravel())


def _add_legend(pixels: np.ndarray, legend: list[tuple[str, tuple[int, int, int]]]) -> Image.Image:
    image = Image.new("RGB", (_WIDTH_PX, len(pixels) + _LEGEND_HEIGHT_PX))
    image.paste(Image.fromarray(pixels), ((_WIDTH_PX - pixels.shape[1]) // 2, 0))
    draw = ImageDraw.Draw(image)
    font = ImageFont.load_default(_FONT_SIZE_PX)
    for index, (text, colour) in enumerate(legend):
        centre = ((index + 0.5) * _WIDTH_PX / len(legend), len(pixels) + _LEGEND_HEIGHT_PX / 2)
        draw.text(centre, text, colour, font, anchor="mm")
    return image
