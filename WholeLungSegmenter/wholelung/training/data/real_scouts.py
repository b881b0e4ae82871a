"""A site's own scouts as training cases, each labelled from its CT."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...cases.input_case import InputCase
from ...errors import InputError
from ...image.grid import ROW, find_bounding_box, resample_array
from ...image.hashing import compute_content_hash
from ...image.masks import SIDES, combine_sides
from ...image.xray import XRay
from ...inference.framing import remove_padding
from ...reference.examination import examine_ct
from ...reference.scout_label import ScoutReference, build_scout_reference, rank_reference
from .case_file import SLAB_PIXEL_MM, write_scout_file

# The weight of the lung bases falls from 1 to 0 over this range of the breath mismatch.
_MISMATCH_RANGE_MM = (3, 15)
# Breathing moves the outline in this lower fraction of the lungs, and down to this far below them.
_BASE_HEIGHT_FRACTION = 0.45
_MAX_EXCURSION_MM = 70


def preprocess_scout(scout_case: InputCase, ct_cases: Sequence[InputCase], path: Path) -> None:
    """Write the case file of a scout, with the label from the one of `ct_cases` that fits it best.

    Raises:
        InputError: If no CT fits the scout.
    """
    scout = scout_case.read_scan()
    assert isinstance(scout, XRay)
    references = []
    cause = "It does not align with its CT, so the patient may have moved."
    for ct_case in ct_cases:
        try:
            references.append(
                build_scout_reference(scout, *examine_ct(ct_case.read_ct(), "lungs", ct_case.read_mask()))
            )
        except InputError as error:
            cause = str(error)
    aligned_references = [reference for reference in references if reference.is_aligned]
    if not aligned_references:
        raise InputError(cause)
    reference = min(aligned_references, key=rank_reference)
    pixels, image_grid = remove_padding(scout)
    grid = image_grid.with_spacing(SLAB_PIXEL_MM)
    write_scout_file(
        path,
        resample_array(pixels / np.abs(pixels).max(), image_grid, grid),
        combine_sides(*(resample_array(reference.label & side > 0, scout.grid, grid) > 0.5 for side in SIDES)),
        resample_array(compute_label_weight(reference, scout.grid.spacing_mm[ROW]), scout.grid, grid),
        compute_content_hash(scout.pixels),
    )


def compute_label_weight(reference: ScoutReference, row_spacing_mm: float) -> np.ndarray:
    """Return how far each pixel of the label is trusted, from 0 to 1. An unmeasured mismatch counts as a large one."""
    mismatch_mm = np.inf if reference.breath_mismatch_mm is None else abs(reference.breath_mismatch_mm)
    rows = find_bounding_box(reference.label > 0)[ROW]
    first_row = rows.stop - round(_BASE_HEIGHT_FRACTION * (rows.stop - rows.start))
    stop_row = rows.stop + round(_MAX_EXCURSION_MM / row_spacing_mm)
    weight = reference.is_known.astype(np.float32)
    weight[first_row:stop_row] *= np.interp(mismatch_mm, _MISMATCH_RANGE_MM, (1, 0))
    return weight
