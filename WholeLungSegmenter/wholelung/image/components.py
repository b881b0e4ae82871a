"""Connected components of a mask, computed on its runs.

A run is a sequence of set voxels along the last axis. A lung has about fifty times fewer runs than voxels, so this is
several times as fast as `scipy.ndimage.label`, and it needs no array of component numbers.
"""

import math
from collections.abc import Iterable

import numpy as np

from ..utils import lazy_scipy


class Components:
    """The face-connected components of a boolean mask, numbered from 0 in the order of their first voxels.

    Attributes:
        mask: The mask.
        sizes: The voxel count of each component.
    """

    def __init__(self, mask: np.ndarray, axes: Iterable[int] | None = None) -> None:
        """Find the components. `axes` are those along which voxels connect: all by default, and always the last."""
        self.mask = mask
        # An empty plane after each axis keeps a run, and a step to a neighbour, from wrapping around.
        padded = np.zeros(np.add(mask.shape, 1), bool)
        padded[(slice(-1),) * mask.ndim] = mask
        values = padded.reshape(-1)
        edges = np.flatnonzero(values[1:] != values[:-1]) + 1
        if values[0]:
            edges = np.concatenate([[0], edges])
        starts = edges[::2].copy()
        stops = edges[1::2].copy()
        outer_axes = [axis for axis in (range(mask.ndim) if axes is None else axes) if axis < mask.ndim - 1]
        strides = [math.prod(padded.shape[axis + 1 :]) for axis in outer_axes]
        self._run_components = _connect_runs(starts, stops, strides)
        self._run_starts = np.unravel_index(starts, padded.shape)
        self._run_lengths = stops - starts
        self.sizes = np.bincount(self._run_components, self._run_lengths).astype(int)

    def select(self, is_selected: np.ndarray) -> np.ndarray:
        """Return the mask of the components for which the boolean array `is_selected` is true."""
        is_run_selected = is_selected[self._run_components]
        starts = np.ravel_multi_index(self._run_starts, self.mask.shape)[is_run_selected]
        stops = starts + self._run_lengths[is_run_selected]
        edges = np.concatenate([[0], np.stack([starts, stops], axis=1).ravel(), [self.mask.size]])
        is_inside = np.arange(len(edges) - 1) % 2 == 1
        return is_inside.repeat(np.diff(edges)).reshape(self.mask.shape)

    def select_largest(self, scores: np.ndarray | None = None) -> np.ndarray:
        """Return the mask of the first component with the highest of `scores`, which are the sizes by default."""
        if not len(self.sizes):
            return np.zeros_like(self.mask)
        index = np.argmax(self.sizes if scores is None else scores)
        return self.select(np.arange(len(self.sizes)) == index)

    def sum_values(self, values: np.ndarray) -> np.ndarray:
        """Return each component's sum of `values`, which must broadcast to the mask's shape."""
        voxel_values = np.broadcast_to(values, self.mask.shape)[self.mask]
        run_offsets = np.cumsum(self._run_lengths) - self._run_lengths
        run_sums = np.add.reduceat(voxel_values, run_offsets, dtype=np.result_type(values, np.int32))
        return np.bincount(self._run_components, run_sums)

    def compute_means(self, values: np.ndarray) -> np.ndarray:
        """Return each component's mean of `values`. For a mask, that is the fraction of the component inside it."""
        return self.sum_values(values) / self.sizes

    def expand_values(self, component_values: np.ndarray) -> np.ndarray:
        """Return the value of each set voxel's component, in the order of `array[mask]`."""
        return component_values[self._run_components].repeat(self._run_lengths)

    def find_on_border(self, axes: Iterable[int]) -> np.ndarray:
        """Return whether each component reaches the first or last index of any of `axes`."""
        is_on_border = np.zeros(len(self.sizes), bool)
        for axis in axes:
            first_indices = self._run_starts[axis]
            last_indices = first_indices + (self._run_lengths - 1 if axis == self.mask.ndim - 1 else 0)
            is_run_on_border = (first_indices == 0) | (last_indices == self.mask.shape[axis] - 1)
            is_on_border[self._run_components[is_run_on_border]] = True
        return is_on_border


def _connect_runs(starts: np.ndarray, stops: np.ndarray, strides: list[int]) -> np.ndarray:
    """Return each run's component. Two runs connect if they overlap once one is shifted by any of `strides`."""
    run_count = len(starts)
    if not strides:
        return np.arange(run_count)
    first_neighbours = np.stack([np.searchsorted(stops, starts + stride, "right") for stride in strides], axis=1)
    stop_neighbours = np.stack([np.searchsorted(starts, stops + stride) for stride in strides], axis=1)
    neighbour_counts = (stop_neighbours - first_neighbours).ravel()
    offsets = np.concatenate([[0], np.cumsum(neighbour_counts)])
    neighbours = np.arange(offsets[-1]) + (first_neighbours.ravel() - offsets[:-1]).repeat(neighbour_counts)
    edges = (np.ones(len(neighbours)), neighbours.astype(np.int32), offsets[:: len(strides)].astype(np.int32))
    graph = lazy_scipy.sparse.csr_array(edges, shape=(run_count, run_count))
    return np.asarray(lazy_scipy.csgraph.connected_components(graph, directed=False)[1])
