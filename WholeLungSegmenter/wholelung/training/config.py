"""The presets, and the settings that a user can change. This module does not import torch."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from .. import BUNDLED_MODELS
from ..errors import InputError
from ..model.spec import ModelSpec
from ..options import DEVICES, check_choice, check_label_method

_FINE_TUNING_LEARNING_RATE_FACTOR = 0.1
_SEED_LIMIT = 2**32
_MIN_FULL_RUN_SAMPLES = 10_000


@dataclass(frozen=True)
class TrainingPreset:
    """A network and the parts that train it.

    Attributes:
        batch_generator: A key of `trainer.BATCH_GENERATORS`.
        loss: A key of `losses.LOSSES`.
        optimiser: A key of `optimisers.OPTIMISERS`.
        schedule: A key of `optimisers.SCHEDULES`.
        averages_weights: Whether a moving average of the weights is validated and kept, in place of the last ones.
        selection_metric: What decides which epoch's model is kept.
        min_epoch_samples: An epoch is one pass over the training CTs, repeated until it has this many samples.
        short_run_widths: If set, the widths of a new network whose run has under _MIN_FULL_RUN_SAMPLES samples.
    """

    spec: ModelSpec
    label_method: str
    batch_generator: Literal["ray_sum", "drr", "unaugmented"]
    loss: Literal["compound", "smooth_compound", "cross_entropy"]
    optimiser: Literal["muon", "adam"]
    schedule: Literal["warmup_cosine", "constant"]
    averages_weights: bool
    selection_metric: Literal["validation_dsc", "validation_loss"]
    epochs: int
    min_epoch_samples: int
    batch_size: int
    learning_rate: float
    short_run_widths: tuple[int, ...] | None = None

    def count_epoch_samples(self, ct_count: int) -> int:
        """Return the number of samples in an epoch over `ct_count` training CTs."""
        return max(ct_count, self.min_epoch_samples)

    def select_widths(self, ct_count: int) -> tuple[int, ...]:
        """Return the widths of a new network that trains on `ct_count` CTs."""
        is_short_run = self.epochs * self.count_epoch_samples(ct_count) < _MIN_FULL_RUN_SAMPLES
        return self.short_run_widths if is_short_run and self.short_run_widths else self.spec.widths


# The number of patients limits accuracy, not the network: 1.5 mm pixels, more channels and dropout gain nothing, and
# a pretrained encoder or an ensemble of four about 0.001 DSC. Averaging with the mirror image gains 0.0015.
_FRONTAL_SPEC = ModelSpec(
    "compact",
    widths=(32, 48, 80, 128, 160),
    projection="ray_sum",
    outputs=("right", "left", "thickness"),
    pixel_mm=2.0,
    mirror_average=True,
)
_DEFAULT_PRESET = TrainingPreset(
    _FRONTAL_SPEC,
    label_method="lungs",
    batch_generator="ray_sum",
    loss="compound",
    optimiser="muon",
    schedule="warmup_cosine",
    averages_weights=True,
    selection_metric="validation_dsc",
    epochs=24,
    min_epoch_samples=400,
    batch_size=4,  # For the same number of samples, a batch of 32 loses 0.0015 DSC against one of 8.
    learning_rate=0.004,
    # These widths need under a third of the FLOPs. In a few minutes of CPU time, more steps gain more than channels.
    short_run_widths=(16, 24, 48, 64, 96),
)
_LATERAL_SPEC = replace(_FRONTAL_SPEC, view="lateral", outputs=("lung", *_FRONTAL_SPEC.outputs))
_XRAY_SPEC = replace(
    _FRONTAL_SPEC, projection="xray", outputs=("right", "left", "hidden", "unmirrored", "mirrored", "thickness")
)
_DRR_PRESET = replace(
    _DEFAULT_PRESET, batch_generator="drr", loss="smooth_compound", epochs=20, batch_size=8, short_run_widths=None
)
PRESETS = {
    "default": _DEFAULT_PRESET,
    "lateral": replace(_DEFAULT_PRESET, spec=_LATERAL_SPEC),
    "xray": replace(_DRR_PRESET, spec=_XRAY_SPEC),
    "scout": replace(_DRR_PRESET, spec=replace(_XRAY_SPEC, projection="scout")),
    "scout-lateral": replace(_DRR_PRESET, spec=replace(_LATERAL_SPEC, projection="scout")),
    "paper": TrainingPreset(
        ModelSpec("classic", widths=(64, 128, 256, 512, 1024), projection="paper", outputs=("lung",), matrix=256),
        label_method="sobel",
        batch_generator="unaugmented",
        loss="cross_entropy",
        optimiser="adam",
        schedule="constant",
        averages_weights=False,
        selection_metric="validation_loss",
        epochs=50,
        min_epoch_samples=100,  # The paper's 100 training patients make 20 steps an epoch, and 1,000 in all.
        batch_size=5,
        learning_rate=0.001,
    ),
}


@dataclass(frozen=True)
class TrainingConfig:
    """The settings of a training run. None stands for the preset's value.

    Attributes:
        preset: A key of PRESETS.
        seed: Decides the split, the initial weights and the augmentation.
        start_from: The path of a model to fine-tune, or "bundled".
        masks: A directory of the user's masks for the CTs.
        exclude: The names of cases to omit.
        xrays: A directory of real X-rays, for the xray preset.
        lung_shapes: A directory of 3D lung masks. A training CT is warped onto each one.

    Raises:
        InputError: If a value is out of range.
    """

    preset: str = "default"
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    label_method: str | None = None
    seed: int = 0
    device: str = "auto"
    start_from: str | None = None
    masks: str | None = None
    exclude: tuple[str, ...] = ()
    xrays: str | None = None
    min_epoch_samples: int | None = None
    lung_shapes: str | None = None

    def __post_init__(self) -> None:
        check_choice("preset", self.preset, PRESETS)
        check_choice("device", self.device, DEVICES)
        preset = self.resolve_preset()
        check_label_method(preset.label_method, preset.spec.view)
        if self.xrays and preset.spec.kind != "xray":
            raise InputError(f"xrays requires the xray preset, got preset {self.preset!r}.")
        for parameter in ("epochs", "min_epoch_samples", "batch_size"):
            if getattr(preset, parameter) < 1:
                raise InputError(f"{parameter} must be at least 1, got {getattr(preset, parameter)}.")
        if not 0 < preset.learning_rate <= 1:
            raise InputError(f"learning_rate must be in (0, 1], got {preset.learning_rate}.")
        if not 0 <= self.seed < _SEED_LIMIT:
            raise InputError(f"seed must be in [0, {_SEED_LIMIT - 1}], got {self.seed}.")

    @property
    def start_model_path(self) -> Path | None:
        """The model that `start_from` names."""
        if self.start_from == "bundled":
            return BUNDLED_MODELS[PRESETS[self.preset].spec.kind]
        return Path(self.start_from) if self.start_from else None

    def resolve_preset(self) -> TrainingPreset:
        """Return the preset with this configuration's values in place of its defaults."""
        preset = PRESETS[self.preset]
        if self.start_from:
            preset = replace(preset, learning_rate=round(preset.learning_rate * _FINE_TUNING_LEARNING_RATE_FACTOR, 8))
        overrides: dict[str, Any] = {
            "epochs": self.epochs,
            "min_epoch_samples": self.min_epoch_samples,
            "batch_size": self.batch_size,
            "learning_rate": self.learning_rate,
            "label_method": self.label_method,
        }
        return replace(preset, **{name: value for name, value in overrides.items() if value is not None})
