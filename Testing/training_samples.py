"""Preprocessed phantoms and random sources for the tests of training batches."""

import torch

from wholelung.cases.input_case import InputCase
from wholelung.image.volume import Volume
from wholelung.training.augmentation.batch_random import BatchRandom
from wholelung.training.config import PRESETS
from wholelung.training.data.preprocessing import preprocess_cases
from wholelung.training.data.slab_buffer import SlabBuffer
from wholelung.utils.progress import ignore_progress


def build_random(batch_size, seed=0):
    return BatchRandom(batch_size, torch.Generator().manual_seed(seed))


def preprocess_image(image, preset_name):
    input_case = InputCase("ct", "", str(image.GetSize()), lambda: Volume.from_image(image), is_in_memory=True)
    (case,) = preprocess_cases([input_case], "ct", PRESETS[preset_name], ignore_progress)
    return case


def load_slab_buffer(case, batch_size=8):
    slabs = SlabBuffer([case], batch_size, "cpu")
    slabs.load_cases([case] * batch_size)
    return slabs
