"""The paper's steps in plain numpy, scipy and torch, as the baseline for speed. Untrained weights time the same."""

import numpy as np
import SimpleITK as sitk
import torch
from scipy import ndimage

from wholelung.evaluation.metrics import compute_dsc
from wholelung.model.unet import ClassicUNet

NETWORK = ClassicUNet((64, 128, 256, 512, 1024), 1).eval()


def run_paper_pipeline(image):
    hu, (column_mm, depth_mm, row_mm) = sitk.GetArrayViewFromImage(image), image.GetSpacing()
    grey = ((hu.astype(np.float32).clip(-1400, 200) + 1400) * (255 / 1600)).astype(np.uint8)
    slabs = ndimage.zoom(grey, (row_mm / column_mm, depth_mm / 3, 1), order=1).transpose(1, 0, 2).astype(np.float32)
    edges = sum(np.hypot(ndimage.sobel(slab, 0), ndimage.sobel(slab, 1)).clip(max=255) for slab in slabs)
    label = ndimage.binary_fill_holes(edges > edges.mean())
    with torch.no_grad():
        prediction = NETWORK(torch.from_numpy(_resize_to_256(slabs.mean(axis=0) / 255))[None, None])[0, 0].numpy() > 0
    return compute_dsc(_resize_to_256(label) > 0.5, prediction)


def _resize_to_256(image):
    square = np.zeros((512, 512), np.float32)
    square[: len(image), : image.shape[1]] = image[:512, :512]
    return square.reshape(256, 2, 256, 2).mean(axis=(1, 3))
