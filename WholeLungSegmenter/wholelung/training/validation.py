"""The evaluation of a model on a run's validation split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from ..evaluation.metrics import compute_comparable_dsc, compute_dsc
from ..inference.postprocessing import postprocess_logits
from ..inference.predictor import Predictor
from ..results.case_images import CaseImages
from .config import TrainingPreset
from .data.batch_generators import load_unaugmented_sample
from .data.case_file import PreprocessedCase
from .data.fixed_drr import render_fixed_drr
from .losses import LOSSES


@dataclass(frozen=True)
class ValidationResult:
    """The mean DSC, the mean loss if the preset selects by it, and the first case with its prediction."""

    dsc: float
    loss: float | None
    example: CaseImages


def validate_model(predictor: Predictor, cases: Sequence[PreprocessedCase], preset: TrainingPreset) -> ValidationResult:
    """Score `predictor` on `cases`. A model of real radiographs sees each CT as a fixed DRR."""
    dscs = []
    losses = []
    examples: list[CaseImages] = []
    for case in cases:
        is_drr = case.modality == "ct" and not preset.spec.is_for_ray_sums
        images = render_fixed_drr(case, preset.spec.kind) if is_drr else case.load_images()
        assert images.label is not None
        if preset.selection_metric == "validation_loss":
            predicted_mask, loss = _predict_with_loss(predictor, case, images, preset)
            losses.append(loss)
        else:
            predicted_mask = predictor.predict(images.radiograph).mask
        dscs.append(_compute_case_dsc(case, images.label, predicted_mask))
        if not examples:
            examples.append(replace(images, prediction=predicted_mask))
    return ValidationResult(float(np.mean(dscs)), float(np.mean(losses)) if losses else None, examples[0])


def _compute_case_dsc(case: PreprocessedCase, label: np.ndarray, predicted_mask: np.ndarray) -> float:
    """A real radiograph is scored only where its label is valid."""
    if case.modality == "scout":
        is_valid = case.load_label_weight() > 0
        return compute_dsc(label[is_valid], predicted_mask[is_valid])
    return (compute_comparable_dsc if case.modality == "xray" else compute_dsc)(label, predicted_mask)


def _predict_with_loss(
    predictor: Predictor, case: PreprocessedCase, images: CaseImages, preset: TrainingPreset
) -> tuple[np.ndarray, float]:
    """Return the mask and the loss from a single pass of the network."""
    sample = load_unaugmented_sample(case, preset.spec)
    (maps,) = predictor.predict_maps([sample.image[0, 0].numpy()])
    outputs = torch.from_numpy(np.stack([maps[name] for name in preset.spec.outputs]))[None]
    grid = images.radiograph.grid
    prediction = postprocess_logits(maps, preset.spec.get_input_grid(grid), grid)
    return prediction.mask, LOSSES[preset.loss](outputs, sample).item()
