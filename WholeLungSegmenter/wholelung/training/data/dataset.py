"""From the user's CTs and X-rays to preprocessed cases, each in a split."""

import functools
import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...cases.collection import Inputs, collect_cases
from ...cases.input_case import InputCase
from ...cases.manifest import ManifestEntry, find_manifest
from ...cases.patients import group_by_patient
from ...cases.pseudonyms import compute_patient_pseudonym
from ...cases.scout_pairing import pair_scouts
from ...errors import InputError
from ...io.images import get_image_stem, get_image_suffix
from ...results.directory import is_results_directory
from ...results.sources import collect_reviewed_cases
from ...utils.progress import LogEvent, ProgressCallback, ignore_progress
from ..config import TrainingConfig, TrainingPreset
from .cache import evict_case_files, open_cache_directory
from .case_file import PreprocessedCase
from .lung_shapes import read_warped_ct
from .preprocessing import preprocess_cases
from .split import check_patient_count, propagate_splits, sample_splits

# Keeps the names of real X-rays and warped CTs apart from those of CTs.
XRAY_NAME_PREFIX = "xrays/"
_SHAPE_NAME_PREFIX = "shapes/"

TrainingData = str | Path | list[InputCase]


@dataclass(frozen=True)
class DatasetEntry:
    """A case, and its split: "train", "validation" or "test"."""

    case: PreprocessedCase
    split: str


@dataclass(frozen=True, kw_only=True)
class SplitEvent(LogEvent):
    """The cases of a run, sent before its first epoch."""

    entries: list[DatasetEntry]


@dataclass(frozen=True)
class _DataSource:
    """The input cases of one modality, and their manifest by case name."""

    modality: str
    input_cases: list[InputCase]
    manifest: dict[str, ManifestEntry]

    @property
    def listed_splits(self) -> dict[str, str]:
        return {name: entry.split for name, entry in self.manifest.items() if entry.split}


def prepare_dataset(
    data: TrainingData, config: TrainingConfig, progress: ProgressCallback = ignore_progress
) -> list[DatasetEntry]:
    """Discover, preprocess and split the CTs of `data` and the X-rays of `config.xrays`.

    With `config.lung_shapes`, warped copies of the train split's CTs follow them. For a scout preset, so do the
    scouts of `data` that have a CT.

    Args:
        data: A directory of CTs, a results directory for its reviewed cohort, or CTs that have been discovered already.

    Raises:
        InputError: If too few cases are usable, or a manifest contradicts the data.
    """
    shape_paths = _list_lung_shapes(config.lung_shapes) if config.lung_shapes else []
    preset = config.resolve_preset()
    ct_source, scouts = _discover_cts(data, config.masks, preset, progress)
    scouts = [scout for scout in scouts if scout.kind == preset.spec.kind]
    sources = [ct_source]
    if config.xrays:
        sources.append(_discover_xrays(config.xrays, progress))
    input_cases_of_data = itertools.chain(scouts, *(source.input_cases for source in sources))
    unknown_names = set(config.exclude) - {case.name for case in input_cases_of_data}
    if unknown_names:
        raise InputError(f"exclude names {min(unknown_names)}, but the data has no such case.")
    sources = [_select_cases(source, config.exclude, progress) for source in sources]

    cases = []
    identities = {}
    for source in sources:
        input_cases = {case.name: case for case in source.input_cases}
        for case in preprocess_cases(source.input_cases, source.modality, preset, progress):
            listed_patient = source.manifest[case.name].patient if case.name in source.manifest else ""
            pseudonyms = (input_cases[case.name].patient_pseudonym, compute_patient_pseudonym(listed_patient))
            # A listed patient such as "0" or "X" has no pseudonym, but still groups its cases.
            identities[case.name] = (*pseudonyms, listed_patient, case.study_pseudonym, case.content_hash)
            cases.append(replace(case, patient_pseudonyms=_choose_patient_pseudonyms(case, pseudonyms)))

    splits = _assign_splits(group_by_patient(identities), sources, config.seed)
    entries = [DatasetEntry(case, splits[case.name]) for case in cases]
    scouts = [scout for scout in scouts if scout.name not in config.exclude]
    scout_entries = _prepare_scout_entries(scouts, sources[0].input_cases, entries, preset, progress)
    if shape_paths:
        entries += _prepare_warped_entries(shape_paths, sources[0].input_cases, entries, preset, progress)
    entries += scout_entries
    evict_case_files(open_cache_directory(), {entry.case.path for entry in entries})
    return entries


def _discover_cts(
    data: TrainingData, mask_directory: str | None, preset: TrainingPreset, progress: ProgressCallback
) -> tuple[_DataSource, list[InputCase]]:
    """Return the CTs, and the scouts beside them."""
    inputs: Inputs = data if isinstance(data, list) else [_require_directory("data", data)]
    if not isinstance(data, list) and is_results_directory(Path(data).expanduser()):
        results_directory = Path(data).expanduser().absolute()
        with_scouts = preset.spec.projection == "scout"
        inputs = collect_reviewed_cases(results_directory, preset.spec.view, progress, with_scouts=with_scouts)
    manifest = {} if isinstance(data, list) else find_manifest(Path(data).expanduser(), progress)
    input_cases = collect_cases(inputs, Path(mask_directory) if mask_directory else None, progress)
    scouts = [case for case in input_cases if case.is_scout]
    input_cases = [case for case in input_cases if not (case.is_incidental or case.is_scout)]
    if len(input_cases) == 1:
        input_cases[0].read_ct()  # If the directory holds no CT, this raises the cause.
    return _DataSource("ct", input_cases, manifest), scouts


def _discover_xrays(path: str, progress: ProgressCallback) -> _DataSource:
    directory = _require_directory("xrays", path)
    if not ((directory / "images").is_dir() and (directory / "masks").is_dir()):
        raise InputError(f"xrays must have the subdirectories images and masks, but {directory} does not.")
    input_cases = collect_cases([directory / "images"], directory / "masks", progress)
    return _DataSource(
        "xray",
        [replace(case, name=XRAY_NAME_PREFIX + case.name) for case in input_cases],
        {XRAY_NAME_PREFIX + name: entry for name, entry in find_manifest(directory, progress).items()},
    )


def _list_lung_shapes(path: str) -> list[Path]:
    directory = _require_directory("lung_shapes", path)
    shape_paths = [file for file in sorted(directory.iterdir()) if get_image_suffix(file)]
    if not shape_paths:
        raise InputError(f"The lung_shapes directory {directory} holds no mask file.")
    return shape_paths


def _prepare_scout_entries(
    scouts: Sequence[InputCase],
    input_cts: Sequence[InputCase],
    entries: Sequence[DatasetEntry],
    preset: TrainingPreset,
    progress: ProgressCallback,
) -> list[DatasetEntry]:
    """Label each scout from a CT of `entries`. It takes that CT's patient and split."""
    ct_entries = {entry.case.name: entry for entry in entries}
    paired_cts = {}
    primary_ct_entries = {}
    for scout, cts in pair_scouts([*scouts, *(ct for ct in input_cts if ct.name in ct_entries)]).items():
        if not cts:
            progress(LogEvent(f"{scout.name} is left out. No CT in use has its study and frame of reference."))
            continue
        primary_ct_entries[scout.name] = ct_entries[cts[0].name]
        same_split_cts = [ct for ct in cts if ct_entries[ct.name].split == primary_ct_entries[scout.name].split]
        paired_cts[replace(scout, is_in_memory=any(case.is_in_memory for case in (scout, *cts)))] = same_split_cts
    scout_entries = []
    for case in preprocess_cases(list(paired_cts), "scout", preset, progress, paired_cts):
        ct_entry = primary_ct_entries[case.name]
        scout_case = replace(case, patient_pseudonyms=ct_entry.case.patient_pseudonyms)
        scout_entries.append(DatasetEntry(scout_case, ct_entry.split))
    return scout_entries


def _prepare_warped_entries(
    shape_paths: Sequence[Path],
    input_cases: Sequence[InputCase],
    entries: Sequence[DatasetEntry],
    preset: TrainingPreset,
    progress: ProgressCallback,
) -> list[DatasetEntry]:
    """Warp the train split's CTs, in turn, onto the shapes. Only automatic labels without a warning take part."""
    source_names = {entry.case.name for entry in entries if entry.split == "train" and not entry.case.warnings}
    source_cases = [case for case in input_cases if case.name in source_names and not case.read_mask()]
    if not source_cases:
        raise InputError("lung_shapes requires a training CT whose label is automatic and has no warning.")
    held_out_patients = {
        pseudonym for entry in entries if entry.split != "train" for pseudonym in entry.case.patient_pseudonyms
    }
    warped_inputs = []
    names_of_sources = {}
    for path, source_case in zip(shape_paths, itertools.cycle(source_cases)):
        name = _SHAPE_NAME_PREFIX + get_image_stem(path)
        if compute_patient_pseudonym(get_image_stem(path)) in held_out_patients:
            progress(LogEvent(f"{name} is left out. It is named after a validation or test patient."))
            continue
        signature = replace(source_case, mask_path=path).fingerprint  # Covers both files.
        read_scan = functools.partial(read_warped_ct, source_case, path)
        warped_inputs.append(InputCase(name, str(path), signature, read_scan, is_in_memory=source_case.is_in_memory))
        names_of_sources[name] = source_case.name

    warped_entries = []
    for case in preprocess_cases(warped_inputs, "ct", preset, progress):
        if case.warnings:
            progress(LogEvent(f"{case.name} is left out. {' '.join(case.warnings)}"))
            continue
        pseudonyms = _choose_patient_pseudonyms(case, [])
        warped_case = replace(case, patient_pseudonyms=pseudonyms, source_name=names_of_sources[case.name])
        warped_entries.append(DatasetEntry(warped_case, "train"))
    return warped_entries


def _require_directory(parameter: str, path: str | Path) -> Path:
    directory = Path(path).expanduser()
    if not directory.is_dir():
        raise InputError(f"The {parameter} directory {directory} does not exist.")
    return directory


def _select_cases(source: _DataSource, excluded_names: Collection[str], progress: ProgressCallback) -> _DataSource:
    """Drop the excluded cases, and those that a manifest with splits does not list."""
    names = {case.name for case in source.input_cases}
    missing_names = sorted(source.manifest.keys() - names)
    unlisted_names = sorted(names - source.manifest.keys() - set(excluded_names))
    if missing_names and unlisted_names:
        raise InputError(
            f"cases.csv lists {missing_names[0]}, which is not in the directory, and not {unlisted_names[0]}, which "
            "is. Names must match, leading zeros too, and the file must be saved as UTF-8."
        )
    if missing_names:
        progress(LogEvent(f"In cases.csv but not in the directory: {', '.join(missing_names)}."))
    if unlisted_names and source.listed_splits:
        progress(LogEvent(f"Left out, as cases.csv does not list them: {', '.join(unlisted_names)}."))
        excluded_names = {*excluded_names, *unlisted_names}
    input_cases = [case for case in source.input_cases if case.name not in excluded_names]
    if not source.listed_splits:
        check_patient_count(len(input_cases))
    return replace(source, input_cases=input_cases)


def _choose_patient_pseudonyms(case: PreprocessedCase, known_pseudonyms: Sequence[str]) -> tuple[str, ...]:
    """Archives often name a file by its patient ID, so the name stands in for an unknown patient."""
    if not any(known_pseudonyms) and not case.study_pseudonym:
        known_pseudonyms = [compute_patient_pseudonym(case.name.rpartition("/")[2])]
    return tuple(dict.fromkeys(filter(None, known_pseudonyms)))


def _assign_splits(patients: list[list[str]], sources: Sequence[_DataSource], seed: int) -> Mapping[str, str]:
    """Return the split of each case name: as a manifest lists it for the patient, or else at random."""
    listed_splits = {name: split for source in sources for name, split in source.listed_splits.items()}
    splits = propagate_splits(patients, listed_splits)
    for source in sources:
        names = {case.name for case in source.input_cases}
        source_patients = [patient for patient in patients if names.intersection(patient)]
        unassigned_patients = [patient for patient in source_patients if patient[0] not in splits]
        if unassigned_patients or not source_patients:
            splits |= sample_splits(unassigned_patients, seed)
        for required_split in ("train", "validation"):
            if required_split not in (splits[patient[0]] for patient in source_patients):
                raise InputError(f"Too few patients: cases.csv gives no usable case the split {required_split}.")
    return splits
