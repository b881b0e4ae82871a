"""Scans as users bring them give the core's result through a volume node too."""

import itertools

import numpy as np
import pytest
import SimpleITK as sitk

import phantom
import wholelung
from WholeLungSegmenterLib.scene.scans import readScanFromNode


@pytest.fixture(scope="module")
def ct():
    return sitk.DICOMOrient(sitk.ReadImage(wholelung.SAMPLE_CT), "LPS")


def test_all_48_orientations_give_same_volume(loadVolume):
    small = phantom.build_chest((8, 7, 9))
    expected = readScanFromNode(loadVolume(small))
    for order in itertools.permutations(("LR", "PA", "SI")):
        for orientation in itertools.product(*order):
            volume = readScanFromNode(loadVolume(sitk.DICOMOrient(small, "".join(orientation))))
            np.testing.assert_array_equal(volume.voxels, expected.voxels)
            assert volume.grid.origin_mm == pytest.approx(expected.grid.origin_mm)


def setPadding(ct, value):
    voxels = sitk.GetArrayFromImage(ct).astype(type(value))
    voxels[voxels <= -1020] = value
    return phantom.replace_voxels(ct, voxels)


def extendToWholeBody(ct):
    """The last slice of the abdomen goes on for a metre."""
    return sitk.ZeroFluxNeumannPad(ct, (0, 0, 400), (0, 0, 0))


def resampleOblique(ct):
    turn = sitk.Euler3DTransform((0, 0, 0), 0.1, -0.1, 0.2).GetMatrix()
    centre = ct.TransformContinuousIndexToPhysicalPoint((np.array(ct.GetSize()) - 1) / 2)
    origin = centre - np.reshape(turn, (3, 3)) @ np.full(3, 210)
    return sitk.Resample(ct, (280,) * 3, sitk.Transform(), sitk.sitkLinear, origin, (1.5,) * 3, turn, -1000)


@pytest.mark.parametrize(
    ("change", "dscTolerance"),
    [
        (lambda ct: setPadding(ct, np.int16(-3024)), 0.003),
        (lambda ct: setPadding(ct, np.float32("nan")), 0.003),
        (extendToWholeBody, 0.003),
        (resampleOblique, 0.005),
    ],
    ids=["padding", "NaN", "whole body", "oblique"],
)
def test_node_matches_clean_scan(logic, loadVolume, ct, change, dscTolerance):
    clean, changed = (logic.process(loadVolume(image)).measures for image in (ct, change(ct)))
    assert changed["dsc"] == pytest.approx(clean["dsc"], abs=dscTolerance)
    assert changed["lung_top_mm"] == pytest.approx(clean["lung_top_mm"], abs=2.5)
