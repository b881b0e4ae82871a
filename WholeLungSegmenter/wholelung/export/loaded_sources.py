"""The files behind the volumes that are loaded in Slicer, as the sources of cases that the input registry lacks."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..cases.discovery import find_cases
from ..cases.input_case import InputCase
from ..errors import InputError
from ..image.hashing import compute_content_hash
from ..image.volume import Volume
from ..io.images import read_image_array
from ..results.case_files import RADIOGRAPH_FILE
from ..results.case_record import CaseRecord
from ..results.sources import is_source_scan


class LoadedSources:
    """Matches cases with files by content. The files are read only once a case is looked up."""

    def __init__(self, results_directory: Path, paths: Sequence[Path]) -> None:
        self._results_directory = results_directory
        self._paths = paths

    def find_case(self, record: CaseRecord) -> InputCase | None:
        """Return an input that has the image of a successful case, in the same position and pixel order, or None."""
        for case in self._cases_by_hash.get(record.content_hash, []):
            scan = case.read_scan()
            if isinstance(scan, Volume):
                is_source = is_source_scan(self._results_directory, record, scan)
            else:
                stored_pixels = read_image_array(self._results_directory / record.case / RADIOGRAPH_FILE)[0]
                is_source = np.array_equal(stored_pixels, scan.orient_as_stored(scan.pixels))
            if is_source:
                return case
        return None

    @functools.cached_property
    def _cases_by_hash(self) -> dict[str, list[InputCase]]:
        cases = defaultdict(list)
        for case in find_cases(self._paths, None)[0]:
            with suppress(InputError):  # Any volume may be loaded, such as an MR.
                scan = case.read_scan()
                cases[compute_content_hash(scan.voxels if isinstance(scan, Volume) else scan.pixels)].append(case)
        return cases
