"""The training loop. After each epoch it validates, keeps the best model and writes a checkpoint."""

import math
from dataclasses import replace

import numpy as np
import torch

from ..errors import ModelError
from ..inference.device import Device
from ..inference.predictor import Predictor
from ..model.serialisation import Model, save_model
from ..results.overlay import render_overlay
from ..utils.filesystem import write_atomically
from ..utils.progress import EpochEvent, ProgressCallback, ProgressTracker
from .checkpoint import EpochRecord, read_checkpoint, write_checkpoint, write_history
from .run import EXAMPLE_IMAGE_NAME, TrainingRun
from .trainer import Trainer
from .validation import validate_model


def fit_model(run: TrainingRun, initial_model: Model, device: Device, progress: ProgressCallback) -> None:
    """Train the epochs that `run` has not finished, starting from its checkpoint if it has one.

    Raises:
        ModelError: If the loss stops being finite.
    """
    preset = run.config.resolve_preset()
    train_cases = run.get_cases("train")
    ct_cases = run.get_cases("train", "ct")
    steps_per_epoch = math.ceil(preset.count_epoch_samples(len(ct_cases)) / preset.batch_size)
    step_count = steps_per_epoch * preset.epochs

    history, state = read_checkpoint(run.checkpoint_path) if run.checkpoint_path.exists() else ([], None)
    first_step = steps_per_epoch * len(history)
    trainer = Trainer(initial_model, preset, train_cases, device, step_count, first_step)
    if state:
        trainer.import_state(state)
    for record in history:
        progress(_build_epoch_event(record, preset.epochs))

    tracker = ProgressTracker(step_count, first_step)
    for epoch_index in range(len(history), preset.epochs):
        # Each epoch has its own seed, so that a resumed run equals an uninterrupted one.
        epoch_rng = np.random.default_rng([run.config.seed, epoch_index])
        batch_indices = _sample_batch_indices(len(ct_cases), steps_per_epoch, preset.batch_size, epoch_rng)
        trainer.seed_augmentation(int(epoch_rng.integers(2**62)))
        losses = []
        for done_count, case_indices in enumerate(batch_indices, start=epoch_index * steps_per_epoch + 1):
            losses.append(trainer.train_step([ct_cases[index] for index in case_indices]))
            progress(tracker.build_step_event(f"Epoch {epoch_index + 1} of {preset.epochs}", done_count))
        mean_loss = float(np.mean(torch.stack(losses).tolist()))
        if not math.isfinite(mean_loss):
            raise ModelError(
                f"Training diverged: the loss is {mean_loss}. Start a run with a learning_rate under "
                f"{preset.learning_rate}."
            )

        training = initial_model.training | {"chosen_epoch": epoch_index + 1}
        model = replace(initial_model, network=trainer.ema_network, training=training)
        validation = validate_model(Predictor(model, device), run.get_cases("validation"), preset)
        record = EpochRecord(epoch_index + 1, mean_loss, validation.dsc, validation.loss)
        if all(record.selection_score > earlier.selection_score for earlier in history):
            save_model(model, run.model_path)
        history.append(record)
        with write_atomically(run.directory / EXAMPLE_IMAGE_NAME) as temporary_path:
            render_overlay(validation.example).save(temporary_path)
        write_history(run.history_path, history)
        write_checkpoint(run.checkpoint_path, history, trainer.export_state())
        progress(_build_epoch_event(record, preset.epochs))


def _sample_batch_indices(case_count: int, step_count: int, batch_size: int, rng: np.random.Generator) -> np.ndarray:
    """Return case indices of shape [step_count, batch_size], from as many shuffled passes as they take."""
    sample_count = step_count * batch_size
    permutations = [rng.permutation(case_count) for _ in range(math.ceil(sample_count / case_count))]
    return np.concatenate(permutations)[:sample_count].reshape(step_count, batch_size)


def _build_epoch_event(record: EpochRecord, epoch_count: int) -> EpochEvent:
    scores = f"loss {record.loss:.4f}, validation DSC {record.validation_dsc:.4f}"
    message = f"Epoch {record.epoch} of {epoch_count}: {scores}"
    return EpochEvent(message, record.epoch, epoch_count, loss=record.loss, validation_dsc=record.validation_dsc)
