"""Batches for the models of X-rays and scouts: DRRs of CTs, real radiographs, and negative samples."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ...model.spec import ModelSpec
from ...reference.thresholds import MIN_OCCLUDING_THICKNESS_MM
from ..augmentation.appearance import augment_anatomy, truncate_field_of_view
from ..augmentation.batch_random import BatchRandom
from ..augmentation.crop import (
    compute_source_mask,
    normalise_points,
    resample_crop,
    sample_control_points,
    sample_elastic_deformation,
    sample_scales,
)
from ..augmentation.drr import sample_patchy_consolidation, sample_texture
from ..augmentation.warp import project_warped_slabs
from .batch_generators import TrainingBatch, build_target, concatenate_batches, mirror_randomly
from .case_file import PreprocessedCase
from .modalities import MODALITIES, Modality
from .real_images import SOURCE_IMAGE_SIZE_PX, build_image_channels
from .slab_buffer import MAX_CASES_IN_MEMORY, SlabBuffer

_REAL_FRACTION = 0.375
# With few real radiographs the network would memorise them, so each takes at most this fraction of the samples.
_MAX_FRACTION_PER_IMAGE = 1 / 24
_MAX_TRANSLATION_FRACTION = 0.1
_FIELD_OUTPUTS = ("lung", "right", "left")
# Handedness is one fact for a whole image, which must not outweigh the outlines.
_HANDEDNESS_WEIGHT = 0.15


class DrrBatchGenerator:
    """Yields a DRR for each case, some of which are replaced by real radiographs and by negative samples.

    The network must find no lung in a negative sample. That is how inference tells an X-ray's polarity, and refuses
    an image that shows no upright chest.
    """

    def __init__(self, spec: ModelSpec, train_cases: Sequence[PreprocessedCase], batch_size: int, device: str) -> None:
        self._spec = spec
        self._modality = MODALITIES[spec.kind]
        ct_cases = [case for case in train_cases if case.modality == "ct"]
        real_images = [build_image_channels(case) for case in train_cases if case.modality != "ct"]
        self._real_images = torch.from_numpy(np.array(real_images, np.float16)).to(device)
        max_real_count = math.ceil(_MAX_FRACTION_PER_IMAGE * len(real_images) * batch_size)
        self._real_count = min(int(_REAL_FRACTION * batch_size), max_real_count)
        self._slabs = SlabBuffer(ct_cases, batch_size - self._real_count, device)
        self._load_negative_views = functools.lru_cache(MAX_CASES_IN_MEMORY)(
            lambda case: torch.from_numpy(case.load_negative_views()).to(device)
        )
        self._negative_views = torch.cat([self._load_negative_views(ct_cases[0])] * batch_size)

    def load_cases(self, cases: Sequence[PreprocessedCase]) -> None:
        self._slabs.load_cases(cases[self._real_count :])
        torch.cat([self._load_negative_views(case) for case in cases], out=self._negative_views)

    def generate_batch(self, random: BatchRandom) -> TrainingBatch:
        parts = [self._generate_drrs(random.with_batch_size(random.batch_size - self._real_count))]
        if self._real_count:
            parts.append(self._generate_real_samples(random.with_batch_size(self._real_count)))
        image, target, weight = concatenate_batches(parts)
        negative_image = _make_negative_samples(image, self._negative_views, self._modality, random)
        is_negative = random.sample_bernoulli(self._modality.negative_probability)
        negative_weights = [torch.full_like(image, name in _FIELD_OUTPUTS) for name in self._spec.outputs]
        batch = TrainingBatch(
            torch.where(is_negative, negative_image, image),
            target * ~is_negative,
            torch.where(is_negative, torch.cat(negative_weights, dim=1), weight),
        )
        return mirror_randomly(batch, self._spec, random)

    def _generate_drrs(self, random: BatchRandom) -> TrainingBatch:
        modality = self._modality
        channels = project_warped_slabs(self._slabs, modality.geometry, random)
        patches_mm = sample_patchy_consolidation(channels["air"], modality.patchy_consolidation_probability, random)
        water_mm = channels["filled_body"] - channels["air"] + patches_mm
        water_mm = augment_anatomy(water_mm, channels["lung"], self._spec.view, random)
        # Beyond the scan its last slice repeats, which resembles a neck or an abdomen.
        field_mask = truncate_field_of_view(channels["scan_mask"] | random.sample_bernoulli(0.6), random)
        image = modality.augment_appearance(modality.simulate(water_mm, channels["bone"], random), field_mask, random)

        channels["hidden"] = ((channels["organs"] - MIN_OCCLUDING_THICKNESS_MM) / 3).sigmoid()
        lung_mask = channels["right"].maximum(channels["left"]) > 0.5
        is_known = channels["scan_mask"] | ~lung_mask | ~field_mask
        return self._build_batch(image, channels, field_mask, is_known.float(), has_depth=True)

    def _generate_real_samples(self, random: BatchRandom) -> TrainingBatch:
        crops, field_mask = _sample_image_crops(self._real_images, self._modality, random)
        image, right, left, weight = crops.split(1, dim=1)
        image = self._modality.augment_appearance(image, field_mask, random)
        channels = {"right": right, "left": left} | dict.fromkeys(("lung", "hidden"), torch.zeros_like(image))
        return self._build_batch(image, channels, field_mask, torch.where(field_mask, weight, 1), has_depth=False)

    def _build_batch(
        self, image: Tensor, channels: dict[str, Tensor], field_mask: Tensor, weight: Tensor, *, has_depth: bool
    ) -> TrainingBatch:
        """Weigh each output. Unless `has_depth`, the hidden lung and the thickness are unknown."""
        lung_weight = weight * field_mask * (channels["right"].maximum(channels["left"]) > 0.5)
        weights = dict.fromkeys(_FIELD_OUTPUTS, weight) | {
            "hidden": lung_weight * has_depth,
            "thickness": weight * has_depth,
            **dict.fromkeys(("unmirrored", "mirrored"), lung_weight * _HANDEDNESS_WEIGHT),
        }
        target = build_target(channels, self._spec) * field_mask
        return TrainingBatch(image, target, torch.cat([weights[name] for name in self._spec.outputs], dim=1))


def _make_negative_samples(
    chest_images: Tensor, negative_views: Tensor, modality: Modality, random: BatchRandom
) -> Tensor:
    """Return inverted, upside-down or transposed chests, the other view, axial slices and textures."""
    views, field_mask = _sample_image_crops(negative_views[:, None], modality, random)
    views = torch.where(random.sample_bernoulli(0.3), sample_texture(views, random), views)
    views = modality.augment_appearance(views, field_mask, random)
    reoriented = torch.where(random.sample_bernoulli(0.5), chest_images.flip(2), chest_images.transpose(2, 3))
    images = torch.where(random.sample_bernoulli(0.6), views, reoriented)
    images = torch.where(random.sample_bernoulli(0.35), -images, images)
    return torch.where(random.sample_bernoulli(0.3), -chest_images, images)


def _sample_image_crops(images: Tensor, modality: Modality, random: BatchRandom) -> tuple[Tensor, Tensor]:
    """Return warped crops of randomly chosen `images`, and which of their pixels lie within the field of view."""
    geometry = replace(modality.geometry, scale_range=modality.image_scale_range)
    indices = random.sample_uniform(0, len(images)).long().clamp(max=len(images) - 1).flatten()
    scales = sample_scales(geometry, 2, random) * geometry.shape[1] / SOURCE_IMAGE_SIZE_PX
    points_px = sample_control_points(geometry, scales, random)
    points_px += sample_elastic_deformation(1, geometry, random)[:, 0]
    points_px += SOURCE_IMAGE_SIZE_PX * (0.5 + _MAX_TRANSLATION_FRACTION * random.sample_uniform(-1, 1, 2))
    points = normalise_points(points_px, SOURCE_IMAGE_SIZE_PX)
    field_mask = truncate_field_of_view(compute_source_mask(points, geometry), random)
    return resample_crop(images[indices].float(), points, geometry), field_mask
