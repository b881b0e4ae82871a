"""Splitting a DICOM series into stacks, each of which is one scan of the patient."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from ..image.volume import MIN_SLICES
from .dicom_header import DicomHeader
from .dicom_series import SAME_POSITION_MM, CtSlice, SliceReader, check_stack, compute_levels_mm

# The attributes that tell scans apart, from the most to the least specific.
_NUMERIC_KEYWORDS = (
    "TemporalPositionIdentifier",
    "TemporalPositionIndex",
    "NominalPercentageOfCardiacPhase",
    "NominalPercentageOfRespiratoryPhase",
    "AcquisitionNumber",
    "FrameAcquisitionNumber",
    "SeriesNumber",
)
_TEXT_KEYWORDS = ("StackID", "ConvolutionKernel", "ImageType", "SliceThickness", "KVP", "AcquisitionTime")
# Rounding changes a pixel step by less than this.
_SAME_STEP_MM = 0.01
# Consecutive acquisitions of one scan share at most this fraction of their slices.
_MAX_OVERLAP_FRACTION = 0.25
# A few acquisitions that are further apart are scans of different regions. A sequential scan has many, so a gap
# between two of those means missing files.
_MAX_ACQUISITION_GAP_MM = 50
_MAX_REGION_COUNT = 4


def get_acquisition_values(header: DicomHeader) -> tuple[str | float, ...]:
    """Return the `acquisition_values` of a frame's CtSlice."""
    numbers = [header.get_number(keyword) or 0.0 for keyword in _NUMERIC_KEYWORDS]
    return *numbers, *map(header.get_text, _TEXT_KEYWORDS)


def split_series(slices: Sequence[CtSlice], reader: SliceReader) -> tuple[list[list[CtSlice]], dict[CtSlice, str]]:
    """Split a series by plane and by acquisition, and drop its repeated slices.

    Pixels are read only for slices that share a position. Slices that cannot be told apart stay in one stack, which
    `read_series` refuses.

    Returns:
        The stacks of at least `MIN_SLICES` slices, and the reason why each other slice is in none.
    """
    stacks = []
    reasons = {}
    for parallel_slices in _group_by_plane(slices):
        splitter = _StackSplitter(parallel_slices, reader)
        long_stacks = [stack for stack in splitter.split_acquisitions(parallel_slices) if len(stack) >= MIN_SLICES]
        stacks += splitter.remove_copies(long_stacks)
        reasons.update(splitter.reasons)
    stacked_slices = set(itertools.chain(*stacks))
    other_slices = [ct_slice for ct_slice in slices if ct_slice not in stacked_slices]
    return stacks, {ct_slice: reasons.get(ct_slice, "slice outside its series' stack") for ct_slice in other_slices}


def _group_by_plane(slices: Sequence[CtSlice]) -> list[list[CtSlice]]:
    """Group slices by size, pixel spacing and orientation. A reformat often starts with an overview image."""
    exact_groups = defaultdict(list)
    for ct_slice in slices:
        exact_groups[ct_slice.pixel_data.shape[1:], ct_slice.steps_mm.tobytes()].append(ct_slice)
    groups: list[list[CtSlice]] = []
    for exact_group in sorted(exact_groups.values(), key=len, reverse=True):
        for group in groups:
            is_same_size = group[0].pixel_data.shape[1:] == exact_group[0].pixel_data.shape[1:]
            if is_same_size and np.abs(group[0].steps_mm - exact_group[0].steps_mm).max() <= _SAME_STEP_MM:
                group.extend(exact_group)
                break
        else:
            groups.append(exact_group)
    return groups


@dataclass
class _Scan:
    """Consecutive acquisitions, and the range of levels that they cover."""

    slices: list[CtSlice]
    low_mm: float
    high_mm: float


class _StackSplitter:
    """Splits parallel slices of one size. `reasons` collects why slices were dropped."""

    def __init__(self, slices: Sequence[CtSlice], reader: SliceReader) -> None:
        self.reasons: dict[CtSlice, str] = {}
        self._reader = reader
        self._levels_mm: dict[CtSlice, float] = dict(zip(slices, compute_levels_mm(slices).tolist(), strict=True))
        self._digests: dict[CtSlice, bytes | None] = {}

    def split_acquisitions(self, slices: list[CtSlice]) -> list[list[CtSlice]]:
        """Return the stacks among `slices`, of any length."""
        positions = [self._drop_duplicates(position) for position in self._group_by_position(slices)]
        distinct_slices = list(itertools.chain(*positions))
        is_one_stack = self._is_stack(distinct_slices)
        # Duplicates stay in a split, because two phases may have an identical slice, such as an empty one.
        candidates = distinct_slices if is_one_stack else slices
        for keys in self._list_split_keys(candidates, with_directory=not is_one_stack):
            scans = self._join_acquisitions(candidates, keys)
            if len(scans) == 1 and len(scans[0]) == len(candidates):
                continue
            stacks = [stack for scan in scans for stack in self.split_acquisitions(scan)]
            # Interleaved acquisitions form one stack together, and so does each alone. An attribute that varies for
            # another reason leaves gaps.
            long_stacks = [stack for stack in stacks if len(stack) >= MIN_SLICES]
            is_complete = bool(long_stacks) and all(map(self._is_stack, long_stacks))
            if is_one_stack and is_complete and len(long_stacks) > 1:
                return stacks
            if not is_one_stack and (is_complete or (len(long_stacks) > 1 and len(scans) <= _MAX_REGION_COUNT)):
                return stacks
        return self._split_by_instance_number(positions)

    def remove_copies(self, stacks: list[list[CtSlice]]) -> list[list[CtSlice]]:
        """Return `stacks` without those whose slices all occur in another one."""
        if len(stacks) < 2:
            return stacks
        distinct_stacks: list[list[CtSlice]] = []
        for stack in sorted(stacks, key=len, reverse=True):
            if any(self._is_copy(stack, other) for other in distinct_stacks):
                self.reasons.update(dict.fromkeys(stack, "duplicate"))
            else:
                distinct_stacks.append(stack)
        return distinct_stacks

    def _is_copy(self, stack: list[CtSlice], other: list[CtSlice]) -> bool:
        other_levels_mm = np.array([self._levels_mm[ct_slice] for ct_slice in other])
        for ct_slice in stack:
            distances_mm = np.abs(other_levels_mm - self._levels_mm[ct_slice])
            if distances_mm.min() >= SAME_POSITION_MM:
                return False
            if self._compute_digest(ct_slice) != self._compute_digest(other[distances_mm.argmin()]):
                return False
        return True

    def _list_split_keys(self, slices: list[CtSlice], with_directory: bool) -> list[Sequence[str | float]]:
        """Return, for each attribute that varies, its value for each slice."""
        columns: list[Sequence[str | float]] = list(zip(*(item.acquisition_values for item in slices), strict=True))
        if with_directory:
            columns.insert(0, [str(ct_slice.file.path.parent) for ct_slice in slices])
        return [column for column in columns if len(set(column)) > 1]

    def _join_acquisitions(self, slices: list[CtSlice], keys: Sequence[str | float]) -> list[list[CtSlice]]:
        """Group slices by key, and join the groups that continue each other, without their overlap."""
        acquisitions = defaultdict(list)
        for key, ct_slice in zip(keys, slices, strict=True):
            acquisitions[key].append(ct_slice)
        max_gap_mm = _MAX_ACQUISITION_GAP_MM if len(acquisitions) <= _MAX_REGION_COUNT else np.inf
        scans: list[_Scan] = []
        for key in sorted(acquisitions):
            levels_mm = [self._levels_mm[ct_slice] for ct_slice in acquisitions[key]]
            acquisition = _Scan(acquisitions[key], min(levels_mm), max(levels_mm))
            if not any(self._extend_scan(scan, acquisition, max_gap_mm) for scan in scans):
                scans.append(acquisition)
        return [scan.slices for scan in scans]

    def _extend_scan(self, scan: _Scan, acquisition: _Scan, max_gap_mm: float) -> bool:
        """Add `acquisition` to `scan` if it continues it, and return whether it does."""
        if max(acquisition.low_mm - scan.high_mm, scan.low_mm - acquisition.high_mm) > max_gap_mm:
            return False
        overlap = self._find_overlap(acquisition, scan)
        if len(overlap) > _MAX_OVERLAP_FRACTION * len(acquisition.slices):
            return False
        if overlap and len(self._find_overlap(scan, acquisition)) > _MAX_OVERLAP_FRACTION * len(scan.slices):
            return False
        self.reasons.update(dict.fromkeys(overlap, "repeated position"))
        scan.slices.extend(ct_slice for ct_slice in acquisition.slices if ct_slice not in overlap)
        scan.low_mm = min(scan.low_mm, acquisition.low_mm)
        scan.high_mm = max(scan.high_mm, acquisition.high_mm)
        return True

    def _find_overlap(self, scan: _Scan, other: _Scan) -> set[CtSlice]:
        """Return the slices of `scan` within the range of `other`."""
        low_mm = other.low_mm - SAME_POSITION_MM
        high_mm = other.high_mm + SAME_POSITION_MM
        return {ct_slice for ct_slice in scan.slices if low_mm < self._levels_mm[ct_slice] < high_mm}

    def _split_by_instance_number(self, positions: list[list[CtSlice]]) -> list[list[CtSlice]]:
        """Assign the n-th slice of each position to the n-th stack, if the instance numbers support that."""
        ranked_positions = [sorted(position, key=_get_instance_key) for position in positions]
        stacks = [list(filter(None, rank)) for rank in itertools.zip_longest(*ranked_positions)]
        if len(stacks) == 1 or len(stacks[1]) < min(MIN_SLICES, len(positions) * _MAX_OVERLAP_FRACTION):
            self.reasons.update(dict.fromkeys(itertools.chain(*stacks[1:]), "repeated position"))
            return stacks[:1]
        all_slices = list(itertools.chain(*positions))
        is_numbered = len(set(map(_get_instance_key, all_slices))) == len(all_slices)
        stack_keys = [list(map(_get_instance_key, stack)) for stack in stacks]
        is_ordered = all(sorted(keys) in (keys, keys[::-1]) for keys in stack_keys)
        return stacks if len(positions) < MIN_SLICES or (is_numbered and is_ordered) else [all_slices]

    def _group_by_position(self, slices: list[CtSlice]) -> list[list[CtSlice]]:
        """Return the slices at each level, in ascending order of level."""
        positions: list[list[CtSlice]] = []
        for ct_slice in sorted(slices, key=self._levels_mm.__getitem__):
            if positions and self._levels_mm[ct_slice] - self._levels_mm[positions[-1][0]] < SAME_POSITION_MM:
                positions[-1].append(ct_slice)
            else:
                positions.append([ct_slice])
        return positions

    def _drop_duplicates(self, position: list[CtSlice]) -> list[CtSlice]:
        """Return the distinct readable slices at one position, or any one if none is readable."""
        if len(position) == 1:
            return position
        slices_by_digest: dict[bytes, CtSlice] = {}
        for ct_slice in position:
            digest = self._compute_digest(ct_slice)
            if digest is None:
                self.reasons[ct_slice] = "damaged DICOM"
            elif slices_by_digest.setdefault(digest, ct_slice) is not ct_slice:
                self.reasons[ct_slice] = "duplicate"
        return list(slices_by_digest.values()) or position[:1]

    def _compute_digest(self, ct_slice: CtSlice) -> bytes | None:
        if ct_slice not in self._digests:
            try:
                self._digests[ct_slice] = hashlib.sha256(self._reader.read_hu(ct_slice).tobytes()).digest()
            except InputError:
                self._digests[ct_slice] = None
        return self._digests[ct_slice]

    def _is_stack(self, slices: list[CtSlice]) -> bool:
        ordered = sorted(slices, key=self._levels_mm.__getitem__)
        try:
            check_stack(ordered, np.array([self._levels_mm[ct_slice] for ct_slice in ordered]))
        except InputError:
            return False
        return True


def _get_instance_key(ct_slice: CtSlice) -> tuple[int, int]:
    return ct_slice.instance_number, ct_slice.frame_index
