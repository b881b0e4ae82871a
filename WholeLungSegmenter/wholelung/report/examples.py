"""The paper's Figure 4: the radiograph, label and prediction of selected cases."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..errors import InputError
from ..image.grid import Grid, find_bounding_box, resample_array
from ..results.case_files import read_case_images
from ..results.case_images import CaseImages
from ..results.case_record import CaseRecord
from ..results.overlay import render_grey_levels
from .document import Illustration
from .group_statistics import GroupStatistics
from .measures import MEASURES, Measure

DOTS_PER_INCH = 300
# Five columns then fill a journal's page width of 180 mm, and the font is 8 pt.
_PANEL_SIZE_PX = 400
_PANEL_STEP_PX = 410
_FONT_SIZE_PX = 33
_HEADER_HEIGHT_PX = 96
_ROW_TITLE_WIDTH_PX = 56
_WHITE = 255
# Each example's title, and the column and quantile that select its case.
_CT_EXAMPLES = (
    ("Smallest patient", "effective_diameter_mm", 0),
    ("Largest patient", "effective_diameter_mm", 1),
    ("Smallest lungs", "lung_volume_ml", 0),
    ("Largest lungs", "lung_volume_ml", 1),
    ("Lowest DSC", "dsc", 0),
)
_QUANTILES = {"Lowest": 0, "First quartile": 0.25, "Median": 0.5, "Third quartile": 0.75, "Highest": 1}


def select_examples(statistics: GroupStatistics) -> list[tuple[str, CaseRecord]]:
    """Return the title and the case of each example.

    CTs have the paper's five. Other images have the quartiles of their DSC, or of their confidence if they have none.
    """
    if statistics.group == "ct":
        examples = [(title, _find_case(statistics, column, quantile)) for title, column, quantile in _CT_EXAMPLES]
        return [(title, record) for title, record in examples if record]
    column = _get_example_measure(statistics).column
    count = statistics.summaries[column].count
    titles = {0: [], 1: ["Median"], 2: ["Lowest", "Highest"]}.get(count, ["Lowest", "Median", "Highest"])
    examples = [
        (title, _find_case(statistics, column, _QUANTILES[title])) for title in (_QUANTILES if count > 4 else titles)
    ]
    return [(title, record) for title, record in examples if record]


def build_examples(results_directory: Path, statistics: GroupStatistics) -> Illustration | None:
    """Return a figure with a column for each example, or None if there is none. Only its caption names the cases."""
    examples = select_examples(statistics)
    if not examples:
        return None
    measure = _get_example_measure(statistics)
    row_titles = (
        ("Radiograph", "Prediction") if measure.column == "confidence" else ("Radiograph", "Label", "Prediction")
    )
    size_px = (
        _ROW_TITLE_WIDTH_PX + _PANEL_STEP_PX * len(examples),
        _HEADER_HEIGHT_PX + _PANEL_STEP_PX * len(row_titles),
    )
    figure = Image.new("L", size_px, _WHITE)
    for row_index, row_title in enumerate(row_titles):
        text = _render_text(row_title, _ROW_TITLE_WIDTH_PX).rotate(90, expand=True)
        figure.paste(text, (0, _HEADER_HEIGHT_PX + _PANEL_STEP_PX * row_index))
    for index, (title, record) in enumerate(examples):
        left_px = _ROW_TITLE_WIDTH_PX + _PANEL_STEP_PX * index
        header = f"{title}\n{measure.name} {getattr(record, measure.column):.3f}"
        figure.paste(_render_text(header, _HEADER_HEIGHT_PX), (left_px, 0))
        try:
            panels = _render_panels(read_case_images(results_directory, record))
        except InputError:
            panels = {"Radiograph": _render_text("The images are\nmissing or damaged.", _PANEL_SIZE_PX)}
        for row_index, row_title in enumerate(row_titles):
            if row_title in panels:
                figure.paste(panels[row_title], (left_px, _HEADER_HEIGHT_PX + _PANEL_STEP_PX * row_index))
    caption = " ".join(f"{title}: {_describe_case(record)}." for title, record in examples)
    if statistics.group != "ct":
        caption += " Check the images for burnt-in patient details before you share them."
    title = "Figure 4. Examples" if statistics.group == "ct" else "Examples"
    return Illustration(f"{statistics.group}_examples", title, caption, figure)


def _get_example_measure(statistics: GroupStatistics) -> Measure:
    return MEASURES[statistics.score_column if statistics.summaries[statistics.score_column].count else "confidence"]


def _find_case(statistics: GroupStatistics, column: str, quantile: float) -> CaseRecord | None:
    required_columns = (column, _get_example_measure(statistics).column)
    records = [
        record for record in statistics.records if None not in (getattr(record, key) for key in required_columns)
    ]
    records.sort(key=lambda record: getattr(record, column))
    return records[round(quantile * (len(records) - 1))] if records else None


def _describe_case(record: CaseRecord) -> str:
    if record.effective_diameter_mm is None or record.lung_volume_ml is None:
        return record.case
    return f"{record.case} ({record.effective_diameter_mm:.0f} mm, {record.lung_volume_ml:.0f} ml)"


def _render_text(text: str, height_px: int) -> Image.Image:
    image = Image.new("L", (_PANEL_SIZE_PX, height_px), _WHITE)
    font = ImageFont.load_default(_FONT_SIZE_PX)
    ImageDraw.Draw(image).text((_PANEL_SIZE_PX / 2, height_px / 2), text, 0, font, anchor="mm", align="center")
    return image


def _render_panels(images: CaseImages) -> dict[str, Image.Image]:
    """Return square images by row title, as wide as the radiograph and vertically centred on the lungs."""
    source_grid = images.radiograph.grid
    masks = {"Label": images.label, "Prediction": images.prediction}
    fields = {title: mask > 0 for title, mask in masks.items() if mask is not None}
    union = np.any(list(fields.values()), axis=0)
    lung_box = source_grid.crop_to(find_bounding_box(union)) if union.any() else source_grid
    side_mm = max(source_grid.extent_mm[1], lung_box.extent_mm[0])
    centre_mm = np.array([lung_box.centre_mm[0], source_grid.centre_mm[1]])
    grid = Grid.from_centre(centre_mm, np.full(2, _PANEL_SIZE_PX), np.full(2, side_mm / _PANEL_SIZE_PX))
    panels = {"Radiograph": render_grey_levels(images.radiograph, grid)}
    for title, field in fields.items():
        panels[title] = (resample_array(field, source_grid, grid, outside=0) * _WHITE).round().astype(np.uint8)
    return {title: Image.fromarray(pixels) for title, pixels in panels.items()}
