"""Prediction on a real radiograph in two passes: one finds the lungs, and one runs on a frame around them."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ..image.grid import Grid, find_bounding_box, resample_array
from ..image.radiograph import Radiograph
from ..model.spec import standardise_intensity
from ..utils import lazy_scipy
from .postprocessing import OutputMaps, Prediction, ThicknessMap, postprocess_logits

PredictMaps = Callable[[Sequence[np.ndarray], bool], list[OutputMaps]]

# Localisation resamples an X-ray's shorter side to each of these, for lungs that fill all or only part of it.
_LOCALISATION_SIZES_PX = (176, 320)
_MAX_ASPECT_RATIO = 4
# The second pass gives the lungs' bounding box this mean side, in a frame that is larger by _FRAME_SCALE.
_LUNG_BOX_PX = 144
_FRAME_SCALE = 1.45
# A scout keeps its scale, unless it shows a child whose lungs would be smaller than this.
_MIN_SCOUT_LUNG_BOX_PX = 96
_FLOOR_STRIDE = 7
# A smaller bounding box is not magnified further, or a speck would become a chest.
_MIN_LUNG_BOX_FRACTION = 1 / 6
_WORKING_SIZE_PX = 1000
_CLIPPED_PERCENTILES = (0.5, 99.5)
# Well above this area, a larger field no longer raises a localisation's score.
_SATURATION_AREA_PX = 500


def predict_xray(predict_maps: PredictMaps, training_pixel_mm: float, xray: Radiograph) -> Prediction:
    """Return the prediction for an X-ray of any size, framing and polarity.

    The network is trained to find no lung in a negative, so the polarity with the higher score is the right one.

    Args:
        predict_maps: `Predictor.predict_maps` of an X-ray model.
        training_pixel_mm: The pixel size to which the model's thickness output refers.
        xray: The upright image, in any unit.
    """
    grid = xray.grid
    framer = _Framer(predict_maps, training_pixel_mm, xray.pixels, grid)
    short_side_mm = max(grid.extent_mm.min(), grid.extent_mm.max() / _MAX_ASPECT_RATIO)
    frames = [grid.with_spacing(short_side_mm / size_px) for size_px in _LOCALISATION_SIZES_PX]
    return framer.predict(frames, (1, -1), lambda lung_side_mm: lung_side_mm / _LUNG_BOX_PX, grid)


def predict_scout(predict_maps: PredictMaps, training_pixel_mm: float, scout: Radiograph) -> Prediction:
    """Return the prediction for a scout, whose scale is known and whose dense parts are bright.

    The arguments are those of `predict_xray`.
    """
    pixels, image_grid = remove_padding(scout)
    framer = _Framer(predict_maps, training_pixel_mm, pixels, image_grid)

    def select_pixel_mm(lung_side_mm: float) -> float:
        return min(training_pixel_mm, lung_side_mm / _MIN_SCOUT_LUNG_BOX_PX)

    localisation_pixel_mm = max(training_pixel_mm, image_grid.extent_mm.max() / _WORKING_SIZE_PX)
    return framer.predict([image_grid.with_spacing(localisation_pixel_mm)], (1,), select_pixel_mm, scout.grid)


def remove_padding(scout: Radiograph) -> tuple[np.ndarray, Grid]:
    """Return the pixels without a border of padding, and their grid. Any other padding is raised to the level of air.

    Padding has the lowest value, declared or not, and may be far darker than air.
    """
    box = scout.find_unpadded_box()
    pixels = scout.pixels[box]
    sample = pixels.ravel()[::_FLOOR_STRIDE]
    image_values = sample[sample > scout.pixels.min()]
    floor = np.percentile(image_values, _CLIPPED_PERCENTILES[0]) if image_values.size else 0
    return np.maximum(pixels, floor, dtype=np.float32), scout.grid.crop_to(box)


class _Framer:
    """Runs the network on parts of one image, each standardised by its own grey levels."""

    def __init__(self, predict_maps: PredictMaps, training_pixel_mm: float, pixels: np.ndarray, grid: Grid) -> None:
        self._predict_maps = predict_maps
        self._training_pixel_mm = training_pixel_mm
        self._grid = grid.with_shape(np.minimum(grid.shape, _WORKING_SIZE_PX))
        self._pixels = resample_array(pixels, grid, self._grid)

    def predict(
        self,
        frames: Sequence[Grid],
        polarities: Sequence[int],
        select_pixel_mm: Callable[[float], float],
        output_grid: Grid,
    ) -> Prediction:
        """Localise the lungs in the best of `frames` and `polarities`, and predict on a frame around them.

        `select_pixel_mm` gives that frame's pixel size for the mean side of the lungs' bounding box, in mm.
        """
        images = [polarity * image for image in map(self._extract_frame, frames) for polarity in polarities]
        candidates = zip(self._predict_maps(images, False), itertools.product(frames, polarities), strict=True)
        maps, (frame, polarity) = max(candidates, key=lambda candidate: _score_localisation(candidate[0]))
        lung_field = postprocess_logits(maps, frame, frame).mask > 0
        if lung_field.any():
            frame = self._build_lung_frame(frame.crop_to(find_bounding_box(lung_field)), select_pixel_mm)
            (maps,) = self._predict_maps([polarity * self._extract_frame(frame)], True)
        prediction = postprocess_logits(maps, frame, output_grid)
        assert prediction.thickness
        thickness_mm = prediction.thickness.values_mm * (frame.spacing_mm[0] / self._training_pixel_mm)
        return replace(prediction, thickness=ThicknessMap(thickness_mm, frame))

    def _extract_frame(self, frame: Grid) -> np.ndarray:
        values = resample_array(self._pixels, self._grid, frame)
        return standardise_intensity(values.clip(*np.percentile(values, _CLIPPED_PERCENTILES))).astype(np.float32)

    def _build_lung_frame(self, lung_box: Grid, select_pixel_mm: Callable[[float], float]) -> Grid:
        grid = self._grid
        side_mm = max(float(lung_box.extent_mm.mean()), grid.extent_mm.min() * _MIN_LUNG_BOX_FRACTION)
        half_extent_mm = np.maximum(lung_box.extent_mm, side_mm) * _FRAME_SCALE / 2
        start_mm = np.maximum(lung_box.centre_mm - half_extent_mm, grid.centre_mm - grid.extent_mm / 2)
        end_mm = np.minimum(lung_box.centre_mm + half_extent_mm, grid.centre_mm + grid.extent_mm / 2)
        extent = Grid.from_centre((start_mm + end_mm) / 2, np.ones(2), end_mm - start_mm)
        return extent.with_spacing(select_pixel_mm(side_mm))


def _score_localisation(maps: OutputMaps) -> float:
    """Return a score that is high for probabilities near 0 or 1, and low for a very small field."""
    probability = lazy_scipy.special.expit(np.maximum(maps["right"], maps["left"]))
    return float(np.square(probability).sum() / (probability.sum() + _SATURATION_AREA_PX))
