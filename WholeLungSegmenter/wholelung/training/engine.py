"""A whole training run: prepare the data, fit the model, then evaluate it on the test split."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import torch

from ..errors import InputError, ModelError, OutputError
from ..inference.device import Device, select_training_device
from ..inference.predictor import Predictor
from ..model.serialisation import Model, load_model
from ..model.unet import build_network, transfer_weights
from ..options import SPLITS
from ..pipeline import evaluate_examination
from ..report.cohort import build_cohort
from ..results.case_record import build_case_record
from ..results.directory import ResultsDirectory
from ..utils.filesystem import lock_directory
from ..utils.progress import LogEvent, ProgressCallback, ignore_progress
from .config import TrainingConfig
from .data.dataset import DatasetEntry, SplitEvent, TrainingData, prepare_dataset
from .loop import fit_model
from .run import TrainingRun, normalise_config, open_existing_run
from .validation import validate_model


def train_model(
    data: TrainingData, run_directory: Path, config: TrainingConfig, progress: ProgressCallback = ignore_progress
) -> Path:
    """Train a model, or resume an unfinished run of the same data and settings, and return the best model's path.

    Args:
        data: A directory of CTs, or CTs that have been discovered already.

    Raises:
        InputError: If the data cannot be split for training.
        ModelError: If the device or the model to fine-tune is unusable, or training fails.
        OutputError: If `run_directory` is unwritable, or holds another run.
    """
    device = select_training_device(config.device)
    if config.start_model_path:
        _check_start_model(load_model(config.start_model_path), config)
    with lock_directory(run_directory):
        run = open_existing_run(run_directory)
        if run and not _has_same_settings(run, config):
            raise OutputError(f"{run_directory} holds an unfinished run with other settings. Choose a new directory.")
        # A run keeps no X-ray of the test split, as it does not evaluate them.
        entries = prepare_dataset(data, config, progress)
        entries = [entry for entry in entries if entry.case.modality != "xray" or entry.split != "test"]
        if run and not _has_same_inputs(run, entries, config):
            raise OutputError(
                f"{run_directory} holds an unfinished run of other data or weights. Choose a new directory."
            )
        return _complete_run(run or TrainingRun.create(run_directory, config, entries), device, progress)


def resume_training(run_directory: Path, device: str = "auto", progress: ProgressCallback = ignore_progress) -> Path:
    """Continue from the last checkpoint with the run's own cases and settings, and return the best model's path."""
    TrainingRun.open(run_directory)  # Locking would write to a directory that holds no run.
    with lock_directory(run_directory):
        run = TrainingRun.open(run_directory)
        if run.is_finished:
            raise InputError(f"The run in {run_directory} is finished already.")
        return _complete_run(run, select_training_device(device), progress)


def _complete_run(run: TrainingRun, device: Device, progress: ProgressCallback) -> Path:
    for entry in run.entries:
        warnings = entry.case.warnings
        if warnings:
            progress(LogEvent(f"Check the label of {entry.case.name} ({entry.split}). {' '.join(warnings)}"))
    counts = ", ".join(f"{len(run.get_cases(split))} {split}" for split in SPLITS)
    progress(SplitEvent(f"Cases: {counts}. Training on {device.description}.", entries=list(run.entries)))
    try:
        fit_model(run, _build_initial_model(run), device, progress)
    except (RuntimeError, MemoryError) as error:
        if isinstance(error, RuntimeError) and "memory" not in str(error):
            raise
        raise ModelError(
            f"Training ran out of memory on {device.description}. Close other programs and resume, or start a run "
            f"with a batch size under {run.config.batch_size} or on another device."
        ) from error
    _evaluate_test_split(run, Predictor(load_model(run.model_path), device), progress)
    run.mark_finished()
    return run.model_path


def _build_initial_model(run: TrainingRun) -> Model:
    """Return the model that the run starts from, with the provenance that the trained model will have."""
    config = run.config
    preset = config.resolve_preset()
    ct_count = len(run.get_cases("train", "ct"))
    spec = replace(preset.spec, widths=preset.select_widths(ct_count))
    start_model = load_model(run.start_model_path) if config.start_from else None
    if run.checkpoint_path.exists():  # The preset's network may have changed since the run began.
        spec = load_model(run.model_path).spec
    elif start_model:
        spec = replace(spec, widths=start_model.spec.widths)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(config.seed)
        model = Model(spec, build_network(spec))
    if start_model:
        transfer_weights(start_model.network, start_model.spec, model.network, spec)
        model = replace(start_model, spec=spec, network=model.network)

    seen_entries = [entry for entry in run.entries if entry.split != "test"]
    images = [(entry.case.content_hash, entry.split) for entry in seen_entries if not entry.case.source_name]
    patients = [(pseudonym, entry.split) for entry in seen_entries for pseudonym in entry.case.patient_pseudonyms]
    training = {
        "preset": config.preset,
        "epochs": config.epochs,
        "least_epoch_samples": config.min_epoch_samples,
        "batch_size": config.batch_size,
        "learning_rate": config.learning_rate,
        "label_method": config.label_method,
        "seed": config.seed,
        "fine_tuned": bool(config.start_from),
    }
    return replace(
        model,
        image_splits=_merge_splits(model.image_splits, images),
        patient_splits=_merge_splits(model.patient_splits, patients),
        training=training,
    )


def _merge_splits(splits: dict[str, str], additions: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Add (key, split) pairs to a copy of `splits`. A key that has ever been in "train" stays there."""
    merged = dict(splits)
    for key, split in additions:
        if merged.get(key) != "train":
            merged[key] = split
    return merged


def _evaluate_test_split(run: TrainingRun, predictor: Predictor, progress: ProgressCallback) -> None:
    records = []
    results_directory = ResultsDirectory(run.test_directory)
    ct_cases = run.get_cases("test", "ct")
    scout_cases = run.get_cases("test", "scout")
    for case in ct_cases:
        patient_pseudonym = next(iter(case.patient_pseudonyms), "")
        result = evaluate_examination(case.load_examination(), predictor, patient_pseudonym=patient_pseudonym)
        record = replace(
            build_case_record(case.name, result), patient=patient_pseudonym, dicom_study=case.study_pseudonym
        )
        results_directory.save_case(record, result)
        records.append(record)
    if records:
        results_directory.write_table()
    dscs = [record.dsc for record in build_cohort(records).counted if record.dsc is not None]
    if dscs:
        progress(LogEvent(f"Test DSC: mean {fmean(dscs):.4f}, lowest {min(dscs):.4f}, on ray sums (n = {len(dscs)})."))
    else:
        progress(LogEvent("There is no test DSC: no test case is new to the model."))
    preset = run.config.resolve_preset()
    if not preset.spec.is_for_ray_sums:
        for description, group in (("fixed DRRs", ct_cases), ("real scouts", scout_cases)):
            if group:
                dsc = validate_model(predictor, group, preset).dsc
                progress(LogEvent(f"Mean test DSC on {description}: {dsc:.4f} (n = {len(group)})."))


def _check_start_model(model: Model, config: TrainingConfig) -> None:
    spec = config.resolve_preset().spec
    if (model.spec.architecture, model.spec.view) != (spec.architecture, spec.view):
        raise ModelError(
            f"{config.start_from} was not made with the {config.preset} preset, "
            "or with another of the same network and view."
        )


def _has_same_settings(run: TrainingRun, config: TrainingConfig) -> bool:
    """An unspecified epoch count or batch size is the run's own, because a release may change their defaults."""
    config = replace(
        config,
        epochs=config.epochs or run.config.epochs,
        batch_size=config.batch_size or run.config.batch_size,
        device=run.config.device,
    )
    return normalise_config(config) == run.config


def _has_same_inputs(run: TrainingRun, entries: Sequence[DatasetEntry], config: TrainingConfig) -> bool:
    if config.start_model_path and config.start_model_path.read_bytes() != run.start_model_path.read_bytes():
        return False
    return sorted(map(_identify_entry, entries)) == sorted(map(_identify_entry, run.entries))


def _identify_entry(entry: DatasetEntry) -> tuple[str, str, bytes]:
    """An automatic label is no part of the identity, so that a run resumes after an update has changed the labeller."""
    case = entry.case
    has_user_mask = case.modality == "xray" or (case.modality == "ct" and case.load_examination().label_method == "own")
    return entry.split, case.content_hash, case.load_arrays()[1].tobytes() if has_user_mask else b""
