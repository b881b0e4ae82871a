"""The content hash, which identifies an image independently of its file."""

import hashlib

import numpy as np

from .radiograph import WINDOW_HIGH_HU
from .volume import AIR_HU

_SAMPLES_PER_AXIS = 48


def compute_content_hash(voxels: np.ndarray) -> str:
    """Return a hash that is independent of the file format, the stored axis order and the voxel type.

    Model files and results store this hash, so its definition must not change.

    Args:
        voxels: A CT in HU, shape [row, depth, column], or a radiograph, shape [row, column].
    """
    strides = tuple(slice(None, None, -(-size // _SAMPLES_PER_AXIS)) for size in voxels.shape)
    sample = voxels[strides].astype("<f4")
    if voxels.ndim == 3:
        sample = np.fmax(sample, AIR_HU).clip(max=WINDOW_HIGH_HU).round().astype("<i2")
    return hashlib.sha256(sample.tobytes()).hexdigest()[:24]
