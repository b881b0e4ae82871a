"""The decisions and corrections that a new result takes over from earlier results of its image."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from ..file_names import LABEL_FILE, LUNGS_FILE, METADATA_FILE, RADIOGRAPH_FILE
from ..image.radiograph import Radiograph
from ..image.volume import Volume
from .case_files import CaseMetadata, read_case_file, read_case_metadata
from .corrections import find_corrected_files
from .decisions import read_decision, write_decision


@dataclass(frozen=True)
class EarlierResult:
    """A case directory, and its case.json."""

    path: Path
    metadata: CaseMetadata


class ReviewHistory:
    """An index of the results in the numbered subdirectories of `archive_root`."""

    def __init__(self, archive_root: Path) -> None:
        self._results: dict[str, list[EarlierResult]] = defaultdict(list)
        paths = [path.parent for path in archive_root.glob(f"*/*/{METADATA_FILE}") if path.parts[-3].isdecimal()]
        for path in sorted(paths, key=lambda path: int(path.parent.name)):
            self.add_result(path)

    def add_result(self, case_directory: Path) -> None:
        """Add the most recently archived case."""
        if metadata := read_case_metadata(case_directory):
            self._results[metadata.record.content_hash].insert(0, EarlierResult(case_directory, metadata))

    def find_results(self, metadata: CaseMetadata) -> list[EarlierResult]:
        """Return the results of the same image with the same name or input, newest first."""
        return [
            result
            for result in self._results.get(metadata.record.content_hash, ())
            if result.path.name == metadata.record.case or result.metadata.input_key == metadata.input_key
        ]


def inherit_decision(case_directory: Path, content_hash: str, earlier_results: list[EarlierResult]) -> None:
    """Copy the newest earlier decision, unless the case has its own."""
    for path in (case_directory, *(result.path for result in earlier_results)):
        if decision := read_decision(path, content_hash):
            if path != case_directory:
                write_decision(case_directory, content_hash, *decision)
            return


def find_valid_corrections(
    metadata: CaseMetadata, radiograph: Radiograph, earlier_results: list[EarlierResult]
) -> dict[str, Path]:
    """Return the corrected files that apply to a new result, by file name.

    Corrected 3D lungs apply to any view, and a corrected label to its own. Neither outlasts a change of the label
    method or of the image's position.

    Args:
        metadata: The new result's.
        radiograph: Its image.
        earlier_results: Those of its image, newest first.
    """
    record = metadata.record
    lungs_results = [result for result in earlier_results if result.metadata.record.label_method == record.label_method]
    label_results = [result for result in lungs_results if result.metadata.record.view == record.view]
    corrections = {}
    for name, results in ((LUNGS_FILE, lungs_results), (LABEL_FILE, label_results)):
        if results and name in find_corrected_files(results[0].path, results[0].metadata):
            with suppress(InputError):  # A damaged file is no correction.
                read_case_file(results[0].path / name)
                # An X-ray's files have the orientation of its input, which may not be upright.
                slab = Volume.from_image(radiograph.image_of(radiograph.pixels), is_mask=True).grid
                if read_case_file(results[0].path / RADIOGRAPH_FILE).grid.has_same_bounds(slab):
                    corrections[name] = results[0].path / name
    return corrections
