"""The mask that is exported for a case."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..file_names import LABEL_FILE, LUNGS_FILE, PREDICTION_FILE
from ..image.masks import LEFT, RIGHT
from ..io.images import read_image_array
from ..results.case_record import CaseRecord


@dataclass(frozen=True, eq=False)
class CaseMask:
    """A side mask of a case.

    Attributes:
        sides: uint8, shape [k, j, i].
        ijk_to_lps: Its 4 x 4 index-to-LPS matrix.
        is_automatic: False if a person corrected or supplied it.
        warning: What the export lacks, or "".
    """

    sides: np.ndarray
    ijk_to_lps: np.ndarray
    is_automatic: bool
    warning: str


def read_case_mask(results_directory: Path, record: CaseRecord) -> CaseMask:
    """Read a CT's 3D lungs, or a radiograph's corrected label, or else its prediction. Each is the current version.

    Raises:
        InputError: If the file is missing or damaged.
    """
    corrected = record.corrected.split()
    warning = ""
    if record.modality == "ct":
        name = LUNGS_FILE
        # Only the automatic labeller gives 3D lungs a version.
        is_automatic = "lungs" not in corrected and bool(record.label_version)
        if "label" in corrected:
            warning = "The correction of its 2D label does not change the exported 3D lungs."
    else:
        name = LABEL_FILE if "label" in corrected else PREDICTION_FILE
        is_automatic = not {"label", "prediction"}.intersection(corrected)
    path = results_directory / record.case / name
    if not path.is_file():
        raise InputError(f"{path} does not exist. Running the batch again restores it.")
    values, ijk_to_lps = _read_case_file(path)
    if values.ndim != 3 or not 0 <= values.min() <= values.max() <= RIGHT | LEFT:
        raise InputError(f"{path} must hold 1 for the right lung, 2 for the left and 3 for both, but has other values.")
    return CaseMask(values.astype(np.uint8, copy=False), ijk_to_lps, is_automatic, warning)


def _read_case_file(path: Path) -> tuple[np.ndarray, np.ndarray]:
    try:
        return read_image_array(path)[:2]
    except InputError as error:
        raise InputError(f"{path} is missing or damaged.") from error
