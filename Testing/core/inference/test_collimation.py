from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk

import wholelung
import xrays
from wholelung.image.xray import XRay
from wholelung.inference.collimation import check_collimation


def cover_xray(is_covered, level):
    """Return the X-ray and its visible label. `is_covered` takes coordinates that run from 0 to 1 across the lungs."""
    pixels, label, _ = xrays.simulate_xray()
    pixels = np.pad(pixels, 60, mode="edge")
    label = np.pad(label, 60)
    axes = zip(np.indices(label.shape), np.nonzero(label), strict=True)
    is_border = is_covered(*((indices - lung.min()) / np.ptp(lung) for indices, lung in axes))
    border = level + np.random.default_rng(0).normal(0, 10, pixels.shape)
    return XRay.from_image(sitk.GetImageFromArray(np.where(is_border, border, pixels))), label * ~is_border


@pytest.mark.parametrize("level", [0, 4095])
@pytest.mark.parametrize(
    ("is_covered", "expected"),
    [
        (lambda down, _: down < 0.15, "at the top."),
        (lambda down, _: down > 0.7, "at the bottom."),
        (lambda _, across: across < 0.1, "at the right."),
        (lambda down, across: across + 0.3 * down > 1.05, "at the left."),
        (lambda down, across: np.hypot(down - 0.5, across - 0.5) > 0.45, "top and bottom and right and left."),
    ],
)
def test_cut_lung_is_flagged(is_covered, level, expected):
    (warning,) = check_collimation(*cover_xray(is_covered, level))
    assert warning.endswith(expected)


def test_border_around_lungs_is_not_flagged():
    assert not check_collimation(
        *cover_xray(lambda down, across: np.maximum(abs(down - 0.5), abs(across - 0.5)) > 0.56, 0)
    )


def test_uniform_image_is_not_flagged():
    xray, label = cover_xray(lambda down, _: down < 0, 0)
    assert not check_collimation(replace(xray, pixels=np.zeros_like(xray.pixels)), label)


def test_warning_reaches_result():
    xray, _ = cover_xray(lambda down, _: down > 0.7, 0)
    doubts = wholelung.segment(sitk.GetImageFromArray(xray.pixels)).doubts
    assert "A collimator or a blank border cuts off the lung at the bottom." in doubts
