"""What a CT gives besides the frontal DSC: the lateral view, hidden lung, thickness and the scan range."""

import numpy as np
import pytest
import SimpleITK as sitk

import wholelung
from wholelung.cli import main
from wholelung.errors import WholeLungError
from wholelung.evaluation.metrics import compute_dsc
from wholelung.results.case_record import build_case_record
from wholelung.results.directory import read_results


def test_lateral_view_writes_sagittal_slice_and_dsc(tmp_path):
    assert main(["segment", str(wholelung.SAMPLE_CT), "--view", "lateral", "--out", str(tmp_path)]) == 0
    (row,) = read_results(tmp_path)
    label, prediction = (sitk.ReadImage(tmp_path / row.case / f"{name}.nrrd") for name in ("label", "prediction"))
    assert (row.view, label.GetDepth(), abs(label.GetDirection()[2])) == ("lateral", 1, 1)
    assert row.dsc == pytest.approx(compute_dsc(*map(sitk.GetArrayFromImage, (label, prediction))), abs=1e-6)
    assert row.dsc > 0.96
    assert main(["report", str(tmp_path)]) == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"label_method": "sobel"}, "frontal view only"), ({"model": wholelung.BUNDLED_MODEL}, "for frontal ray sums")],
)
def test_lateral_view_refuses_frontal_options(options, cause):
    with pytest.raises(WholeLungError, match=cause):
        wholelung.segment(wholelung.SAMPLE_CT, view="lateral", **options)


def test_saved_thickness_and_hidden_lung_match_row(tmp_path):
    main(["demo", "--out", str(tmp_path)])
    (row,) = read_results(tmp_path)
    names = ("thickness", "hidden", "label", "prediction")
    images = [sitk.ReadImage(tmp_path / row.case / f"{name}.nrrd") for name in names]
    thickness_mm, hidden, label, prediction = map(sitk.GetArrayFromImage, images)
    pixel_mm2 = np.prod(images[0].GetSpacing()[:2])
    assert thickness_mm.sum() * pixel_mm2 / 1000 == pytest.approx(row.predicted_volume_ml, rel=0.01)
    assert hidden.sum() / np.count_nonzero(label) == pytest.approx(row.hidden_area_share, abs=1e-4)
    assert np.mean(prediction[hidden > 0] > 0) == pytest.approx(row.hidden_covered_share, abs=1e-4)
    assert 0.1 < row.hidden_volume_share < row.hidden_area_share < 0.7


def test_overscan_excludes_margin_and_truncation_is_reported():
    ct = sitk.DICOMOrient(sitk.ReadImage(wholelung.SAMPLE_CT), "LPS")
    result = wholelung.segment(ct)
    tight, wide = (build_case_record("", result, margin_mm) for margin_mm in (0, 5))
    bottom_edge_mm = ct.GetOrigin()[2] - ct.GetSpacing()[2] / 2
    assert tight.overscan_bottom_mm == pytest.approx(tight.lung_bottom_mm - bottom_edge_mm, abs=0.01)
    assert wide.overscan_bottom_mm == pytest.approx(tight.overscan_bottom_mm - 5, abs=0.02)
    cut = build_case_record("", wholelung.segment(ct[:, :, 40:]))
    assert (tight.lung_cut_at, cut.lung_cut_at, cut.overscan_bottom_mm) == ("", "bottom", 0)
    with pytest.raises(WholeLungError, match="margin"):
        result.scan_range(-1)
