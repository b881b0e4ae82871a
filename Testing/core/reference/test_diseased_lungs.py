"""The label of the sample CT, with disease painted into it."""

import re

import numpy as np
import pytest

import wholelung
from benchmarks.painted_lesions import LesionPainter
from wholelung.evaluation.metrics import compute_dsc
from wholelung.image.grid import COLUMN, DEPTH
from wholelung.image.volume import Volume
from wholelung.io.images import read_volume
from wholelung.reference.examination import examine_ct


@pytest.fixture(scope="module")
def ct():
    return read_volume(wholelung.SAMPLE_CT)


@pytest.fixture(scope="module")
def clear_result(ct):
    return examine_ct(ct)


@pytest.fixture
def clear(clear_result):
    return clear_result[0]


@pytest.fixture
def painter(ct, clear_result):
    return LesionPainter(ct, clear_result[1].lungs)


def test_clear_scan_has_no_warning(clear):
    assert clear.doubts == ()


@pytest.mark.parametrize("lesion", ["band", "pleural_mass", "apex", "ground_glass"])
def test_airless_lung_is_lung(painter, clear, lesion):
    examination, _ = examine_ct(getattr(painter, f"paint_{lesion}")())
    assert compute_dsc(examination.label, clear.label) > 0.975
    assert examination.lung_volume_ml == pytest.approx(clear.lung_volume_ml, rel=0.05)
    assert examination.aerated_volume_ml < 0.98 * examination.lung_volume_ml


def test_pleural_mass_hides_no_lung(painter, clear):
    examination, _ = examine_ct(painter.paint_pleural_mass())
    assert examination.hidden.area_share == pytest.approx(clear.hidden.area_share, abs=0.005)


def test_consolidated_lobe_is_lung_and_flagged(painter, clear):
    examination, _ = examine_ct(painter.paint_lower_lobe())
    assert examination.lung_volume_ml == pytest.approx(clear.lung_volume_ml, rel=0.05)
    assert re.search(r"\d+ ml in or beside the right lung are in doubt", examination.doubts[0])


@pytest.mark.parametrize(("lesion", "cause"), [("effusion", "pleural fluid"), ("pneumothorax", "pneumothorax")])
def test_pleural_space_is_not_lung(ct, painter, clear, lesion, cause):
    painted_ct, region = getattr(painter, f"paint_{lesion}")()
    region_ml = np.count_nonzero(region) * ct.grid.cell_size / 1000
    examination, _ = examine_ct(painted_ct)
    assert clear.lung_volume_right_ml - examination.lung_volume_right_ml == pytest.approx(region_ml, rel=0.3)
    (warning,) = (warning for warning in examination.doubts if cause in warning)
    assert "right lung" in warning
    assert int(re.search(r"(\d+) ml", warning)[1]) == pytest.approx(region_ml, rel=0.3)


def test_fluid_under_lung_is_not_lung(painter, clear):
    examination, _ = examine_ct(painter.paint(painter.height > 0.65, 8))
    assert examination.lung_volume_right_ml < 0.9 * clear.lung_volume_right_ml
    assert "right lung are left out as pleural fluid" in examination.doubts[0]


def test_bulla_is_lung(painter, clear):
    is_central = (np.abs(painter.depth - 0.55) < 0.15) & (np.abs(painter.height - 0.5) < 0.12)
    examination, _ = examine_ct(painter.paint(is_central, -995))
    assert examination.lung_volume_ml == pytest.approx(clear.lung_volume_ml, rel=0.01)


def test_emphysema_is_lung(painter, clear):
    examination, _ = examine_ct(painter.paint_emphysema())
    assert examination.lung_volume_ml == pytest.approx(clear.lung_volume_ml, rel=0.01)
    assert examination.doubts == ()


def test_mirrored_ct_is_flagged_not_flipped(ct, clear):
    examination, _ = examine_ct(Volume(ct.voxels[:, :, ::-1], ct.grid))
    assert "mirrored" in examination.doubts[0]
    assert examination.lung_volume_left_ml == pytest.approx(clear.lung_volume_right_ml, rel=0.02)


@pytest.mark.parametrize("is_round", [True, False])
def test_cardiac_field_of_view(ct, painter, is_round):
    depths_mm = ct.grid.get_positions_mm(DEPTH) - ct.grid.centre_mm[DEPTH]
    columns_mm = ct.grid.get_positions_mm(COLUMN) - ct.grid.centre_mm[COLUMN]
    box = np.ix_(range(len(ct.voxels)), np.abs(depths_mm) < 85, np.abs(columns_mm) < 85)
    box = tuple(slice(indices.min(), indices.max() + 1) for indices in box)
    is_in_field = (np.hypot(depths_mm[:, None], columns_mm) < 85) | (not is_round)
    cardiac_ct = Volume(np.where(is_in_field, ct.voxels, np.int16(-2000))[box], ct.grid.crop_to(box))
    expected_ml = np.count_nonzero((painter.sides * is_in_field)[box]) * ct.grid.cell_size / 1000
    examination, _ = examine_ct(cardiac_ct)
    assert examination.lung_volume_ml == pytest.approx(expected_ml, rel=0.15)
    assert any("cardiac CT" in warning for warning in examination.doubts)
