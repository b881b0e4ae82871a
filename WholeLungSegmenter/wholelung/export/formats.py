"""The file of one case in each format."""

from pathlib import Path

import numpy as np

from ..cases.input_case import InputCase
from ..errors import InputError
from ..file_names import RADIOGRAPH_FILE
from ..image.stored_grid import StoredGrid, sample_planes
from ..io.dicom_header import DicomHeader, parse_dicom
from ..io.dicom_index import DicomRadiograph, DicomSeries
from ..io.dicom_series import compute_series_grid
from ..io.images import open_image_files, read_stored_grid
from ..io.input_file import FileOpener, InputFile, translate_read_errors
from ..io.nifti import write_nifti_mask
from ..results.case_record import CaseRecord
from .masks import CaseMask


def export_nifti(path: Path, results_directory: Path, record: CaseRecord, case: InputCase, mask: CaseMask) -> None:
    """Write `mask` on the grid of the input `case`, in its axis order."""
    grid = _read_input_grid(results_directory, record, case)
    write_nifti_mask(path, grid, sample_planes(mask.sides, mask.ijk_to_lps, grid, grid.get_plane_positions_mm()))


def export_dicom_seg(path: Path, results_directory: Path, record: CaseRecord, case: InputCase, mask: CaseMask) -> None:
    """Write `mask` with a frame for each slice of the input `case`, at that slice's own position.

    Raises:
        InputError: If the input is not DICOM, or lacks an identifier.
    """
    from ..io.dicom_seg import SegmentationSource, SourceFrame, write_dicom_seg

    if not isinstance(case.source, DicomSeries | DicomRadiograph):
        raise InputError("The source is not DICOM, so a DICOM SEG cannot refer to it. Export it as nifti.")
    grid = _read_input_grid(results_directory, record, case)
    if isinstance(case.source, DicomSeries):
        slices = case.source.slices
        positions_mm = np.array([ct_slice.position_mm for ct_slice in slices])
        locations = [(ct_slice.file, ct_slice.frame_index) for ct_slice in slices]
        description = "Lungs"
        algorithm = f"{record.version}, label {record.label_version or 'supplied'}"
    else:
        positions_mm = grid.get_plane_positions_mm()
        locations = [(case.source.file, 0)]
        description = "Whole lung fields"
        algorithm = f"{record.version}, {record.model}"
    headers = _read_frame_headers(list(dict.fromkeys(file for file, _ in locations)))
    frames = []
    for file, index in locations:
        header = headers[file][index]
        frames.append(SourceFrame(header, index + 1 if header.get_integer("NumberOfFrames") > 1 else 0))
    sides = np.empty((len(frames), *grid.shape[1:]), np.uint8)
    for index, plane in enumerate(sample_planes(mask.sides, mask.ijk_to_lps, grid, positions_mm)):
        sides[index] = plane
    description += ", automatic" if mask.is_automatic else ", edited"
    write_dicom_seg(path, sides, frames, SegmentationSource(description, algorithm, mask.is_automatic))


def _read_input_grid(results_directory: Path, record: CaseRecord, case: InputCase) -> StoredGrid:
    """No pixel is read. The radiograph.nrrd of a scout or an X-ray is on the input's grid."""
    if record.modality != "ct":
        return read_stored_grid(results_directory / record.case / RADIOGRAPH_FILE)
    if isinstance(case.source, DicomSeries):
        return compute_series_grid(case.source.slices)
    assert isinstance(case.source, tuple)
    with open_image_files(case.source) as path:
        return read_stored_grid(path)


def _read_frame_headers(files: list[InputFile]) -> dict[InputFile, list[DicomHeader]]:
    headers = {}
    with translate_read_errors("a DICOM file"), FileOpener() as opener:
        for file in files:
            with opener.open_file(file) as stream:
                parsed = parse_dicom(stream)
            if parsed is None:
                raise InputError("A file of the source is no longer a DICOM file.")
            headers[file] = DicomHeader(parsed.dataset).split_frames()
    return headers
