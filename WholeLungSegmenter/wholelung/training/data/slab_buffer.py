"""The slabs of one batch of cases, in tensors whose shape and address never change."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .case_file import SLAB_PIXEL_MM, PreprocessedCase
from .slabs import CHANNELS, SLAB_COUNT

# A chest's slabs take about 5 MB. Further cases are read from disk each time.
MAX_CASES_IN_MEMORY = 200
# Breathing moves all other channels.
_BODY_CHANNELS = ("filled_body", "bone")


class _LoadedCase(NamedTuple):
    body: Tensor
    lungs: Tensor
    geometry_px: Tensor


class SlabBuffer:
    """Holds each sample's slabs in the top left corner of a slot that fits the largest of `cases`.

    Attributes:
        body: The channels `body_names`, shape [sample, slab, channel, row, column].
        lungs: The channels `lung_names`, in the same layout.
        slot_shape: The rows and columns of a slot, shape [2, 1, 1].
        shape: Those that each sample occupies, shape [sample, 2, 1, 1].
        lung_centre_px: The centre (row, column) of the lungs' bounding box, shape [sample, 2, 1, 1].
        lung_radii_px: Half of that box's height and width, in the same layout.
        slab_depth_px: The depth of a slab, shape [sample, 1, 1, 1].
    """

    def __init__(self, cases: Sequence[PreprocessedCase], batch_size: int, device: str) -> None:
        self._load_case = functools.lru_cache(MAX_CASES_IN_MEMORY)(functools.partial(_load_case, device=device))
        first_case = self._load_case(cases[0])
        self.body_names, self.lung_names = _group_channels(first_case.body.shape[1] + first_case.lungs.shape[1])
        slot_shape = np.max([self._load_case(case).body.shape[2:] for case in cases], axis=0).tolist()
        self.slot_shape = torch.tensor(slot_shape, dtype=torch.float32, device=device)[:, None, None]
        self.body = torch.zeros(batch_size, SLAB_COUNT, len(self.body_names), *slot_shape, device=device)
        self.lungs = torch.zeros(batch_size, SLAB_COUNT, len(self.lung_names), *slot_shape, device=device)
        self._geometries_px = torch.zeros(batch_size, 7, device=device)
        geometries_px = self._geometries_px[:, :, None, None]
        self.shape, self.lung_centre_px, self.lung_radii_px, self.slab_depth_px = geometries_px.split(2, dim=1)

    def load_cases(self, cases: Sequence[PreprocessedCase]) -> None:
        """Overwrite the slots with `cases`, one for each sample."""
        loaded_cases = list(map(self._load_case, cases))
        for index, (body, lungs, _) in enumerate(loaded_cases):
            row_count, column_count = body.shape[2:]
            self.body[index, :, :, :row_count, :column_count] = body
            self.lungs[index, :, :, :row_count, :column_count] = lungs
        torch.stack([case.geometry_px for case in loaded_cases], out=self._geometries_px)


def _group_channels(channel_count: int) -> tuple[list[str], list[str]]:
    names = CHANNELS[:channel_count]
    return [name for name in names if name in _BODY_CHANNELS], [name for name in names if name not in _BODY_CHANNELS]


def _load_case(case: PreprocessedCase, device: str) -> _LoadedCase:
    slabs, slab_depth_mm = case.load_slabs()
    body_names, lung_names = _group_channels(slabs.shape[1])
    lung_px = np.argwhere(slabs[:, CHANNELS.index("lung")].any(axis=0))
    centre_px = (lung_px.min(axis=0) + lung_px.max(axis=0)) / 2
    radii_px = (np.ptp(lung_px, axis=0) + 1) / 2
    geometry_px = [*slabs.shape[2:], *centre_px, *radii_px, slab_depth_mm / SLAB_PIXEL_MM]
    return _LoadedCase(
        torch.from_numpy(slabs.take(list(map(CHANNELS.index, body_names)), axis=1)).to(device),
        torch.from_numpy(slabs.take(list(map(CHANNELS.index, lung_names)), axis=1)).to(device),
        torch.tensor(geometry_px, dtype=torch.float32, device=device),
    )
