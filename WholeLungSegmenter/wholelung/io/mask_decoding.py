"""Conversion of a mask's stored values to a label map whose background is 0.

Tools store masks as integers, probabilities, colours and layers, on any background, and sometimes with lossy
compression or antialiasing. Which of the resulting labels are lung is decided by name here, or else by
`reference.mask_values`.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

_LUNG_NAME = re.compile(r"lung|pulm[oó]n(?!ar)|poumon|polmon|(upper|middle|lower)[ _-]*lobe|^[rl][uml]l$")
_OTHER_STRUCTURE_NAME = re.compile(
    r"trache|bronch|airway|vessel|arter|vein|pleura|effusion|nodule|tumou?r|lesion|cancer|infect|opacit"
)
# Red, green, blue and alpha. Unequal weights keep saturated colours apart.
_CHANNEL_WEIGHTS = np.array([0.299, 0.587, 0.114, 1], np.float32)
_MAX_SAMPLE_SIZE = 1_000_000
# 0 is the background if it makes up this fraction of the border. Lungs that run off an image cover less than the rest.
_MIN_ZERO_BORDER_FRACTION = 0.3
# A value is a label if this fraction of its pixels equal their neighbours, and the result of interpolation otherwise.
_MIN_PLATEAU_FRACTION = 0.3
_MIN_INTERPOLATED_VALUE_COUNT = 4
# In an interpolated mask, a label has at least this fraction of the pixels, and this distance from the next label.
_MIN_LABEL_FRACTION = 0.002
_MIN_LABEL_DISTANCE_FRACTION = 0.05


def is_lung_name(name: str) -> bool:
    """Return whether a segment or file name denotes a lung or a lobe."""
    name = name.casefold()
    return bool(_LUNG_NAME.search(name)) and not _OTHER_STRUCTURE_NAME.search(name)


def decode_mask(values: np.ndarray) -> np.ndarray:
    """Return the label map, shape [k, j, i], of stored values of shape [k, j, i] or [k, j, i, colour channel]."""
    if values.ndim == 4:
        values = _compute_colour_distance(values)
    if values.dtype.kind == "f":
        values = np.nan_to_num(values, posinf=0, neginf=0)
    values = _remove_interpolation(values)
    border = _get_border(values)
    if np.mean(border == 0) >= _MIN_ZERO_BORDER_FRACTION or values.min() == values.max():
        return values
    # Swap the background's value with 0.
    background = _find_mode(border)
    return np.where(values == background, 0, np.where(values == 0, background, values))


def merge_segments(segments: list[tuple[str, np.ndarray]]) -> np.ndarray:
    """Return one label map for named boolean masks of equal shape, which may overlap.

    If any name denotes lung, the result is the union of those segments. Otherwise segment `n`, counted from 1, has
    the value `n`, and a smaller segment covers a larger one.
    """
    labels = np.zeros(segments[0][1].shape, np.min_scalar_type(len(segments)))
    if lung_masks := [mask for name, mask in segments if is_lung_name(name)]:
        for mask in lung_masks:
            labels |= mask
        return labels
    for index in np.argsort([-np.count_nonzero(mask) for _, mask in segments]):
        labels[segments[index][1]] = index + 1
    return labels


def decode_segmentation(layers: np.ndarray, metadata: Mapping[str, str]) -> np.ndarray:
    """Return the label map of a Slicer segmentation file.

    Args:
        layers: The stored values, shape [k, j, i, layer].
        metadata: The file's key-value pairs, such as "Segment0_Name".
    """
    segments = []
    for index in range(sum(bool(re.fullmatch(r"Segment\d+_ID", key)) for key in metadata)):
        # Files from before Slicer 4.11 have a layer for each segment.
        layer = layers[..., int(metadata.get(f"Segment{index}_Layer", index))]
        value = int(metadata.get(f"Segment{index}_LabelValue", 1))
        segments.append((metadata.get(f"Segment{index}_Name", ""), layer, value))
    if lung_segments := [segment for segment in segments if is_lung_name(segment[0])]:
        segments = lung_segments
    elif layers.shape[-1] == 1:
        return layers[..., 0]
    return merge_segments([(name, layer == value) for name, layer, value in segments])


def _compute_colour_distance(colours: np.ndarray) -> np.ndarray:
    """Return each pixel's distance from the border's most frequent colour. The channels are L, LA, RGB or RGBA."""
    channels = [colours[..., index] for index in range(colours.shape[-1])]
    if len(channels) in (2, 4):  # A transparent pixel has no colour.
        channels = [channel * (channels[-1] > 0) for channel in channels]
    distance = np.zeros(colours.shape[:-1], np.float32)
    for channel, weight in zip(channels, _CHANNEL_WEIGHTS, strict=False):
        distance += np.abs(channel.astype(np.float32) - _find_mode(_get_border(channel))) * weight
    return np.ceil(distance).astype(np.int32)


def _remove_interpolation(values: np.ndarray) -> np.ndarray:
    """Round probabilities, antialiased edges and compression artefacts to the nearest label."""
    sample = values[:: max(1, values.size // _MAX_SAMPLE_SIZE) if len(values) > 1 else 1]
    if np.can_cast(sample.dtype, np.uint64) and not np.any(sample >= _MIN_INTERPOLATED_VALUE_COUNT):
        return values
    centre = sample[:, :-1, :-1]
    is_plateau = (centre == sample[:, 1:, :-1]) & (centre == sample[:, :-1, 1:])
    distinct_values, counts = np.unique(centre, return_counts=True)
    plateau_counts = np.bincount(np.searchsorted(distinct_values, centre[is_plateau]), minlength=len(counts))
    is_label = plateau_counts >= _MIN_PLATEAU_FRACTION * counts
    if np.count_nonzero(~is_label) < max(_MIN_INTERPOLATED_VALUE_COUNT, int(is_label.sum())):
        return values

    value_range = float(distinct_values[-1]) - float(distinct_values[0])
    labels: list[float] = []
    for index in np.argsort(-plateau_counts)[: np.count_nonzero(plateau_counts >= _MIN_LABEL_FRACTION * centre.size)]:
        value = float(distinct_values[index])
        if is_label[index] and all(abs(value - label) > _MIN_LABEL_DISTANCE_FRACTION * value_range for label in labels):
            labels.append(value)
    if len(labels) < 2:
        labels = [float(distinct_values[0]), float(distinct_values[-1])]
    labels.sort()
    decoded = np.zeros(values.shape, np.uint8)
    for threshold in np.add(labels[:-1], labels[1:]) / 2:
        decoded += values > threshold
    return decoded


def _get_border(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values.take([0, -1], axis).ravel() for axis in range(3) if values.shape[axis] > 1])


def _find_mode(values: np.ndarray) -> Any:
    distinct_values, counts = np.unique(values, return_counts=True)
    return distinct_values[counts.argmax()]
