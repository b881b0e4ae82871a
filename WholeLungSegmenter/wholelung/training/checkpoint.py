"""The checkpoint file: a run's history and its trainer's state after the last finished epoch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

from torch import Tensor

from ..errors import ModelError, check_format_version
from ..model.serialisation import read_archive, write_archive
from ..utils.csv_files import write_csv

FORMAT_VERSION = 3


@dataclass(frozen=True)
class EpochRecord:
    """An epoch's results. `epoch` counts from 1. There is a `validation_loss` only if the preset selects by it."""

    epoch: int
    loss: float
    validation_dsc: float
    validation_loss: float | None

    @property
    def selection_score(self) -> float:
        """The model of the epoch with the highest score is kept."""
        return self.validation_dsc if self.validation_loss is None else -self.validation_loss


class TrainerState(TypedDict):
    """The stored state of a Trainer. Weights are named as `export_weights` names them."""

    network: dict[str, Tensor]
    ema_network: dict[str, Tensor]
    optimisers: dict[str, dict[int, dict[str, Tensor]]]  # By optimiser name, then by parameter index.
    gradient_scaler: dict[str, Any]  # Empty unless the run used float16.


class _StoredEpoch(TypedDict):
    epoch: int
    loss: float
    validation_dsc: float
    validation_loss: float | None


class _StoredCheckpoint(TypedDict):
    format_version: int
    history: list[_StoredEpoch]
    trainer: TrainerState


def write_checkpoint(path: Path, history: Sequence[EpochRecord], state: TrainerState) -> None:
    """Write a checkpoint atomically."""
    content = _StoredCheckpoint(format_version=FORMAT_VERSION, history=list(map(_encode_epoch, history)), trainer=state)
    write_archive(content, path)


def read_checkpoint(path: Path) -> tuple[list[EpochRecord], TrainerState]:
    """Return the history and the trainer's state from a checkpoint of any released format version."""
    content, _ = read_archive(path)
    try:
        check_format_version(path, content["format_version"], FORMAT_VERSION, ModelError)
        stored = _upgrade_checkpoint(content)
        history = [
            EpochRecord(row["epoch"], row["loss"], row["validation_dsc"], row["validation_loss"])
            for row in stored["history"]
        ]
        return history, stored["trainer"]
    except (LookupError, TypeError) as error:
        raise ModelError(f"{path} is damaged, or is not a checkpoint.") from error


def write_history(path: Path, history: Sequence[EpochRecord]) -> None:
    """Write one CSV row for each epoch."""
    write_csv(path, list(_StoredEpoch.__annotations__), map(_encode_epoch, history))


def _encode_epoch(record: EpochRecord) -> _StoredEpoch:
    return _StoredEpoch(
        epoch=record.epoch,
        loss=record.loss,
        validation_dsc=record.validation_dsc,
        validation_loss=record.validation_loss,
    )


def _upgrade_checkpoint(content: Any) -> _StoredCheckpoint:
    if content["format_version"] >= 3:
        return content
    state = TrainerState(
        network=content["network"],
        ema_network=content["result"],
        optimisers={name: content[name]["state"] for name in ("adam", "muon") if name in content},
        gradient_scaler=content["scaler"],
    )
    return _StoredCheckpoint(format_version=FORMAT_VERSION, history=content["history"], trainer=state)
