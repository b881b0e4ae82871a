"""The file of a preprocessed case: a NumPy archive of its images, with its other values as JSON."""

import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from ...errors import InputError, check_format_version
from ...image.grid import Grid
from ...image.masks import HiddenLung
from ...image.radiograph import Radiograph
from ...reference.body_size import BodySize
from ...reference.examination import Examination
from ...results.case_images import CaseImages
from ...utils.filesystem import write_atomically

FORMAT_VERSION = 3
# The pixel size of slabs and of real scouts.
SLAB_PIXEL_MM = 2.0


class _StoredGrid(TypedDict):
    shape: tuple[int, ...]
    spacing_mm: tuple[float, ...]
    origin_mm: tuple[float, ...]


class _StoredBodySize(TypedDict):
    anterior_posterior_mm: float
    lateral_mm: float
    is_cut: bool


class _StoredExamination(TypedDict):
    grid: _StoredGrid
    label_method: str
    label_version: str
    lung_volume_ml: float
    lung_volume_right_ml: float | None
    lung_volume_left_ml: float | None
    aerated_volume_ml: float | None
    body: _StoredBodySize
    warnings: tuple[str, ...]
    truncated_borders: tuple[str, ...]
    hidden_fractions: tuple[float, float | None] | None  # Of the area, and of the volume.


class _StoredMetadata(TypedDict):
    """The archive's "metadata". Its arrays are "radiograph" and "label", and those that `write_ct_file` adds."""

    format_version: int
    content_hash: str
    examination: _StoredExamination | None  # None for a real radiograph.


@dataclass(frozen=True)
class PreprocessedCase:
    """A CT or a real radiograph that is ready for training.

    Attributes:
        modality: "ct", "xray" or "scout".
        path: The case file. Neither its name nor its content names the patient or the case.
        content_hash: The hash of the original image.
        patient_pseudonyms: The pseudonyms under which a model records the patient. None of them is empty.
        study_pseudonym: Empty unless the case belongs to a DICOM study.
        source_name: For a CT that was warped onto a lung shape, the name of the original case.
        stack_index: The case's index in a file of format 2, which held all of a run's X-rays.
    """

    name: str
    modality: str
    path: Path
    content_hash: str
    patient_pseudonyms: tuple[str, ...] = ()
    study_pseudonym: str = ""
    source_name: str = ""
    stack_index: int | None = None

    @property
    def warnings(self) -> tuple[str, ...]:
        """The reasons to distrust the case's label."""
        return self.load_examination().doubts if self.modality == "ct" else ()

    def load_arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the radiograph's pixels and the label's side mask, both [row, column]."""
        with _open_case_file(self.path, self.stack_index) as (_, arrays):
            return arrays["radiograph"], arrays["label"]

    def load_images(self) -> CaseImages:
        """Return the radiograph and its label."""
        if self.modality == "ct":
            examination = self.load_examination()
            return CaseImages(examination.radiograph, examination.label)
        pixels, label = self.load_arrays()
        has_scale = self.modality == "scout"
        grid = build_slab_grid(pixels.shape, SLAB_PIXEL_MM if has_scale else 1)
        return CaseImages(Radiograph(pixels.astype(np.float32), grid, has_scale), label)

    def load_label_weight(self) -> np.ndarray:
        """Return how far each pixel of a scout's label is trusted, from 0 to 1."""
        with _open_case_file(self.path) as (_, arrays):
            return arrays["label_weight"]

    def load_examination(self) -> Examination:
        """Return the examination of a CT."""
        with _open_case_file(self.path) as (metadata, arrays):
            return _decode_examination(metadata, arrays)

    def load_slabs(self) -> tuple[np.ndarray, float]:
        """Return what `build_slabs` gave for a CT."""
        with _open_case_file(self.path) as (_, arrays):
            return arrays["slabs"], float(arrays["slab_depth_mm"])

    def load_negative_views(self) -> np.ndarray:
        """Return what `build_negative_views` gave for a CT of a preset that learns from DRRs."""
        with _open_case_file(self.path) as (_, arrays):
            return arrays["other_views"]


def build_slab_grid(shape: tuple[int, ...], pixel_mm: float) -> Grid:
    """Return a grid for a [row, column] image that has no patient coordinates."""
    return Grid((shape[0], 1, shape[1]), (pixel_mm, 1, pixel_mm), (0, 0, 0))


def write_ct_file(
    path: Path, examination: Examination, slabs: np.ndarray, slab_depth_mm: float, negative_views: np.ndarray
) -> None:
    """Write the case file of a CT atomically. `negative_views` is empty for a ray-sum preset."""
    _write_case_file(
        path,
        examination.content_hash,
        _encode_examination(examination),
        radiograph=examination.radiograph.pixels,
        label=examination.label,
        hidden=examination.hidden.mask if examination.hidden else [],
        slabs=slabs,
        slab_depth_mm=slab_depth_mm,
        other_views=negative_views,
    )


def write_xray_file(path: Path, pixels: np.ndarray, label: np.ndarray, content_hash: str) -> None:
    """Write the case file of a real X-ray atomically."""
    _write_case_file(path, content_hash, None, radiograph=pixels, label=label)


def write_scout_file(
    path: Path, pixels: np.ndarray, label: np.ndarray, label_weight: np.ndarray, content_hash: str
) -> None:
    """Write the case file of a real scout atomically. Its arrays have pixels of SLAB_PIXEL_MM."""
    _write_case_file(path, content_hash, None, radiograph=pixels, label=label, label_weight=label_weight)


def read_content_hash(path: Path) -> str:
    """Return the hash of the image that a case file was made from, or raise InputError if the file is unreadable."""
    with _open_case_file(path) as (metadata, _):
        return metadata["content_hash"]


def _write_case_file(path: Path, content_hash: str, examination: _StoredExamination | None, **arrays: Any) -> None:
    metadata = _StoredMetadata(format_version=FORMAT_VERSION, content_hash=content_hash, examination=examination)
    with write_atomically(path) as temporary_path:
        np.savez_compressed(temporary_path, metadata=json.dumps(metadata), **arrays)


@contextmanager
def _open_case_file(
    path: Path, stack_index: int | None = None
) -> Iterator[tuple[_StoredMetadata, Mapping[str, np.ndarray]]]:
    try:
        with path.open("rb") as file, np.load(file) as archive:
            metadata, arrays = _upgrade_case_file(archive, stack_index)
            check_format_version(path, metadata["format_version"], FORMAT_VERSION)
            yield metadata, arrays
    except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"The preprocessed case {path} is missing or damaged.") from error


def _upgrade_case_file(archive: Any, stack_index: int | None) -> tuple[_StoredMetadata, Mapping[str, np.ndarray]]:
    if "metadata" in archive.files:
        return json.loads(archive["metadata"].item()), archive
    if stack_index is not None:
        content_hash = str(archive["content_hash"][stack_index])
        arrays = {"radiograph": archive["pixels"][stack_index].copy(), "label": archive["mask"][stack_index].copy()}
        return _StoredMetadata(format_version=2, content_hash=content_hash, examination=None), arrays
    metadata = json.loads(archive["facts"].item())
    examination = _StoredExamination(
        grid=metadata["grid"],
        label_method=metadata["label_method"],
        lung_volume_ml=metadata["lung_volume_ml"],
        label_version="1",
        lung_volume_right_ml=None,
        lung_volume_left_ml=None,
        aerated_volume_ml=None,
        body=metadata["body"],
        warnings=metadata["doubts"],
        truncated_borders=metadata.get("cut_at", ()),
        hidden_fractions=metadata.get("hidden"),
    )
    return _StoredMetadata(format_version=2, content_hash=metadata["content_hash"], examination=examination), archive


def _encode_examination(examination: Examination) -> _StoredExamination:
    grid = examination.radiograph.slab
    body = examination.body
    hidden = examination.hidden
    return _StoredExamination(
        grid=_StoredGrid(shape=grid.shape, spacing_mm=grid.spacing_mm, origin_mm=grid.origin_mm),
        label_method=examination.label_method,
        lung_volume_ml=examination.lung_volume_ml,
        label_version=examination.label_version,
        lung_volume_right_ml=examination.lung_volume_right_ml,
        lung_volume_left_ml=examination.lung_volume_left_ml,
        aerated_volume_ml=examination.aerated_volume_ml,
        body=_StoredBodySize(
            anterior_posterior_mm=body.anterior_posterior_mm, lateral_mm=body.lateral_mm, is_cut=body.is_cut
        ),
        warnings=examination.doubts,
        truncated_borders=examination.cut_at,
        hidden_fractions=(hidden.area_share, hidden.volume_share) if hidden else None,
    )


def _decode_examination(metadata: _StoredMetadata, arrays: Mapping[str, np.ndarray]) -> Examination:
    stored = metadata["examination"]
    assert stored is not None
    grid = Grid(tuple(stored["grid"]["shape"]), tuple(stored["grid"]["spacing_mm"]), tuple(stored["grid"]["origin_mm"]))
    body = stored["body"]
    hidden_fractions = stored["hidden_fractions"]
    return Examination(
        radiograph=Radiograph(arrays["radiograph"], grid),
        label=arrays["label"],
        label_method=stored["label_method"],
        lung_volume_ml=stored["lung_volume_ml"],
        label_version=stored["label_version"],
        lung_volume_right_ml=stored["lung_volume_right_ml"],
        lung_volume_left_ml=stored["lung_volume_left_ml"],
        aerated_volume_ml=stored["aerated_volume_ml"],
        body=BodySize(body["anterior_posterior_mm"], body["lateral_mm"], body["is_cut"]),
        doubts=tuple(stored["warnings"]),
        content_hash=metadata["content_hash"],
        hidden=HiddenLung(arrays["hidden"], *hidden_fractions) if hidden_fractions else None,
        cut_at=tuple(stored["truncated_borders"]),
    )
